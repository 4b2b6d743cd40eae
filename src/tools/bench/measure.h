/* Measures a point within its time budget. */
#ifndef SMIPC_BENCH_MEASURE_H
#define SMIPC_BENCH_MEASURE_H

#include "tools/bench/options.h"

enum {
    SMIPC_TARGET_SAMPLES = 15
};

enum smipc_percentile {
    SMIPC_P50,
    SMIPC_P99,
    SMIPC_P999,
    SMIPC_WORST,
    SMIPC_PERCENTILE_COUNT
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
    /* Of single iterations, in the same unit; 0 without --tail, or for want of iterations. */
    double tail[SMIPC_PERCENTILE_COUNT];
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
