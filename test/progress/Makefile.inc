check_PROGRAMS += test/progress/absent
test_progress_absent_CPPFLAGS = $(TEST_CPPFLAGS)
test_progress_absent_LDADD = $(TEST_LDADD)

test_unit_plain_SOURCES += test/progress/holds.c

EXTRA_DIST += test/progress/cases.py
