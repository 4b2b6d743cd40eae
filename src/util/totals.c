#include "config.h"

#include "util/totals.h"

#include "util/base.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* No line has the form of a rank's own, so a script that adds those up counts nothing twice. */
#define PREFIX "smipc totals: "

enum {
    SENDS,
    SEND_NANOSECONDS,
    RECEIVES,
    RECEIVE_NANOSECONDS,
    TIMES_PER_PATH
};

/* It runs slower by the number of transfers that are under way. */
typedef struct shared_clock {
    double nanoseconds;
    uint64_t last_change;
    size_t transfers;
} shared_clock_t;

static shared_clock_t send_clock;
static shared_clock_t receive_clock;
static uint64_t own_times[SMIPC_PATH_COUNT * TIMES_PER_PATH];
static uint64_t sums[SMIPC_TOTAL_COUNT];

_Static_assert(sizeof(sums) == sizeof(smipc_counters_t) + sizeof(own_times), "each has a sum");

static shared_clock_t *advanced_clock(bool is_send, uint64_t now)
{
    shared_clock_t *clock = is_send ? &send_clock : &receive_clock;

    if (clock->transfers != 0) {
        clock->nanoseconds += (double)(now - clock->last_change) / (double)clock->transfers;
    }
    clock->last_change = now;
    return clock;
}

double smipc_totals_start_clock(bool is_send, uint64_t now)
{
    shared_clock_t *clock = advanced_clock(is_send, now);

    clock->transfers++;
    return clock->nanoseconds;
}

void smipc_totals_stop_clock(bool is_send, uint64_t now, double start, smipc_path_t path)
{
    shared_clock_t *clock = advanced_clock(is_send, now);
    uint64_t *times = &own_times[(size_t)path * TIMES_PER_PATH];

    clock->transfers--;
    times[is_send ? SENDS : RECEIVES]++;
    times[is_send ? SEND_NANOSECONDS : RECEIVE_NANOSECONDS] +=
        (uint64_t)(clock->nanoseconds - start);
}

uint64_t smipc_totals_own(size_t index)
{
    return index < SMIPC_COUNTER_COUNT ? *smipc_counter_table[index].value
                                       : own_times[index - SMIPC_COUNTER_COUNT];
}

void smipc_totals_add(size_t index, uint64_t value)
{
    const bool is_level = index < SMIPC_COUNTER_COUNT && smipc_counter_table[index].is_level;

    sums[index] = is_level ? smipc_max(sums[index], value) : sums[index] + value;
}

/* The table of counters begins with the messages and the bytes of each path. */
static void print_paths(void)
{
    fprintf(stderr, PREFIX "%-11s %12s %16s %12s %12s %14s %12s\n", "path", "messages", "bytes",
            "timed sends", "seconds", "timed receives", "seconds");
    for (size_t path = 0; path < SMIPC_PATH_COUNT; path++) {
        const uint64_t *times = &sums[SMIPC_COUNTER_COUNT + path * TIMES_PER_PATH];

        if (sums[2 * path] != 0) {
            fprintf(stderr,
                    PREFIX "%-11s %12" PRIu64 " %16" PRIu64 " %12" PRIu64 " %12.6f %14" PRIu64
                           " %12.6f\n",
                    smipc_path_names[path], sums[2 * path], sums[2 * path + 1], times[SENDS],
                    (double)times[SEND_NANOSECONDS] / SMIPC_SECOND, times[RECEIVES],
                    (double)times[RECEIVE_NANOSECONDS] / SMIPC_SECOND);
        }
    }
}

void smipc_totals_print(unsigned ranks, unsigned job_size)
{
    fprintf(stderr, PREFIX "%u of %u ranks\n", ranks, job_size);
    print_paths();
    for (size_t i = (size_t)2 * SMIPC_PATH_COUNT; i < SMIPC_COUNTER_COUNT; i++) {
        const smipc_counter_info_t *counter = &smipc_counter_table[i];

        if (sums[i] != 0) {
            fprintf(stderr, PREFIX "%-27s  %12" PRIu64 "%s\n", counter->name, sums[i],
                    counter->is_level ? " (the most of any rank)" : "");
        }
    }
    memset(sums, 0, sizeof(sums));
}
