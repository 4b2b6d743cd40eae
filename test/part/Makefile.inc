check_PROGRAMS += test/part/host
test_part_host_SOURCES = \
    test/part/common.c test/part/common.h test/part/host.c test/part/test_kernels.h
test_part_host_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_part_host_LDFLAGS = $(TEST_API_LINKING)
test_part_host_LDADD = $(TEST_API_LDADD)

if HAVE_CUDA
check_PROGRAMS += test/part/device
test_part_device_SOURCES = test/part/common.c test/part/device.c
test_part_device_CPPFLAGS = $(TEST_API_CPPFLAGS) -I$(top_builddir)/test
test_part_device_LDFLAGS = $(TEST_API_LINKING)
test_part_device_LDADD = $(STREAM_TEST_LDADD)
$(test_part_device_OBJECTS): test/part/test_kernels.fatbin.h
test/part/test_kernels.fatbin.h: $(device_headers) test/part/test_kernels.h
CLEANFILES += test/part/test_kernels.fatbin.h test/part/test_kernels.fatbin.h.d
endif

EXTRA_DIST += test/part/cases.py test/part/program.py test/part/test_kernels.cu
