# A test program P needs: P_CPPFLAGS = $(TEST_CPPFLAGS) and P_LDADD = $(TEST_LDADD).
TEST_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(CUDA_CPPFLAGS)
TEST_LDADD = test/support/libsupport.la $(MPI_LIBS)
# Makes a check_LTLIBRARIES entry a loadable DIR/.libs/NAME.so.
TEST_MODULE_LDFLAGS = -module -avoid-version -shared -rpath $(abs_builddir)

check_LTLIBRARIES += test/support/libsupport.la
test_support_libsupport_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_support_libsupport_la_LIBADD = -ldl -lpthread
test_support_libsupport_la_SOURCES = \
    test/support/buffer.c test/support/buffer.h \
    test/support/check.c test/support/check.h \
    test/support/comms.c test/support/comms.h \
    test/support/job.c test/support/job.h \
    test/support/random.c test/support/random.h \
    test/support/signals.c test/support/signals.h \
    test/support/usage.c test/support/usage.h \
    test/support/cuda_memory.h test/support/driver.h
if HAVE_CUDA
test_support_libsupport_la_SOURCES += test/support/cuda_memory.c test/support/driver.c src/gpu/cuda/driver/libcuda.c
else
test_support_libsupport_la_SOURCES += test/support/no_cuda_memory.c
endif

EXTRA_DIST += test/run test/runner
