engine_sources = \
    src/coll/arithmetic.c src/coll/arithmetic.h \
    src/coll/direct.c src/coll/direct.h src/coll/work.c src/coll/work.h \
    src/mca/services.c src/mca/services.h \
    src/util/base.c src/util/base.h src/device/buffer.c src/device/buffer.h src/util/build.c \
    src/util/build.h src/p2p/comm.c src/p2p/comm.h src/util/containers.h src/util/counters.c \
    src/util/counters.h src/p2p/delivery.c src/p2p/delivery.h src/p2p/protocols/cuda_ipc.c \
    src/p2p/protocols/single_copy.c src/engine/engine.c src/engine/engine.h src/engine/lock.c src/engine/lock.h \
    src/p2p/match.c src/p2p/match.h src/p2p/protocols/device_eager.c src/p2p/peer.c src/p2p/peer.h \
    src/util/pool.c src/util/pool.h src/p2p/receive.c src/p2p/receive.h src/p2p/request.h \
    src/p2p/revoke.c src/p2p/revoke.h src/p2p/send.c src/util/settings.c src/util/settings.h \
    src/engine/smipc.h src/p2p/pipeline.c src/p2p/transfer.c src/p2p/transfer.h src/p2p/wire.h \
    src/device/gpu.h src/device/import_cache.c src/device/import_cache.h src/device/kernel_args.h \
    src/layout/layout.c src/layout/layout.h src/layout/pack.c src/layout/shape.h \
    src/shm/fd_passing.c src/shm/fd_passing.h src/shm/ring.h src/shm/segment.c src/shm/segment.h \
    src/shm/single_copy.c src/shm/single_copy.h src/lane/ucx.c src/lane/ucx.h \
    src/lane/ucp_module.h
cuda_sources = \
    src/device/bounce.c src/device/context.c src/device/context.h src/device/driver.c src/device/driver.h \
    src/device/copy_engines/dma.c src/device/export.c src/device/import.c src/device/kernel_module.c src/device/memory.c \
    src/device/nvtx.c src/device/progress.c src/device/queue.c src/device/owner.c src/device/view.c
kernel_sources = src/device/kernel_memory.cuh src/device/kernels.cu src/device/reduce.cuh
EXTRA_DIST += $(kernel_sources)

# The engine, shared by both components and the preload library.
pkglib_LTLIBRARIES += src/libsmipc.la
src_libsmipc_la_SOURCES = $(engine_sources)
src_libsmipc_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS) $(CUDA_CPPFLAGS)
# A reduction gives the same bits on CPU and GPU only if neither fuses a multiply with an add.
src_libsmipc_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition -fno-plt -ffp-contract=off
src/device/kernels.fatbin.h: override NVCCFLAGS += --fmad=false
src_libsmipc_la_LDFLAGS = $(pkglib_link_flags) -Wl,-Bsymbolic-functions,-z,nodelete,-z,defs
if HAVE_CUDA
src_libsmipc_la_SOURCES += $(cuda_sources)
BUILT_SOURCES += src/device/kernels.fatbin.h
CLEANFILES += src/device/kernels.fatbin.h
else
src_libsmipc_la_SOURCES += src/device/absent.c
endif

# Ranks compare this, so that two that would misread each other refuse to start.
BUILT_SOURCES += src/source_digest.h
CLEANFILES += src/source_digest.h
src/source_digest.h: $(engine_sources) $(cuda_sources) $(kernel_sources)
	$(AM_V_GEN)$(MKDIR_P) src
	$(AM_V_at)echo "#define SMIPC_SOURCE_DIGEST \"$$(cat $^ | sha256sum | cut -c1-12)\"" > $@

pkglib_LTLIBRARIES += src/smipc_ucx.la
src_smipc_ucx_la_SOURCES = src/lane/ucp_module.c src/lane/ucp_module.h
src_smipc_ucx_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS)
src_smipc_ucx_la_LDFLAGS = -module $(pkglib_link_flags)
src_smipc_ucx_la_LIBADD = $(UCX_LIBS)

# Never unloaded, since datatypes that outlive MPI_Finalize point at its callbacks.
component_LTLIBRARIES += src/mca_pml_smipc.la
src_mca_pml_smipc_la_SOURCES = \
    src/mca/compat.h src/mca/pml/component.c src/mca/pml/datatype.c src/mca/pml/module.c \
    src/mca/pml/parameters.c src/mca/pml/pml_smipc.h src/mca/pml/procs.c src/mca/pml/request.c
src_mca_pml_smipc_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(UCX_CPPFLAGS)
src_mca_pml_smipc_la_LDFLAGS = $(component_link_flags) -Wl,-Bsymbolic-functions,-z,nodelete,-z,lazy
src_mca_pml_smipc_la_LIBADD = src/libsmipc.la $(MPI_LIBS)
dist_pkgdata_DATA += src/mca/pml/help-pml-smipc.txt
