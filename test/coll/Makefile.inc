check_LTLIBRARIES += test/coll/libcoll.la
test_coll_libcoll_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_libcoll_la_SOURCES = \
    test/coll/call.c \
    test/coll/counts.c test/coll/counts.h \
    test/coll/draw.c test/coll/draw.h \
    test/coll/elements.c test/coll/elements.h \
    test/coll/image.c test/coll/image.h \
    test/coll/model.c test/coll/model.h \
    test/coll/trial.c test/coll/trial.h \
    test/coll/widths.h

check_PROGRAMS += test/coll/collectives
test_coll_collectives_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_collectives_LDADD = test/coll/libcoll.la $(TEST_LDADD)

check_PROGRAMS += test/coll/corners
test_coll_corners_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_corners_LDADD = $(test_coll_collectives_LDADD)

check_PROGRAMS += test/coll/user_ops
test_coll_user_ops_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_user_ops_LDADD = $(test_coll_collectives_LDADD)

check_PROGRAMS += test/coll/across
test_coll_across_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_across_LDADD = $(test_coll_collectives_LDADD)

check_PROGRAMS += test/coll/bits
test_coll_bits_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_bits_LDADD = $(test_coll_collectives_LDADD) -lm

check_PROGRAMS += test/coll/paths
test_coll_paths_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_paths_LDADD = $(test_coll_collectives_LDADD)

check_PROGRAMS += test/coll/started
test_coll_started_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_started_LDADD = $(test_coll_collectives_LDADD)

if HAVE_CUDA
check_PROGRAMS += test/coll/errors
test_coll_errors_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_errors_LDADD = test/coll/libcoll.la $(GPU_TEST_LDADD)

check_PROGRAMS += test/coll/schedules
test_coll_schedules_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_schedules_LDADD = $(GPU_TEST_LDADD)

check_PROGRAMS += test/coll/resources
test_coll_resources_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_resources_LDADD = test/coll/libcoll.la $(GPU_TEST_LDADD)
endif

check_PROGRAMS += test/coll/context_twice
test_coll_context_twice_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
test_coll_context_twice_LDADD = $(TEST_LDADD)

check_PROGRAMS += test/coll/constructors
test_coll_constructors_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_constructors_LDADD = $(TEST_LDADD)

check_PROGRAMS += test/coll/create_group
test_coll_create_group_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_create_group_LDADD = $(TEST_LDADD)

check_PROGRAMS += test/coll/duplicates
test_coll_duplicates_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_duplicates_LDADD = $(TEST_LDADD)

check_PROGRAMS += test/coll/large_counts
test_coll_large_counts_CPPFLAGS = $(TEST_CPPFLAGS)
test_coll_large_counts_LDADD = $(TEST_LDADD)

EXTRA_DIST += test/coll/algorithms.py test/coll/cases.py test/coll/links.py test/coll/paths.py \
    test/coll/selection.py
