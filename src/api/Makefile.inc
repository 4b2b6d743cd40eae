include_HEADERS = \
    src/api/smipc.h src/api/smipc_abi.h src/api/smipc_device.h src/api/smipc_partitioned.h \
    src/api/smipc_stream.h

# The library that programs link. libtool's manual says when each number of its version changes.
lib_LTLIBRARIES = src/libsmipc_api.la
src_libsmipc_api_la_SOURCES = \
    src/api/counters.c \
    src/api/datatypes.c \
    src/api/partitioned.c $(partitioned_sources) \
    src/api/partitioned_enqueue.c src/api/partitioned_enqueue.h \
    src/api/plugin.c src/api/plugin.h \
    src/api/stream_call.c src/api/stream_call.h \
    src/api/stream_collectives.c \
    src/api/stream_comm.c src/api/stream_comm.h \
    src/api/stream_connect.c src/api/stream_connect.h \
    src/api/stream_messages.c \
    src/api/stream_multiplex.c \
    src/api/stream_neighbours.c \
    src/api/stream_object.c src/api/stream_object.h \
    src/api/stream_plan.c src/api/stream_plan.h \
    src/api/stream_reductions.c \
    src/api/stream_request.c src/api/stream_request.h \
    src/api/stream_set.c src/api/stream_set.h \
    src/api/stream_types.c src/api/stream_types.h \
    src/mca/coll/arithmetic.c src/mca/coll/polled.c \
    src/mca/patches/abort.c src/mca/patches/abort.h
src_libsmipc_api_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(UCX_CPPFLAGS) \
    -I$(top_srcdir)/src/part/device
src_libsmipc_api_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
src_libsmipc_api_la_LDFLAGS = -version-info 1:0:1 -Wl,-rpath,'$$ORIGIN/smipc' -Wl,-z,nodelete
src_libsmipc_api_la_LIBADD = src/libsmipc.la $(MPI_LIBS)

# libtool relinks it against the installed engine, as it does the components.
install_api = install-libLTLIBRARIES
$(install_api): install-pkglibLTLIBRARIES

pkgconfig_DATA = smipc.pc
CLEANFILES += smipc.pc
EXTRA_DIST += src/api/smipc.pc.in
smipc.pc: src/api/smipc.pc.in Makefile
	$(AM_V_GEN)sed -e 's|@VERSION[@]|$(VERSION)|' \
	    -e 's|@PKGCONFIG_TO_INCLUDE[@]|$(call relative,$(pkgconfigdir),$(includedir))|' \
	    -e 's|@PKGCONFIG_TO_LIB[@]|$(call relative,$(pkgconfigdir),$(libdir))|' $< > $@.tmp
	$(AM_V_at)mv $@.tmp $@

# Not in a Python's own directory: it serves any Python, and moves with the tree. smipc-run-rank
# puts it on PYTHONPATH.
pythonpackagedir = $(pkglibdir)/python/smipc
dist_pythonpackage_DATA = \
    src/api/python/smipc/__init__.py \
    src/api/python/smipc/_arrays.py \
    src/api/python/smipc/_collectives.py \
    src/api/python/smipc/_dlpack.py \
    src/api/python/smipc/_layouts.py \
    src/api/python/smipc/_library.py \
    src/api/python/smipc/_messages.py \
    src/api/python/smipc/_partitioned.py \
    src/api/python/smipc/_requests.py \
    src/api/python/smipc/_retention.py \
    src/api/python/smipc/_slices.py \
    src/api/python/smipc/_streams.py \
    src/api/python/smipc/py.typed
pythontorchdir = $(pythonpackagedir)/torch
dist_pythontorch_DATA = \
    src/api/python/smipc/torch/__init__.py \
    src/api/python/smipc/torch/_calls.py \
    src/api/python/smipc/torch/_cuda.py \
    src/api/python/smipc/torch/_group.py \
    src/api/python/smipc/torch/_host.py \
    src/api/python/smipc/torch/_startup.py

# Python leaves its caches there.
uninstall-local: uninstall-dist_pythonpackageDATA uninstall-dist_pythontorchDATA
	rm -rf '$(DESTDIR)$(pkglibdir)/python'
