check_PROGRAMS += test/soak/soak
test_soak_soak_SOURCES = test/soak/phase.c test/soak/phase.h test/soak/soak.c
test_soak_soak_CPPFLAGS = $(TEST_CPPFLAGS)
test_soak_soak_LDADD = test/coll/libcoll.la $(TRANSFER_LDADD)

EXTRA_DIST += test/soak/cases.py
