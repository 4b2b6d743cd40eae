/*
 * A sample is a batch of iterations, timed by the slowest rank. Batches grow until about
 * SMIPC_TARGET_SAMPLES of them fill the budget, which hides the cost of the clock and of the
 * agreement between ranks. Every decision is made from agreed times, so all ranks make the same
 * one.
 */
#include "config.h"

#include "tools/bench/measure.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/payload.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MIN_SAMPLES = 5,
    MAX_SAMPLES = 256,
    MAX_OVERRUN = 4, /* times the budget that a slow point may take to reach MIN_SAMPLES */
    MAX_GROWTH = 8,
    MAX_SINGLES = 1 << 20,
};

/* In seconds. The budget pays for all that was spent, whatever part of it counts. */
struct batch_time {
    double spent;
    double counted;
};

double smipc_now(void)
{
    struct timespec now;
    if (clock_gettime(CLOCK_MONOTONIC, &now) != 0) {
        smipc_fail("cannot read the monotonic clock");
    }
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void smipc_compute_for(double seconds)
{
    const double end = smipc_now() + seconds;
    while (smipc_now() < end) {
    }
}

static struct batch_time time_batch(const struct smipc_test *test, struct smipc_trial *trial,
                                    size_t batch)
{
    trial->timed = 0;
    const double start = smipc_now();
    for (size_t i = 0; i < batch; i++) {
        test->iterate(trial);
    }
    const double spent = smipc_now() - start;
    double seconds[] = {spent, test->self_timed ? trial->timed : spent};
    MPI_Allreduce(MPI_IN_PLACE, seconds, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return (struct batch_time){.spent = seconds[0] > 1e-9 ? seconds[0] : 1e-9,
                               .counted = seconds[1] > 1e-9 ? seconds[1] : 1e-9};
}

static size_t next_batch(size_t batch, double seconds, double budget)
{
    const double growth = budget / SMIPC_TARGET_SAMPLES / seconds;
    const double next = (double)batch * (growth < MAX_GROWTH ? growth : MAX_GROWTH);
    return next > 1 ? (size_t)next : 1;
}

static double figure(const struct smipc_trial *trial, double seconds_per_iteration)
{
    const double rate = (double)trial->messages / seconds_per_iteration;
    switch (trial->point->test->metric) {
    case SMIPC_METRIC_BANDWIDTH:
        return rate * (double)trial->point->bytes / 1e6;
    case SMIPC_METRIC_RATE:
        return rate;
    default:
        return 1e6 / rate;
    }
}

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

static double quantile(const double *sorted, size_t count, double fraction)
{
    const double position = fraction * (double)(count - 1);
    const size_t below = (size_t)position;
    const size_t above = below + 1 < count ? below + 1 : below;
    return sorted[below] + (position - (double)below) * (sorted[above] - sorted[below]);
}

/* Returns the batch to start sampling with. The first iteration does not count: setting up a path
 * can use up the whole warm-up, and a library may set up a faster one a few messages later. */
static size_t warm_up(const struct smipc_test *test, struct smipc_trial *trial)
{
    const double budget = trial->options->seconds;
    MPI_Barrier(MPI_COMM_WORLD);
    size_t batch = next_batch(1, time_batch(test, trial, 1).spent, budget);
    for (double spent = 0; spent < trial->options->warmup_seconds;) {
        const double seconds = time_batch(test, trial, batch).spent;
        batch = next_batch(batch, seconds, budget);
        spent += seconds;
    }
    return batch;
}

static struct smipc_result sample(const struct smipc_test *test, struct smipc_trial *trial,
                                  size_t batch)
{
    const double budget = trial->options->seconds;
    struct smipc_result result = {
        .point = trial->point, .ranks = trial->ranks, .window = trial->window};
    double figures[MAX_SAMPLES];
    double spent = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    do {
        const struct batch_time time = time_batch(test, trial, batch);
        figures[result.samples++] = figure(trial, time.counted / (double)batch);
        result.iterations += batch;
        batch = next_batch(batch, time.spent, budget);
        spent += time.spent;
    } while (result.samples < MAX_SAMPLES &&
             spent < (result.samples < MIN_SAMPLES ? MAX_OVERRUN * budget : budget));

    qsort(figures, result.samples, sizeof(figures[0]), ascending);
    result.min = figures[0];
    result.q1 = quantile(figures, result.samples, 0.25);
    result.median = quantile(figures, result.samples, 0.5);
    result.q3 = quantile(figures, result.samples, 0.75);
    result.max = figures[result.samples - 1];
    return result;
}

/* A batch averages a slow iteration away, so as many iterations again are timed one by one. */
static void sample_tail(const struct smipc_test *test, struct smipc_trial *trial,
                        struct smipc_result *result)
{
    /* One iteration in so many is slower than the percentile. */
    static const size_t one_in[SMIPC_WORST] = {2, 100, 1000};
    const size_t count = result->iterations < MAX_SINGLES ? result->iterations : MAX_SINGLES;
    /* Written now, so that no page fault falls between two iterations. */
    double *singles =
        memset(smipc_resize(NULL, count, sizeof(*singles)), 0xff, count * sizeof(*singles));
    test->iterate(trial); /* brings the ranks into step again */
    for (size_t i = 0; i < count; i++) {
        trial->timed = 0;
        const double start = smipc_now();
        test->iterate(trial);
        singles[i] = test->self_timed ? trial->timed : smipc_now() - start;
    }
    qsort(singles, count, sizeof(*singles), ascending);
    double seconds[SMIPC_PERCENTILE_COUNT] = {[SMIPC_WORST] = singles[count - 1]};
    for (size_t i = 0; i < SMIPC_WORST; i++) {
        seconds[i] = count >= one_in[i] ? singles[count - 1 - count / one_in[i]] : 0;
    }
    free(singles);
    MPI_Allreduce(MPI_IN_PLACE, seconds, SMIPC_PERCENTILE_COUNT, MPI_DOUBLE, MPI_MAX,
                  MPI_COMM_WORLD);
    for (size_t i = 0; i < SMIPC_PERCENTILE_COUNT; i++) {
        result->tail[i] = seconds[i] > 0 ? figure(trial, seconds[i]) : 0;
    }
}

/* One contiguous message, which the test's open then adapts. */
static struct smipc_trial default_trial(const struct smipc_test *test,
                                        const struct smipc_options *options,
                                        const struct smipc_point *point)
{
    struct smipc_trial trial = {
        .options = options,
        .point = point,
        .test = test,
        .window = 1,
        .messages = 1,
        .slots = smipc_payload_slots(1, point->bytes),
        .count = (int)point->bytes,
        .datatype = MPI_BYTE,
        .derived_type = MPI_DATATYPE_NULL,
    };
    MPI_Comm_rank(MPI_COMM_WORLD, &trial.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &trial.ranks);
    trial.leads = trial.rank < (trial.ranks + 1) / 2;
    trial.partner = (trial.rank + trial.ranks / 2) % trial.ranks;
    trial.memory = point->memory[trial.leads ? 0 : 1];
    return trial;
}

static void close_trial(struct smipc_trial *trial)
{
    if (trial->mapping != NULL) {
        smipc_gpu->close_handle(trial->mapping);
    }
    MPI_Barrier(MPI_COMM_WORLD); /* CUDA wants a mapping closed before its memory is freed */
    smipc_buffer_free(&trial->send);
    smipc_buffer_free(&trial->receive);
    for (size_t i = 0; trial->buffers != NULL && i < trial->point->buffers; i++) {
        smipc_buffer_free(&trial->buffers[i]);
    }
    free(trial->buffers);
    if (trial->derived_type != MPI_DATATYPE_NULL) {
        MPI_Type_free(&trial->derived_type);
    }
    free(trial->slots.piece_offsets);
    free(trial->requests);
    free(trial->halos);
}

static struct smipc_result run(const struct smipc_test *test, const struct smipc_options *options,
                               const struct smipc_point *point)
{
    struct smipc_trial trial = default_trial(test, options, point);
    if (test->open != NULL) {
        test->open(&trial);
    }
    const size_t batch = warm_up(test, &trial);
    if (test->erase != NULL) {
        test->erase(&trial);
    }
    struct smipc_result result = sample(test, &trial, batch);
    if (options->tail && test == point->test) {
        sample_tail(test, &trial, &result);
    }
    int right = test->verify == NULL || test->verify(&trial);
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    result.verified = right != 0;
    if (test->close != NULL) {
        test->close(&trial);
    }
    close_trial(&trial);
    return result;
}

struct smipc_result smipc_measure(const struct smipc_options *options,
                                  const struct smipc_point *point)
{
    struct smipc_result result = run(point->test, options, point);
    if (point->test->baseline != NULL) {
        const struct smipc_result baseline = run(point->test->baseline, options, point);
        result.baseline = baseline.median;
        result.verified = result.verified && baseline.verified;
    }
    return result;
}
