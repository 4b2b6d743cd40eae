engine_sources = \
    src/util/assert.h \
    src/util/assignments.c src/util/assignments.h \
    src/util/background.c src/util/background.h \
    src/util/base.c src/util/base.h \
    src/util/build.c src/util/build.h \
    src/util/containers.h \
    src/util/counters.c src/util/counters.h \
    src/util/ending.c src/util/ending.h \
    src/util/free_list.h \
    src/util/library.h \
    src/util/parameters.c src/util/parameters.h \
    src/util/pool.c src/util/pool.h \
    src/util/portable.h \
    src/util/redirect.c src/util/redirect.h \
    src/util/runtime.c src/util/runtime.h \
    src/util/settings.c src/util/settings.h \
    src/util/streak.h \
    src/util/text.c src/util/text.h \
    src/util/totals.c src/util/totals.h \
    src/util/tuning.c src/util/tuning.h \
    src/layout/landmarks.c src/layout/landmarks.h \
    src/layout/layout.c src/layout/layout.h \
    src/layout/pack.c \
    src/layout/shape.h \
    src/shm/fd_passing.c src/shm/fd_passing.h \
    src/shm/ptracer.c src/shm/ptracer.h \
    src/shm/ring.h \
    src/shm/segment.c src/shm/segment.h \
    src/shm/single_copy.c src/shm/single_copy.h \
    src/ucx/module.c src/ucx/module.h \
    src/ucx/transport.h \
    src/gpu/buffer.c src/gpu/buffer.h \
    src/gpu/copy.h \
    src/gpu/cuda/ipc/import_cache.c src/gpu/cuda/ipc/import_cache.h \
    src/gpu/gdrcopy.h \
    src/gpu/gpu.h \
    src/gpu/ipc.h \
    src/gpu/kernel_args.h \
    src/gpu/links.h \
    src/gpu/memory.h \
    src/gpu/graph.c src/gpu/graph.h \
    src/gpu/move.c src/gpu/move.h \
    src/gpu/rdma.h \
    src/gpu/scratch.c src/gpu/scratch.h \
    src/gpu/stream.h \
    src/reduce/arithmetic.c src/reduce/arithmetic.h \
    src/reduce/float16.h \
    src/reduce/operators.h \
    src/lane/am.c src/lane/am.h \
    src/lane/lane.h \
    src/lane/pending.c src/lane/pending.h \
    src/lane/shm.c \
    src/lane/table.h \
    src/lane/ucp_module.h \
    src/lane/ucx.c src/lane/ucx.h \
    src/lane/ucx_address.c src/lane/ucx_address.h \
    src/lane/ucx_compose.h \
    src/lane/ucx_connection.c src/lane/ucx_connection.h \
    src/lane/ucx_direct.c src/lane/ucx_direct.h \
    src/lane/ucx_gpu.c src/lane/ucx_gpu.h \
    src/lane/ucx_handshake.c src/lane/ucx_handshake.h \
    src/lane/ucx_immediate.c src/lane/ucx_immediate.h \
    src/lane/ucx_receive.c src/lane/ucx_receive.h \
    src/lane/ucx_send.c src/lane/ucx_send.h \
    src/lane/ucx_wire.h \
    src/p2p/alias.c src/p2p/alias.h \
    src/p2p/comm.c src/p2p/comm.h \
    src/p2p/copier.c src/p2p/copier.h \
    src/p2p/credit.c src/p2p/credit.h \
    src/p2p/delivery.c src/p2p/delivery.h \
    src/p2p/fragment.c src/p2p/fragment.h \
    src/p2p/match.c src/p2p/match.h \
    src/p2p/p2p.c src/p2p/p2p.h \
    src/p2p/peer.c src/p2p/peer.h \
    src/p2p/pieces.c src/p2p/pieces.h \
    src/p2p/pipeline.c src/p2p/pipeline.h \
    src/p2p/protocol.h \
    src/p2p/protocols/bounce.c \
    src/p2p/protocols/cuda_ipc.c \
    src/p2p/protocols/cuda_ipc_pull.c src/p2p/protocols/cuda_ipc_pull.h \
    src/p2p/protocols/device_eager.c \
    src/p2p/protocols/inline.c \
    src/p2p/protocols/single_copy.c \
    src/p2p/protocols/staged.c src/p2p/protocols/staged.h \
    src/p2p/protocols/table.h \
    src/p2p/protocols/zcopy.c \
    src/p2p/reassembly.c src/p2p/reassembly.h \
    src/p2p/receive.c src/p2p/receive.h \
    src/p2p/rendezvous.c src/p2p/rendezvous.h \
    src/p2p/request.c src/p2p/request.h \
    src/p2p/send.c src/p2p/send.h \
    src/p2p/sharing.c src/p2p/sharing.h \
    src/p2p/slot.h \
    src/p2p/stall.c src/p2p/stall.h \
    src/p2p/tags.h \
    src/p2p/timing.c src/p2p/timing.h \
    src/p2p/transfer.c src/p2p/transfer.h \
    src/p2p/vote.c src/p2p/vote.h \
    src/p2p/wire.h \
    src/coll/algorithm.h \
    src/coll/algorithms/bypass.c \
    src/coll/algorithms/forward.c \
    src/coll/algorithms/one_shot.c \
    src/coll/algorithms/pull.c \
    src/coll/algorithms/push.c \
    src/coll/algorithms/push_reduction.c \
    src/coll/algorithms/recursive_doubling.c \
    src/coll/algorithms/ring_allgather.c \
    src/coll/algorithms/ring_reduction.c \
    src/coll/algorithms/table.h \
    src/coll/algorithms/tree_broadcast.c \
    src/coll/algorithms/two_shot.c \
    src/coll/choice.c src/coll/choice.h \
    src/coll/cluster/cluster.c src/coll/cluster/cluster.h \
    src/coll/cluster/hierarchy.c src/coll/cluster/hierarchy.h \
    src/coll/cluster/reduction.c src/coll/cluster/reduction.h \
    src/coll/cluster/round.h \
    src/coll/collective.h \
    src/coll/local.c src/coll/local.h \
    src/coll/messages.c src/coll/messages.h \
    src/coll/node/channel.c src/coll/node/channel.h \
    src/coll/node/direct.c src/coll/node/direct.h \
    src/coll/node/pairs.c src/coll/node/pairs.h \
    src/coll/node/plan.c src/coll/node/plan.h \
    src/coll/node/stages.c src/coll/node/stages.h \
    src/coll/node/work.c src/coll/node/work.h \
    src/coll/notices.c src/coll/notices.h \
    src/coll/team.c src/coll/team.h \
    src/coll/topology.c src/coll/topology.h \
    src/rma/access.h \
    src/rma/epoch.c src/rma/epoch.h \
    src/rma/exposure.c src/rma/exposure.h \
    src/rma/origin.c src/rma/origin.h \
    src/rma/rma.c src/rma/rma.h \
    src/rma/server.c src/rma/server.h \
    src/rma/sync.c src/rma/sync.h \
    src/rma/tables.c src/rma/tables.h \
    src/rma/task.c src/rma/task.h \
    src/rma/update.c src/rma/update.h \
    src/rma/window.c src/rma/window.h \
    src/rma/wire.c src/rma/wire.h \
    src/engine/census.c src/engine/census.h \
    src/engine/collectives.c src/engine/collectives.h \
    src/engine/engine.c src/engine/engine.h \
    src/engine/housekeeping.c src/engine/housekeeping.h \
    src/engine/lock.c src/engine/lock.h \
    src/engine/messages.c src/engine/messages.h \
    src/engine/progress.c src/engine/progress.h \
    src/engine/progress_thread.c src/engine/progress_thread.h \
    src/engine/windows.c src/engine/windows.h \
    src/mca/services.c src/mca/services.h
cuda_sources = \
    src/gpu/cuda/context.c src/gpu/cuda/context.h \
    src/gpu/cuda/context_cache.c src/gpu/cuda/context_cache.h \
    src/gpu/cuda/device.c \
    src/gpu/cuda/driver/driver.c src/gpu/cuda/driver/driver.h \
    src/gpu/cuda/driver/hooks.c src/gpu/cuda/driver/hooks.h \
    src/gpu/cuda/driver/libcuda.c src/gpu/cuda/driver/libcuda.h \
    src/gpu/cuda/driver/mps.c src/gpu/cuda/driver/mps.h \
    src/gpu/cuda/driver/nvml.c src/gpu/cuda/driver/nvml.h \
    src/gpu/cuda/driver/nvtx.c \
    src/gpu/cuda/driver/patcher.c src/gpu/cuda/driver/patcher.h \
    src/gpu/cuda/driver/relay.c src/gpu/cuda/driver/relay.h \
    src/gpu/cuda/driver/unmaps.c src/gpu/cuda/driver/unmaps.h \
    src/gpu/cuda/exec/copy_engine.h \
    src/gpu/cuda/exec/copy_engines/cpu.c \
    src/gpu/cuda/exec/copy_engines/dma.c src/gpu/cuda/exec/copy_engines/dma.h \
    src/gpu/cuda/exec/copy_engines/gdrcopy.c \
    src/gpu/cuda/exec/copy_engines/kernel.c \
    src/gpu/cuda/exec/copy_engines/table.h \
    src/gpu/cuda/exec/copy_engines/waiter.c \
    src/gpu/cuda/exec/kernel_module.c src/gpu/cuda/exec/kernel_module.h \
    src/gpu/cuda/exec/kernel_stream.c src/gpu/cuda/exec/kernel_stream.h \
    src/gpu/cuda/exec/mailbox.c src/gpu/cuda/exec/mailbox.h \
    src/gpu/cuda/exec/queue.c src/gpu/cuda/exec/queue.h \
    src/gpu/cuda/exec/submit.c \
    src/gpu/cuda/exec/user_stream.c \
    src/gpu/cuda/exec/waiter.c src/gpu/cuda/exec/waiter.h \
    src/gpu/cuda/idle.c src/gpu/cuda/idle.h \
    src/gpu/cuda/ipc/export.c src/gpu/cuda/ipc/export.h \
    src/gpu/cuda/ipc/export_descriptor.c src/gpu/cuda/ipc/export_descriptor.h \
    src/gpu/cuda/ipc/import.c \
    src/gpu/cuda/ipc/import_asking.c src/gpu/cuda/ipc/import_asking.h \
    src/gpu/cuda/ipc/import_closing.c src/gpu/cuda/ipc/import_closing.h \
    src/gpu/cuda/ipc/mirror.c src/gpu/cuda/ipc/mirror.h \
    src/gpu/cuda/ipc/peer_gpu.c src/gpu/cuda/ipc/peer_gpu.h \
    src/gpu/cuda/ipc/shareable.c src/gpu/cuda/ipc/shareable.h \
    src/gpu/cuda/links.c src/gpu/cuda/links.h \
    src/gpu/cuda/memory/bind.c \
    src/gpu/cuda/memory/bounce.c src/gpu/cuda/memory/bounce.h \
    src/gpu/cuda/memory/classify.c src/gpu/cuda/memory/classify.h \
    src/gpu/cuda/memory/cpu_pages.c src/gpu/cuda/memory/cpu_pages.h \
    src/gpu/cuda/memory/pinned.c src/gpu/cuda/memory/pinned.h \
    src/gpu/cuda/memory/rdma.c \
    src/gpu/cuda/memory/view.c \
    src/gpu/cuda/owner.c src/gpu/cuda/owner.h \
    src/gpu/cuda/state.h
kernel_sources = \
    src/gpu/cuda/kernels/combine.cuh \
    src/gpu/cuda/kernels/copy_range.cuh \
    src/gpu/cuda/kernels/copy_shape.cuh \
    src/gpu/cuda/kernels/gate.cuh \
    src/gpu/cuda/kernels/kernel_memory.cuh \
    src/gpu/cuda/kernels/kernel_sync.cuh \
    src/gpu/cuda/kernels/kernels.cu \
    src/gpu/cuda/kernels/reduce.cuh \
    src/gpu/cuda/kernels/reduce_range.cuh \
    src/gpu/cuda/kernels/waiter.cuh
EXTRA_DIST += $(kernel_sources)

engine_cppflags = $(AM_CPPFLAGS) $(UCX_CPPFLAGS) $(CUDA_CPPFLAGS)
# A reduction gives the same bits on CPU and GPU only if neither fuses a multiply with an add.
engine_cflags = $(AM_CFLAGS) -fno-semantic-interposition -fno-plt -ffp-contract=off
src/gpu/cuda/kernels/kernels.fatbin.h: override NVCCFLAGS += --fmad=false
# It opens UCX's patcher by name, so it needs UCX's run path.
engine_ldflags = $(pkglib_link_flags) $(filter -Wl%,$(UCX_LIBS)) \
    -Wl,-Bsymbolic-functions,-z,nodelete,-z,defs

# All but the tables of implementations, so that a test can link it with others.
noinst_LTLIBRARIES += src/libengine.la
src_libengine_la_SOURCES = $(engine_sources)
src_libengine_la_CPPFLAGS = $(engine_cppflags)
src_libengine_la_CFLAGS = $(engine_cflags)
table_sources = src/coll/algorithms/table.c src/lane/table.c src/p2p/protocols/table.c
if HAVE_CUDA
src_libengine_la_SOURCES += $(cuda_sources)
table_sources += src/gpu/cuda/exec/copy_engines/table.c
BUILT_SOURCES += src/gpu/cuda/kernels/kernels.fatbin.h
CLEANFILES += src/gpu/cuda/kernels/kernels.fatbin.h
else
src_libengine_la_SOURCES += src/gpu/absent.c
endif

# Shared by both components and the preload library.
pkglib_LTLIBRARIES += src/libsmipc.la
src_libsmipc_la_SOURCES = $(table_sources)
src_libsmipc_la_CPPFLAGS = $(engine_cppflags)
src_libsmipc_la_CFLAGS = $(engine_cflags)
src_libsmipc_la_LDFLAGS = $(engine_ldflags) -export-symbols src/libsmipc.sym
src_libsmipc_la_LIBADD = src/libengine.la
EXTRA_src_libsmipc_la_DEPENDENCIES = src/libsmipc.sym

# It exports what the libraries that link it use, which depends on the compiler and the Open MPI.
engine_users = libparameters libsmipc_api libsmipc_preload libstaging \
    mca_coll_smipc mca_osc_smipc mca_part_smipc mca_pml_smipc smipc_calls
engine_objects = $(src_libengine_la_OBJECTS) $(src_libsmipc_la_OBJECTS)
engine_user_objects = $(foreach user,$(engine_users),$(src_$(user)_la_OBJECTS))
shared_objects = $(join $(dir $(1)),$(patsubst %.lo,.libs/%.o,$(notdir $(1))))
CLEANFILES += src/libsmipc.sym
src/libsmipc.sym: $(engine_objects) $(engine_user_objects)
	$(AM_V_GEN)$(NM) --defined-only $(call shared_objects,$(engine_objects)) > $@.tmp
	$(AM_V_at)$(NM) --undefined-only $(call shared_objects,$(engine_user_objects)) >> $@.tmp
	$(AM_V_at)$(AWK) 'NF == 3 { own[$$3] } NF == 2 && $$2 in own && !seen[$$2]++ { print $$2 }' \
	    $@.tmp > $@
	$(AM_V_at)rm $@.tmp

# Ranks compare this, so that two that would misread each other refuse to start.
BUILT_SOURCES += src/source_digest.h
CLEANFILES += src/source_digest.h
src/source_digest.h: $(engine_sources) $(cuda_sources) $(kernel_sources) $(table_sources)
	$(AM_V_GEN)$(MKDIR_P) src
	$(AM_V_at)echo "#define SMIPC_SOURCE_DIGEST \"$$(cat $^ | sha256sum | cut -c1-12)\"" > $@

pkglib_LTLIBRARIES += src/smipc_ucx.la
src_smipc_ucx_la_SOURCES = \
    src/lane/ucp_cuinit.c src/lane/ucp_cuinit.h src/lane/ucp_module.c src/lane/ucp_module.h \
    src/ucx/transport.c src/ucx/transport.h
src_smipc_ucx_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS)
src_smipc_ucx_la_LDFLAGS = -module $(pkglib_link_flags)
src_smipc_ucx_la_LIBADD = $(UCX_LIBS)

# Each component registers its parameters with this.
noinst_LTLIBRARIES += src/libparameters.la
src_libparameters_la_SOURCES = \
    src/mca/common/parameters.c src/mca/common/parameters.h src/mca/common/variables.h
src_libparameters_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(UCX_CPPFLAGS)
src_libparameters_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden

# Never unloaded, since datatypes that outlive MPI_Finalize point at its callbacks.
component_LTLIBRARIES += src/mca_pml_smipc.la
src_mca_pml_smipc_la_SOURCES = \
    src/mca/bindings.h src/mca/compat.h src/mca/compat_osc.h src/mca/float16.h src/mca/topology.h \
    src/mca/pml/component.c src/mca/pml/datatype.c src/mca/pml/module.c \
    src/mca/pml/parameters.c src/mca/pml/pml_smipc.h src/mca/pml/procs.c src/mca/pml/request.c \
    src/mca/patches/cid_watch.c src/mca/patches/cid_watch.h src/mca/patches/class_hook.h \
    src/mca/patches/constructions.c src/mca/patches/constructions.h \
    src/mca/patches/float16_types.c src/mca/patches/float16_types.h \
    src/mca/patches/leftovers.c src/mca/patches/leftovers.h \
    src/mca/patches/operators.c src/mca/patches/operators.h \
    src/mca/patches/reopening.c src/mca/patches/reopening.h \
    src/mca/patches/selection.c src/mca/patches/selection.h \
    src/mca/patches/sessions.c src/mca/patches/sessions.h \
    src/mca/patches/waits.c src/mca/patches/waits.h \
    src/mca/pml/abi.c src/mca/pml/abi.h \
    src/mca/pml/names.c src/mca/pml/names.h \
    src/mca/pml/memory_kinds.c src/mca/pml/memory_kinds.h
src_mca_pml_smipc_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(UCX_CPPFLAGS)
src_mca_pml_smipc_la_LDFLAGS = $(component_link_flags) -Wl,-Bsymbolic-functions,-z,nodelete,-z,lazy
src_mca_pml_smipc_la_LIBADD = src/libparameters.la src/libsmipc.la $(OMPI_LIBS)
dist_pkgdata_DATA += src/mca/help-smipc.txt
