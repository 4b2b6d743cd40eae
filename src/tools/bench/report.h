/* Writes results as they come, so that a job that dies leaves those it had finished. */
#ifndef SMIPC_BENCH_REPORT_H
#define SMIPC_BENCH_REPORT_H

#include "tools/bench/measure.h"

#include <stdio.h>

struct smipc_report {
    const struct smipc_options *options;
    FILE *stream;
    /* The table has these columns only if some point fills them. */
    bool shows_types;
    bool shows_bus;
    size_t written;
    double last_progress;
};

/* gpu is the name of rank 0's device, or NULL if none is in use. */
struct smipc_report smipc_report_open(const struct smipc_options *options, int ranks,
                                      const char *gpu);
void smipc_report_add(struct smipc_report *report, const struct smipc_result *result);
void smipc_report_close(struct smipc_report *report);

#endif
