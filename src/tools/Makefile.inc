# smipc-exec and smipc-run share the two files that they source.
bin_SCRIPTS += smipc-exec
agent_DATA += smipc-run-select
CLEANFILES += smipc-exec smipc-run-select
EXTRA_DIST += src/tools/smipc-exec.in src/tools/smipc-run-select.in
dist_man1_MANS += src/tools/smipc-exec.1

dist_agent_DATA = src/tools/smipc-run-mps
agent_PROGRAMS = smipc-run-wait
smipc_run_wait_SOURCES = src/tools/run/wait.c

tools_common_sources = src/tools/common/json.c src/tools/common/json.h
if HAVE_CUDA
tools_common_sources += src/gpu/cuda/driver/libcuda.c src/gpu/cuda/driver/libcuda.h
BUILT_SOURCES += src/tools/bench/fused_kernel.fatbin.h src/tools/bench/stencil_kernel.fatbin.h
CLEANFILES += src/tools/bench/fused_kernel.fatbin.h src/tools/bench/stencil_kernel.fatbin.h
endif

bin_PROGRAMS += smipc-bench
smipc_bench_SOURCES = \
    $(tools_common_sources) \
    src/tools/bench/allocations.c \
    src/tools/bench/buffer.c src/tools/bench/buffer.h \
    src/tools/bench/cg.c src/tools/bench/cg_kernel.h \
    src/tools/bench/collectives.c \
    src/tools/bench/command_line.c src/tools/bench/command_line.h \
    src/tools/bench/fail.c src/tools/bench/fail.h \
    src/tools/bench/gpu.c src/tools/bench/gpu.h \
    src/tools/bench/grid.c src/tools/bench/grid.h \
    src/tools/bench/halo.c \
    src/tools/bench/help.c src/tools/bench/help.h \
    src/tools/bench/main.c \
    src/tools/bench/measure.c src/tools/bench/measure.h \
    src/tools/bench/memory.h \
    src/tools/bench/names.c src/tools/bench/names.h \
    src/tools/bench/numbers.c src/tools/bench/numbers.h \
    src/tools/bench/one_sided.c \
    src/tools/bench/options.h \
    src/tools/bench/overlap.c \
    src/tools/bench/pairs.c src/tools/bench/pairs.h \
    src/tools/bench/partitioned.c src/tools/bench/fused_kernel.h \
    src/tools/bench/payload.c src/tools/bench/payload.h \
    src/tools/bench/peer.h \
    src/tools/bench/peer_choice.c src/tools/bench/peer_choice.h \
    src/tools/bench/peer_nccl.c \
    src/tools/bench/peer_nvshmem.c src/tools/bench/nvshmem_kernel.h \
    src/tools/bench/polling.c \
    src/tools/bench/reductions.c \
    src/tools/bench/report.c src/tools/bench/report.h \
    src/tools/bench/ring.c \
    src/tools/bench/stencil.c src/tools/bench/stencil.h src/tools/bench/stencil_kernel.h \
    src/tools/bench/steps.c src/tools/bench/steps.h \
    src/tools/bench/stream_calls.c src/tools/bench/stream_calls.h \
    src/tools/bench/table.c src/tools/bench/test.h \
    src/util/text.c src/util/text.h
smipc_bench_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(CUDA_CPPFLAGS) \
    -DSMIPC_API_LIBRARY='"$$ORIGIN/$(call from_bindir,$(libdir))/libsmipc_api.so.0"'
smipc_bench_LDADD = $(MPI_LIBS) -ldl
EXTRA_DIST += src/tools/bench/cg_kernel.cuh src/tools/bench/nvshmem_kernel.cu \
    src/tools/bench/fused_kernel.cu src/tools/bench/stencil_kernel.cu

# The same program for a library with MPICH's ABI, such as MVAPICH, whose own compiler wrapper may
# be missing: make smipc-bench-mpich MPICH_PREFIX=DIR. It is phony because the prefix may change.
.PHONY: smipc-bench-mpich
CLEANFILES += smipc-bench-mpich
smipc-bench-mpich: $(smipc_bench_SOURCES) $(BUILT_SOURCES)
	@test -f "$$MPICH_PREFIX/include/mpi.h" || \
	    { echo "MPICH_PREFIX must name a folder with include/mpi.h" >&2; exit 1; }
	$(AM_V_CCLD)$(CC) -I"$$MPICH_PREFIX/include" $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) \
	    $(CUDA_CPPFLAGS) $(CPPFLAGS) -std=gnu11 -pthread $(CFLAGS) $(LDFLAGS) -o $@ \
	    $(addprefix $(srcdir)/,$(filter %.c,$(smipc_bench_SOURCES))) \
	    "$$(ls "$$MPICH_PREFIX"/lib/libmpi.so* | head -n 1)" \
	    -Xlinker -rpath -Xlinker "$$MPICH_PREFIX/lib" -Wl,--allow-shlib-undefined -ldl

# The same program with a peer: make smipc-bench-nccl NCCL_PREFIX=DIR, or make smipc-bench-nvshmem
# NVSHMEM_PREFIX=DIR. They are phony because the prefix may change. LD_LIBRARY_PATH wins over their
# run path, so that they can be carried to another host.
.PHONY: smipc-bench-nccl smipc-bench-nvshmem
CLEANFILES += smipc-bench-nccl smipc-bench-nvshmem
peer_bench_input = $(DEFS) $(DEFAULT_INCLUDES) $(smipc_bench_CPPFLAGS) $(CPPFLAGS) \
    $(AM_CFLAGS) $(CFLAGS) $(addprefix $(srcdir)/,$(filter %.c,$(smipc_bench_SOURCES)))

smipc-bench-nccl: $(smipc_bench_SOURCES) $(BUILT_SOURCES)
	@test -f "$$NCCL_PREFIX/include/nccl.h" || \
	    { echo "NCCL_PREFIX must name a folder with include/nccl.h" >&2; exit 1; }
	$(AM_V_CCLD)$(CC) -DSMIPC_BENCH_NCCL -isystem "$$NCCL_PREFIX/include" $(peer_bench_input) \
	    $(LDFLAGS) -o $@ "$$NCCL_PREFIX/lib/libnccl.so.2" $(smipc_bench_LDADD) \
	    -Wl,--enable-new-dtags -Xlinker -rpath -Xlinker "$$NCCL_PREFIX/lib"

# nvcc links it, since the kernels call NVSHMEM's device library.
smipc-bench-nvshmem: $(smipc_bench_SOURCES) $(BUILT_SOURCES) src/tools/bench/nvshmem_kernel.cu
	@test -f "$$NVSHMEM_PREFIX/include/nvshmem.h" || \
	    { echo "NVSHMEM_PREFIX must name a folder with include/nvshmem.h" >&2; exit 1; }
	$(AM_V_CC)$(CC) -DSMIPC_BENCH_NVSHMEM -isystem "$$NVSHMEM_PREFIX/include" $(peer_bench_input) \
	    -r -o $@.o
	$(AM_V_CCLD)$(NVCC) -O2 -std=c++17 -rdc=true $(NVCC_GENCODE) $(NVCCFLAGS) -I$(top_srcdir)/src \
	    -isystem "$$NVSHMEM_PREFIX/include" -o $@ $(srcdir)/src/tools/bench/nvshmem_kernel.cu $@.o \
	    -L"$$NVSHMEM_PREFIX/lib" -l:libnvshmem_host.so.3 -lnvshmem_device \
	    $(filter -L% -l%,$(smipc_bench_LDADD)) -Xlinker --enable-new-dtags \
	    -Xlinker -rpath -Xlinker "$$NVSHMEM_PREFIX/lib"
	$(AM_V_at)rm $@.o

bin_PROGRAMS += smipc-info
smipc_info_SOURCES = \
    $(tools_common_sources) \
    src/tools/info/build.h \
    src/tools/info/findings.c src/tools/info/findings.h \
    src/tools/info/main.c \
    src/tools/info/probe.c src/tools/info/probe.h \
    src/tools/info/probe_gpu.c \
    src/tools/info/probe_host.c \
    src/tools/info/probe_libraries.c \
    src/tools/info/report.c src/tools/info/report.h
if HAVE_CUDA
smipc_info_SOURCES += src/gpu/cuda/driver/hooks.c src/gpu/cuda/driver/patcher.c src/gpu/cuda/driver/relay.c src/util/base.c
smipc_info_SOURCES += src/gpu/cuda/driver/mps.c src/gpu/cuda/driver/unmaps.c
endif
smipc_info_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(UCX_CPPFLAGS) $(CUDA_CPPFLAGS) \
    -DSMIPC_COMPONENT_DIR='"$(call relative,$(bindir),$(componentdir))"' \
    -DSMIPC_MPIRUN='"$(MPIRUN)"'
smipc_info_LDADD = $(MPI_LIBS) $(UCX_LIBS) -ldl

dist_man1_MANS += src/tools/bench/smipc-bench.1 src/tools/info/smipc-info.1

if HAVE_CUDA
bin_PROGRAMS += smipc-links
smipc_links_SOURCES = \
    src/gpu/cuda/driver/libcuda.c src/gpu/cuda/driver/libcuda.h \
    src/tools/links/links.c \
    src/util/text.c src/util/text.h
smipc_links_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(CUDA_CPPFLAGS)
smipc_links_LDADD = $(MPI_LIBS) -ldl
dist_man1_MANS += src/tools/links/smipc-links.1
endif
