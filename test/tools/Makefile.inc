check_LTLIBRARIES += test/tools/tamper.la test/tools/deny.la
test_tools_tamper_la_SOURCES = test/tools/tamper.c
test_tools_tamper_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_tools_tamper_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
test_tools_tamper_la_LIBADD = $(MPI_LIBS) -ldl
test_tools_deny_la_SOURCES = test/tools/deny.c
test_tools_deny_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)

EXTRA_DIST += test/tools/cases.py test/tools/bench_cases.py test/tools/compare_cases.py \
    test/tools/compare-schema1.json test/tools/compare-schema1.md test/tools/info_cases.py \
    test/tools/compare-schema1-all.json test/tools/compare-schema1-all.md \
    test/tools/host_cases.py test/tools/side_cases.py test/tools/totals_cases.py \
    test/tools/links_cases.py
EXTRA_DIST += examples/cg.cu examples/jacobi.cu examples/train.py test/examples/cases.py
