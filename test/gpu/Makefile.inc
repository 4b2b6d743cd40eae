if HAVE_CUDA
GPU_TEST_LDADD = test/gpu/libcommon.la $(TEST_LDADD)

check_LTLIBRARIES += test/gpu/libcommon.la
test_gpu_libcommon_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_libcommon_la_SOURCES = test/gpu/common.c test/gpu/common.h

check_PROGRAMS += test/gpu/caches
test_gpu_caches_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_caches_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/contexts
test_gpu_contexts_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_contexts_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/failures
test_gpu_failures_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_failures_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/lifetime
test_gpu_lifetime_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_lifetime_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/memory
test_gpu_memory_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_memory_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/ordering
test_gpu_ordering_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_ordering_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/crowded
test_gpu_crowded_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_crowded_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/sharing
test_gpu_sharing_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_sharing_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/expandable
test_gpu_expandable_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_expandable_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/shortage
test_gpu_shortage_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_shortage_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/mps
test_gpu_mps_SOURCES = test/gpu/mps.c src/gpu/cuda/driver/mps.c
test_gpu_mps_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_mps_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/waiting
test_gpu_waiting_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_waiting_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/bad_buffers
test_gpu_bad_buffers_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_bad_buffers_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/captures
test_gpu_captures_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_captures_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/exhausted
test_gpu_exhausted_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_exhausted_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/hooks
test_gpu_hooks_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_hooks_LDADD = $(GPU_TEST_LDADD)

check_LTLIBRARIES += test/gpu/ucx_hooks.la
test_gpu_ucx_hooks_la_SOURCES = test/gpu/ucx_hooks.c
test_gpu_ucx_hooks_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS) $(CUDA_CPPFLAGS)
test_gpu_ucx_hooks_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
test_gpu_ucx_hooks_la_LIBADD = $(UCX_LIBS)

check_PROGRAMS += test/gpu/host_functions
test_gpu_host_functions_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_host_functions_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/gpu/static_runtime
test_gpu_static_runtime_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_static_runtime_LDFLAGS = -L$(CUDA_INCLUDE)/../lib -L$(CUDA_INCLUDE)/../lib64
test_gpu_static_runtime_LDADD = $(GPU_TEST_LDADD) -lcudart_static -lrt
endif

EXTRA_DIST += test/gpu/cases.py test/gpu/expandable.py test/gpu/sites.py test/gpu/sweeps.py
