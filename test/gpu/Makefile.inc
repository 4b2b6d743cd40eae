if HAVE_CUDA
GPU_TEST_LDADD = test/gpu/libcommon.la $(TEST_LDADD)

check_LTLIBRARIES += test/gpu/libcommon.la
test_gpu_libcommon_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_gpu_libcommon_la_SOURCES = test/gpu/common.c test/gpu/common.h
endif
