# test/abi/FOLDER/NAME is the program test/FOLDER/NAME, built for MPI's standard ABI.
abi_programs = $(addprefix test/abi/, \
    abi/libraries api/datatypes calls/buffer_calls calls/file_calls coll/collectives coll/corners \
    coll/started coll/user_ops part/host rma/atomics rma/errors rma/model rma/reach rma/windows \
    transfer/communicators transfer/datatypes transfer/matching transfer/modes transfer/mpi4 \
    transfer/sizes transfer/threads transfer/truncation)
abi_gpu_programs = $(addprefix test/abi/, \
    part/device stream/blocks stream/collectives stream/errors stream/graphs stream/matching \
    stream/messages stream/neighbours stream/objects stream/persistent)
abi_library = test/abi/calls/counted_calls.so

if HAVE_STANDARD_ABI
check_SCRIPTS += $(abi_programs) $(abi_library)
if HAVE_CUDA
check_SCRIPTS += $(abi_gpu_programs)
endif
endif

abi_objects = $(patsubst %.c,test/abi/objects/%.o,$(filter %.c,$(1)))
abi_in = $(filter test/abi/$(1)/%,$(abi_programs) $(abi_gpu_programs))

$(call abi_in,api): $(call abi_objects,test/api/formats.c)
$(call abi_in,calls) $(call abi_in,coll): $(call abi_objects,$(test_coll_libcoll_la_SOURCES))
$(call abi_in,part): $(call abi_objects,test/part/common.c)
$(call abi_in,rma): $(call abi_objects,$(test_rma_libcommon_la_SOURCES))
$(call abi_in,transfer) $(abi_gpu_programs): \
    $(call abi_objects,$(test_transfer_libtransfer_la_SOURCES))
$(abi_gpu_programs): $(call abi_objects,test/gpu/common.c test/stream/common.c)
$(call abi_objects,test/part/device.c): test/part/test_kernels.fatbin.h

# What the programs take from Open MPI's own mpi.h, and the standard's lacks.
abi_stand_ins = -DOMPI_MAJOR_VERSION=6 -DMPI_Fint=int \
    -DMPI_Type_c2f=MPI_Type_toint -DMPI_Type_f2c=MPI_Type_fromint

test/abi/objects/%.o: %.c config.h
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(COMPILE) $(MPI_ABI_CFLAGS) $(CUDA_CPPFLAGS) \
	    -I$(top_srcdir)/src/api -I$(top_srcdir)/src/part/device -I$(top_builddir)/test \
	    $(abi_stand_ins) -fPIC -MMD -MP -c -o $@ $<
-include $(wildcard test/abi/objects/test/*/*.d)

abi_support = $(call abi_objects,$(test_support_libsupport_la_SOURCES))
abi_link = $(MKDIR_P) $(@D) && $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^)

$(abi_programs) $(abi_gpu_programs): test/abi/%: test/abi/objects/test/%.o $(abi_support) \
        src/libsmipc_api_abi.la
	$(AM_V_CCLD)$(abi_link) -Wl,--as-needed,-rpath-link,src/.libs src/.libs/libsmipc_api_abi.so \
	    -Wl,-rpath,'$$ORIGIN/../../../stage/$(call relative,$(prefix),$(libdir))' \
	    $(MPI_ABI_LIBS) -ldl -lm

$(abi_library): $(call abi_objects,test/calls/counted_calls.c) $(abi_support)
	$(AM_V_CCLD)$(abi_link) -shared $(MPI_ABI_LIBS) -ldl

CLEANFILES += $(abi_programs) $(abi_gpu_programs) $(abi_library) \
    $(shell test ! -d test/abi/objects || find test/abi/objects -type f)
EXTRA_DIST += test/abi/cases.py test/abi/libraries.c
