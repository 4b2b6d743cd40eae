/* The time that each path takes, and the sums over the ranks that pml_smipc_stats prints. All of it
 * needs the engine's lock. */
#ifndef SMIPC_UTIL_TOTALS_H
#define SMIPC_UTIL_TOTALS_H

#include "util/counters.h"

#include <stdint.h>

enum {
    SMIPC_COUNTER_COUNT = sizeof(smipc_counters_t) / sizeof(unsigned long long),
    /* The counters, and then for the sends and the receives of each path a count and a time. */
    SMIPC_TOTAL_COUNT = SMIPC_COUNTER_COUNT + SMIPC_PATH_COUNT * 2 * 2
};

/* Sends that are under way together share the time evenly, and so do receives. The times of a
 * window of messages thus add up to the window's. `start` is what the first call has returned. */
double smipc_totals_start_clock(bool is_send, uint64_t now);
void smipc_totals_stop_clock(bool is_send, uint64_t now, double start, smipc_path_t path);

/* This rank's value of one of the totals. */
uint64_t smipc_totals_own(size_t index);
/* Adds a rank's value to the sum; of a level, keeps the largest. */
void smipc_totals_add(size_t index, uint64_t value);
/* Prints the sums that are not zero to stderr, and forgets them. */
void smipc_totals_print(unsigned ranks, unsigned job_size);

#endif
