check_PROGRAMS += test/calls/buffer_calls
test_calls_buffer_calls_CPPFLAGS = $(TEST_CPPFLAGS)
test_calls_buffer_calls_LDADD = test/coll/libcoll.la $(TEST_LDADD)

check_PROGRAMS += test/calls/file_calls
test_calls_file_calls_CPPFLAGS = $(TEST_CPPFLAGS)
test_calls_file_calls_LDADD = test/coll/libcoll.la $(TEST_LDADD)

check_LTLIBRARIES += test/calls/counted_calls.la
test_calls_counted_calls_la_SOURCES = test/calls/counted_calls.c test/calls/counted_calls.h
test_calls_counted_calls_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_calls_counted_calls_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
test_calls_counted_calls_la_LIBADD = $(TEST_LDADD)

check_LTLIBRARIES += test/calls/profiler.la
test_calls_profiler_la_SOURCES = test/calls/profiler.c
test_calls_profiler_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_calls_profiler_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
test_calls_profiler_la_LIBADD = $(MPI_LIBS)

check_PROGRAMS += test/calls/plain_calls
test_calls_plain_calls_SOURCES = test/calls/counted_calls.c test/calls/plain_calls.c
test_calls_plain_calls_CPPFLAGS = $(TEST_CPPFLAGS)
test_calls_plain_calls_LDADD = $(TEST_LDADD)

check_PROGRAMS += test/calls/profiled_calls
test_calls_profiled_calls_SOURCES = $(test_calls_plain_calls_SOURCES) test/calls/profiler.c
test_calls_profiled_calls_CPPFLAGS = $(TEST_CPPFLAGS)
test_calls_profiled_calls_LDADD = $(TEST_LDADD)

check_PROGRAMS += test/calls/load_library
test_calls_load_library_LDADD = -ldl

check_PROGRAMS += test/calls/by_handle
test_calls_by_handle_CPPFLAGS = $(TEST_CPPFLAGS)
test_calls_by_handle_LDADD = $(TEST_LDADD)

check_PROGRAMS += test/calls/sessions
test_calls_sessions_CPPFLAGS = $(TEST_CPPFLAGS)
test_calls_sessions_LDADD = $(TEST_LDADD)

if HAVE_MPIFC
check_SCRIPTS += test/calls/fortran_calls
test/calls/fortran_calls: test/calls/fortran_calls.f90 test/calls/counted_calls.la
	$(AM_V_GEN)$(MPIFC) -o $@ $< -Ltest/calls/.libs -l:counted_calls.so -Wl,-rpath,'$$ORIGIN/.libs'
endif

CLEANFILES += test/calls/fortran_calls
EXTRA_DIST += test/calls/cases.py test/calls/fortran_calls.f90 test/calls/python_calls.py
