check_PROGRAMS += test/tuning/shown
test_tuning_shown_CPPFLAGS = $(TEST_CPPFLAGS)
test_tuning_shown_LDADD = $(TEST_LDADD)

EXTRA_DIST += test/tuning/cases.py test/tuning/parameters.py
