/* The suites of the unit program, and what they share. */
#ifndef SMIPC_TEST_UNIT_H
#define SMIPC_TEST_UNIT_H

#include "support/check.h"
#include "support/random.h"

/* Starts from the option seed=N. */
test_random_t unit_random(void);

/* Runs `body` in `count` threads, numbered from 0, and waits for them. */
void unit_run_threads(size_t count, void (*body)(size_t thread));

void test_alias(void);
void test_arithmetic(void);
void test_assertions(void);
void test_engine(void);
void test_engine_threads(void);
void test_import_cache(void);
void test_layout(void);
void test_match(void);
void test_match_cost(void);
void test_pool(void);
void test_progress_thread(void);
void test_ring(void);
void test_ring_threads(void);
void test_stall(void);
void test_totals(void);
void test_tuning(void);

#endif
