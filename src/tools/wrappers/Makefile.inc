wrappers = smipc-cc smipc-c++ smipc-fort
bin_SCRIPTS += $(wrappers)
dist_man1_MANS += \
    src/tools/wrappers/smipc-c++.1 src/tools/wrappers/smipc-cc.1 src/tools/wrappers/smipc-fort.1

# Not in includedir itself, where every compiler would find it.
forwarding_headers = \
    src/tools/wrappers/smipc.h src/tools/wrappers/smipc_device.h \
    src/tools/wrappers/smipc_partitioned.h src/tools/wrappers/smipc_stream.h
nodist_pkginclude_HEADERS = src/tools/wrappers/mpi-ext.h $(forwarding_headers)
CLEANFILES += $(wrappers) $(nodist_pkginclude_HEADERS)
EXTRA_DIST += src/tools/wrappers/mpi-ext.h.in src/tools/wrappers/wrapper.in

smipc-cc: wrapped = $(MPICC)
smipc-c++: wrapped = $(MPICXX)
smipc-fort: wrapped = $(MPIFC)
$(wrappers): src/tools/wrappers/wrapper.in Makefile
	$(AM_V_GEN)sed -e 's|@NAME[@]|$@|' -e 's|@WRAPPER[@]|$(wrapped)|' \
	    -e 's|@BIN_TO_HEADERS[@]|$(call from_bindir,$(pkgincludedir))|' \
	    -e 's|@BIN_TO_LIB[@]|$(call from_bindir,$(libdir))|' $< > $@.tmp
	$(AM_V_at)mv $@.tmp $@

if HAVE_CUDA
have_cuda = 1
else
have_cuda = 0
endif
src/tools/wrappers/mpi-ext.h: src/tools/wrappers/mpi-ext.h.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's|@HAVE_CUDA[@]|$(have_cuda)|' $< > $@.tmp
	$(AM_V_at)mv $@.tmp $@

# The wrappers name only pkgincludedir: its parent may hold another library's mpi.h.
$(forwarding_headers):
	$(AM_V_GEN)$(MKDIR_P) $(@D) && echo '#include "../$(@F)"' > $@
