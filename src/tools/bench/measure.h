/* Measures a point within its time budget. */
#ifndef SMIPC_BENCH_MEASURE_H
#define SMIPC_BENCH_MEASURE_H

#include "tools/bench/options.h"

enum {
    SMIPC_TARGET_SAMPLES = 15
};

struct smipc_result {
    const struct smipc_point *point;
    int ranks;
    size_t window;
    size_t samples;
    size_t iterations;
    /* Over the samples, in the unit of the test's metric. */
    double min;
    double q1;
    double median;
    double q3;
    double max;
    double baseline; /* the median of the test's baseline, if it has one */
    bool verified;
};

/* Seconds on a monotonic clock, also before MPI_Init. */
double smipc_now(void);

/* Keeps the CPU busy, outside MPI. */
void smipc_compute_for(double seconds);

/* Collective: every rank gets the same result. */
struct smipc_result smipc_measure(const struct smipc_options *options,
                                  const struct smipc_point *point);

#endif
