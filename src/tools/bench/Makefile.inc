smipc_bench_SOURCES += \
    src/tools/bench/halo.c \
    src/tools/bench/peer.h \
    src/tools/bench/peer_choice.c src/tools/bench/peer_choice.h \
    src/tools/bench/peer_nccl.c \
    src/tools/bench/peer_nvshmem.c src/tools/bench/nvshmem_kernel.h \
    src/tools/bench/ring.c
EXTRA_DIST += src/tools/bench/nvshmem_kernel.cu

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
