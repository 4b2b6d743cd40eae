if HAVE_CUDA
check_LTLIBRARIES += test/stream/libcommon.la
test_stream_libcommon_la_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_libcommon_la_SOURCES = test/stream/common.c test/stream/common.h
STREAM_TEST_LDADD = test/stream/libcommon.la test/gpu/libcommon.la test/transfer/libtransfer.la \
    $(TEST_API_LDADD)

check_PROGRAMS += test/stream/messages
test_stream_messages_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_messages_LDFLAGS = $(TEST_API_LINKING)
test_stream_messages_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/collectives
test_stream_collectives_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_collectives_LDFLAGS = $(TEST_API_LINKING)
test_stream_collectives_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/graphs
test_stream_graphs_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_graphs_LDFLAGS = $(TEST_API_LINKING)
test_stream_graphs_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/errors
test_stream_errors_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_errors_LDFLAGS = $(TEST_API_LINKING)
test_stream_errors_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/delays
test_stream_delays_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_delays_LDFLAGS = $(TEST_API_LINKING)
test_stream_delays_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/endings
test_stream_endings_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_endings_LDFLAGS = $(TEST_API_LINKING)
test_stream_endings_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/costs
test_stream_costs_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_costs_LDFLAGS = $(TEST_API_LINKING)
test_stream_costs_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/blocks
test_stream_blocks_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_blocks_LDFLAGS = $(TEST_API_LINKING)
test_stream_blocks_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/neighbours
test_stream_neighbours_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_neighbours_LDFLAGS = $(TEST_API_LINKING)
test_stream_neighbours_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/shares
test_stream_shares_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_shares_LDFLAGS = $(TEST_API_LINKING)
test_stream_shares_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/persistent
test_stream_persistent_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_persistent_LDFLAGS = $(TEST_API_LINKING)
test_stream_persistent_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/loans
test_stream_loans_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_loans_LDFLAGS = $(TEST_API_LINKING)
test_stream_loans_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/matching
test_stream_matching_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_matching_LDFLAGS = $(TEST_API_LINKING)
test_stream_matching_LDADD = $(STREAM_TEST_LDADD)

check_PROGRAMS += test/stream/objects
test_stream_objects_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_stream_objects_LDFLAGS = $(TEST_API_LINKING)
test_stream_objects_LDADD = $(STREAM_TEST_LDADD)
endif

EXTRA_DIST += test/stream/cases.py
