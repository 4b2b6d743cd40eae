check_LTLIBRARIES += test/rma/libcommon.la
test_rma_libcommon_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_rma_libcommon_la_SOURCES = test/rma/common.c test/rma/common.h test/rma/plan.c test/rma/plan.h
RMA_TEST_LDADD = test/rma/libcommon.la $(TEST_LDADD)

check_PROGRAMS += test/rma/atomics
test_rma_atomics_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_rma_atomics_LDFLAGS = $(TEST_API_LINKING)
test_rma_atomics_LDADD = test/rma/libcommon.la $(TEST_API_LDADD)

check_PROGRAMS += test/rma/errors
test_rma_errors_CPPFLAGS = $(TEST_CPPFLAGS)
test_rma_errors_LDADD = $(RMA_TEST_LDADD)

check_PROGRAMS += test/rma/locks
test_rma_locks_CPPFLAGS = $(TEST_CPPFLAGS)
test_rma_locks_LDADD = $(RMA_TEST_LDADD)

check_PROGRAMS += test/rma/reach
test_rma_reach_CPPFLAGS = $(TEST_CPPFLAGS)
test_rma_reach_LDADD = $(RMA_TEST_LDADD)

check_PROGRAMS += test/rma/model
test_rma_model_CPPFLAGS = $(TEST_CPPFLAGS)
test_rma_model_LDADD = $(RMA_TEST_LDADD)

check_PROGRAMS += test/rma/windows
test_rma_windows_CPPFLAGS = $(TEST_CPPFLAGS)
test_rma_windows_LDADD = $(RMA_TEST_LDADD)

if HAVE_CUDA
check_PROGRAMS += test/rma/crowded
test_rma_crowded_CPPFLAGS = $(TEST_CPPFLAGS)
test_rma_crowded_LDADD = test/rma/libcommon.la $(GPU_TEST_LDADD)

check_PROGRAMS += test/rma/plain_copies
test_rma_plain_copies_CPPFLAGS = $(TEST_CPPFLAGS)
test_rma_plain_copies_LDADD = test/rma/libcommon.la $(GPU_TEST_LDADD)

check_PROGRAMS += test/rma/failures
test_rma_failures_CPPFLAGS = $(TEST_CPPFLAGS)
test_rma_failures_LDADD = test/rma/libcommon.la $(GPU_TEST_LDADD)
endif

EXTRA_DIST += test/rma/cases.py
