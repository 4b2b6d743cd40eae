/* The one-sided tests. Each rank accesses its partner's window, and then calls MPI_Win_fence. */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/payload.h"

#include <stdlib.h>

enum {
    MANY_PUTS = 48
};

static MPI_Win window;
static size_t accumulates; /* since the window was zeroed */

static void open_window(struct smipc_trial *trial)
{
    smipc_payload_open_receive(trial);
    MPI_Win_create(trial->receive.data, (MPI_Aint)(trial->slots.count * trial->slots.pitch), 1,
                   MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
}

static void close_window(struct smipc_trial *trial)
{
    (void)trial;
    MPI_Win_free(&window);
}

static void open_put(struct smipc_trial *trial)
{
    trial->slots.count = trial->window;
    smipc_payload_open_send(trial, smipc_payload_sent);
    open_window(trial);
}

static void open_puts(struct smipc_trial *trial)
{
    trial->window = MANY_PUTS;
    open_put(trial);
}

static void put(struct smipc_trial *trial)
{
    for (size_t slot = 0; slot < trial->slots.count; slot++) {
        const size_t offset = slot * trial->slots.pitch;

        MPI_Put((const char *)trial->send.data + offset, trial->count, MPI_BYTE, trial->partner,
                (MPI_Aint)offset, trial->count, MPI_BYTE, window);
    }
    MPI_Win_fence(0, window);
}

static void erase_puts(const struct smipc_trial *trial)
{
    smipc_payload_erase(trial);
    MPI_Win_fence(0, window);
}

static void from_partner(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    smipc_payload_delivered(trial, trial->partner, slot, image);
}

static bool verify_puts(const struct smipc_trial *trial)
{
    return smipc_payload_check(trial, from_partner);
}

/* A whole slot of a rank's addends, so many times over, for the caller to free. They are whole
 * numbers, whose sums are exact. */
static double *multiples(const struct smipc_trial *trial, int rank, size_t factor)
{
    const size_t count = trial->slots.pitch / sizeof(double);
    double *values = smipc_resize(NULL, count, sizeof(*values));

    for (size_t i = 0; i < count; i++) {
        values[i] = i < (size_t)trial->count
                        ? (double)(factor * (smipc_payload_word(rank, 0, i) % 127 + 1))
                        : 0;
    }
    return values;
}

static void erase_sums(const struct smipc_trial *trial)
{
    smipc_buffer_set(&trial->receive, 0);
    accumulates = 0;
    MPI_Win_fence(0, window);
}

static void open_accumulate(struct smipc_trial *trial)
{
    trial->count = (int)(trial->point->bytes / sizeof(double));
    trial->send = smipc_buffer_allocate(trial->memory, trial->slots.pitch);

    double *addends = multiples(trial, trial->rank, 1);

    smipc_buffer_write(&trial->send, 0, addends, trial->slots.pitch);
    free(addends);
    open_window(trial);
    erase_sums(trial);
}

static void accumulate(struct smipc_trial *trial)
{
    MPI_Accumulate(trial->send.data, trial->count, MPI_DOUBLE, trial->partner, 0, trial->count,
                   MPI_DOUBLE, MPI_SUM, window);
    MPI_Win_fence(0, window);
    accumulates++;
}

static bool verify_sums(const struct smipc_trial *trial)
{
    double *sums = multiples(trial, trial->partner, accumulates);
    const bool right = smipc_payload_holds(trial, &trial->receive, 0, sums, trial->slots.pitch);

    free(sums);
    return right;
}

#define PUT_TEST                                                                                   \
    .element_size = 1, .paired = true, .iterate = put, .erase = erase_puts, .verify = verify_puts, \
    .close = close_window

const struct smipc_test smipc_test_put = {
    PUT_TEST,
    .name = "put",
    .summary = "MPI_Put each way, then MPI_Win_fence",
    .default_sizes = "8-16M",
    .open = open_put,
};

const struct smipc_test smipc_test_puts = {
    PUT_TEST,
    .name = "puts",
    .summary = "the same with 48 puts before the fence",
    .default_sizes = "8-1M",
    .open = open_puts,
};

const struct smipc_test smipc_test_accumulate = {
    .name = "accumulate",
    .summary = "the same with MPI_Accumulate, a sum of doubles",
    .default_sizes = "8-16M",
    .element_size = sizeof(double),
    .paired = true,
    .open = open_accumulate,
    .iterate = accumulate,
    .erase = erase_sums,
    .verify = verify_sums,
    .close = close_window,
};
