if HAVE_CUDA
check_LTLIBRARIES += test/fakecuda/libcuda.la
test_fakecuda_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
# Kernels alias memory freely and carry pragmas for nvcc. Their sums must round as a GPU's do.
test_fakecuda_libcuda_la_CXXFLAGS = $(AM_CXXFLAGS) -fno-exceptions -fno-strict-aliasing \
    -fno-semantic-interposition -ffp-contract=off -Wno-unknown-pragmas
test_fakecuda_libcuda_la_LDFLAGS = -rpath $(abs_builddir) -version-number 1 -Wl,-z,nodelete \
    -Wl,-Bsymbolic
test_fakecuda_libcuda_la_SOURCES = \
    test/fakecuda/backing.c test/fakecuda/calls.c test/fakecuda/context.c test/fakecuda/copy.c \
    test/fakecuda/descriptor.c test/fakecuda/device.c test/fakecuda/driver.h \
    test/fakecuda/blocks.c test/fakecuda/capture.c test/fakecuda/cuda_on_cpu.hh \
    test/fakecuda/errors.c test/fakecuda/exchange_kernels.cc test/fakecuda/graph.c \
    test/fakecuda/fakecuda.h test/fakecuda/ipc.c test/fakecuda/kernel.h test/fakecuda/memory.c \
    test/fakecuda/entries.c test/fakecuda/host_function.c test/fakecuda/links.c \
    test/fakecuda/module.c test/fakecuda/product_kernels.cc test/fakecuda/queue.c \
    test/fakecuda/region.c test/fakecuda/stream.c test/fakecuda/test_kernels.c test/fakecuda/vmm.c \
    test/fakecuda/link_time.c test/fakecuda/ordering.c test/fakecuda/part_kernels.cc \
    test/fakecuda/threads.c

check_LTLIBRARIES += test/fakecuda/libnvidia-ml.la
test_fakecuda_libnvidia_ml_la_LDFLAGS = -rpath $(abs_builddir) -version-number 1
test_fakecuda_libnvidia_ml_la_SOURCES = test/fakecuda/nvml.c

check_PROGRAMS += test/fakecuda/selftest
test_fakecuda_selftest_CPPFLAGS = $(TEST_CPPFLAGS)
test_fakecuda_selftest_LDADD = $(GPU_TEST_LDADD)
endif

EXTRA_DIST += test/fakecuda/.clang-tidy test/fakecuda/cases.py test/fakecuda/planted.py
