unit_sources = \
    test/unit/alias.c test/unit/assertions.c test/unit/stall.c test/unit/tuning.c \
    test/unit/totals.c \
    test/unit/arithmetic.c test/unit/engine.c test/unit/engine_threads.c test/unit/import_cache.c \
    test/unit/layout.c test/unit/loopback.c test/unit/loopback.h test/unit/main.c \
    test/unit/match.c test/unit/operands.c test/unit/operands.h test/unit/pool.c test/unit/ring.c \
    test/unit/unit.h test/support/check.c test/support/random.c

# It links the very objects of the installed library, which exports too little for it.
check_PROGRAMS += test/unit/plain
test_unit_plain_SOURCES = $(unit_sources)
test_unit_plain_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS)
test_unit_plain_LDFLAGS = -no-install $(filter -Wl%,$(UCX_LIBS))
test_unit_plain_LDADD = $(src_libsmipc_la_OBJECTS) src/libengine.la
test_unit_plain_DEPENDENCIES = $(test_unit_plain_LDADD)

# The same for 64-bit Arm, with the engine linked in. CFLAGS and CPPFLAGS are the host's.
ARM_CC = aarch64-linux-gnu-gcc
arm_sources = $(src_libengine_la_SOURCES) $(table_sources) $(test_unit_plain_SOURCES)
arm_objects = $(patsubst %.c,arm/%.o,$(filter %.c,$(arm_sources)))
arm/%.o: %.c | $(BUILT_SOURCES)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(ARM_CC) $(DEFS) $(DEFAULT_INCLUDES) $(engine_cppflags) \
	    $(engine_cflags) -O2 -MMD -MP -c -o $@ $<
arm/unit: $(arm_objects)
	$(AM_V_CCLD)$(ARM_CC) -pthread -o $@ $^ -ldl -lm
-include $(arm_objects:.o=.d)

check_PROGRAMS += test/unit/message
test_unit_message_CPPFLAGS = $(TEST_CPPFLAGS)
test_unit_message_LDADD = $(TEST_LDADD)

check_LTLIBRARIES += test/unit/wrap_dlopen.la
test_unit_wrap_dlopen_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)

if HAVE_CUDA
check_PROGRAMS += test/unit/reduce_kernel
test_unit_reduce_kernel_SOURCES = test/unit/operands.c test/unit/reduce_kernel.c
test_unit_reduce_kernel_CPPFLAGS = $(TEST_CPPFLAGS)
test_unit_reduce_kernel_LDFLAGS = -no-install
test_unit_reduce_kernel_LDADD = src/libengine.la $(TEST_LDADD)

check_LTLIBRARIES += test/unit/nvtx_log.la
test_unit_nvtx_log_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_unit_nvtx_log_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
endif

EXTRA_DIST += test/unit/arm.py test/unit/cases.py test/unit/help_topics.py test/unit/jobs.py
