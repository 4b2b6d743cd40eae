# For a program P that uses <smipc.h>: P_CPPFLAGS, P_LDFLAGS and P_LDADD. It loads the staged
# library, as a user's program loads the installed one.
TEST_API_CPPFLAGS = $(TEST_CPPFLAGS) -I$(top_srcdir)/src/api -I$(top_srcdir)/src/part/device
TEST_API_LINKING = -Wl,-rpath,'$$ORIGIN/../../stage/$(call relative,$(prefix),$(libdir))' \
    -Wl,-rpath-link,src/.libs
TEST_API_LDADD = src/.libs/libsmipc_api.so $(TEST_LDADD)
src/.libs/libsmipc_api.so: src/libsmipc_api.la ;

check_PROGRAMS += test/api/reductions
test_api_reductions_SOURCES = test/api/formats.c test/api/formats.h test/api/reductions.c
test_api_reductions_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_api_reductions_LDFLAGS = $(TEST_API_LINKING)
test_api_reductions_LDADD = test/coll/libcoll.la $(TEST_API_LDADD) -lm

check_PROGRAMS += test/api/datatypes
test_api_datatypes_SOURCES = test/api/datatypes.c test/api/formats.c test/api/formats.h
test_api_datatypes_CPPFLAGS = $(TEST_API_CPPFLAGS)
test_api_datatypes_LDFLAGS = $(TEST_API_LINKING)
test_api_datatypes_LDADD = $(TEST_API_LDADD) -lm

EXTRA_DIST += \
    examples/cg.py \
    test/api/building.py \
    test/api/cases.py \
    test/api/programs \
    test/api/user_program.c
