engine_sources = \
    src/core/arithmetic.c src/core/arithmetic.h \
    src/core/team.c src/core/team.h src/core/team_work.c src/core/team_work.h \
    src/mca/services.c src/mca/services.h \
    src/core/base.c src/core/base.h src/core/buffer.c src/core/buffer.h src/core/build.c \
    src/core/build.h src/core/comm.c src/core/comm.h src/core/containers.h src/core/counters.c \
    src/core/counters.h src/core/delivery.c src/core/delivery.h src/core/direct_device.c \
    src/core/direct_host.c src/core/engine.c src/core/engine.h src/core/lock.c src/core/lock.h \
    src/core/match.c src/core/match.h src/core/park.c src/core/peer.c src/core/peer.h \
    src/core/pool.c src/core/pool.h src/core/receive.c src/core/receive.h src/core/request.h \
    src/core/revoke.c src/core/revoke.h src/core/send.c src/core/settings.c src/core/settings.h \
    src/core/smipc.h src/core/stream.c src/core/transfer.c src/core/transfer.h src/core/wire.h \
    src/gpu/gpu.h src/gpu/import_cache.c src/gpu/import_cache.h src/gpu/kernel_args.h \
    src/layout/layout.c src/layout/layout.h src/layout/pack.c src/layout/shape.h \
    src/shm/handoff.c src/shm/handoff.h src/shm/ring.h src/shm/segment.c src/shm/segment.h \
    src/shm/single_copy.c src/shm/single_copy.h src/ucx/lane.c src/ucx/lane.h \
    src/ucx/transport.h
cuda_sources = \
    src/gpu/bounce.c src/gpu/context.c src/gpu/context.h src/gpu/driver.c src/gpu/driver.h \
    src/gpu/engines.c src/gpu/export.c src/gpu/import.c src/gpu/launch.c src/gpu/memory.c \
    src/gpu/nvtx.c src/gpu/progress.c src/gpu/queue.c src/gpu/turns.c src/gpu/view.c
kernel_sources = src/gpu/kernel_memory.cuh src/gpu/kernels.cu src/gpu/reduce.cuh
EXTRA_DIST += $(kernel_sources)

# The engine, shared by both components and the preload library.
pkglib_LTLIBRARIES += src/libsmipc.la
src_libsmipc_la_SOURCES = $(engine_sources)
src_libsmipc_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS) $(CUDA_CPPFLAGS)
# A reduction gives the same bits on CPU and GPU only if neither fuses a multiply with an add.
src_libsmipc_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition -fno-plt -ffp-contract=off
src/gpu/kernels.fatbin.h: override NVCCFLAGS += --fmad=false
src_libsmipc_la_LDFLAGS = $(pkglib_link_flags) -Wl,-Bsymbolic-functions,-z,nodelete,-z,defs
if HAVE_CUDA
src_libsmipc_la_SOURCES += $(cuda_sources)
BUILT_SOURCES += src/gpu/kernels.fatbin.h
CLEANFILES += src/gpu/kernels.fatbin.h
else
src_libsmipc_la_SOURCES += src/gpu/absent.c
endif

# Ranks compare this, so that two that would misread each other refuse to start.
BUILT_SOURCES += src/source_digest.h
CLEANFILES += src/source_digest.h
src/source_digest.h: $(engine_sources) $(cuda_sources) $(kernel_sources)
	$(AM_V_GEN)$(MKDIR_P) src
	$(AM_V_at)echo "#define SMIPC_SOURCE_DIGEST \"$$(cat $^ | sha256sum | cut -c1-12)\"" > $@

pkglib_LTLIBRARIES += src/smipc_ucx.la
src_smipc_ucx_la_SOURCES = src/ucx/transport.c src/ucx/transport.h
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
