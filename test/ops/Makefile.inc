check_PROGRAMS += test/ops/extremes
test_ops_extremes_SOURCES = test/ops/extremes.c test/ops/reference.c test/ops/reference.h
test_ops_extremes_CPPFLAGS = $(TEST_CPPFLAGS)
test_ops_extremes_LDADD = test/coll/libcoll.la $(RMA_TEST_LDADD)

EXTRA_DIST += test/ops/cases.py
