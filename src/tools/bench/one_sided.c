/* The one-sided tests. Between fences each rank accesses its partner's window. With a passive
 * target only the lower rank does, while its partner waits in MPI. */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/numbers.h"
#include "tools/bench/payload.h"

#include <stdlib.h>
#include <string.h>

enum {
    MANY_PUTS = 48,
    PAIR = 2
};

static MPI_Win window;
static size_t accumulates; /* since the window was reset */

static bool is_origin(const struct smipc_trial *trial)
{
    return trial->test->epoch == SMIPC_EPOCH_FENCE || trial->leads;
}

static bool is_target(const struct smipc_trial *trial)
{
    return trial->test->epoch == SMIPC_EPOCH_FENCE || !trial->leads;
}

static void open_window(const struct smipc_trial *trial, const struct smipc_buffer *buffer)
{
    MPI_Win_create(buffer->data, (MPI_Aint)(trial->slots.count * trial->slots.pitch), 1,
                   MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (trial->test->epoch == SMIPC_EPOCH_FENCE) {
        MPI_Win_fence(0, window);
    } else if (trial->test->epoch == SMIPC_EPOCH_FLUSH && is_origin(trial)) {
        MPI_Win_lock(MPI_LOCK_SHARED, trial->partner, 0, window);
    }
}

static void close_window(struct smipc_trial *trial)
{
    if (trial->test->epoch == SMIPC_EPOCH_FLUSH && is_origin(trial)) {
        MPI_Win_unlock(trial->partner, window);
    }
    MPI_Win_free(&window);
}

/* One iteration: the access, within what synchronizes it. */
static void run_epoch(const struct smipc_trial *trial,
                      void (*access)(const struct smipc_trial *trial))
{
    if (trial->test->epoch == SMIPC_EPOCH_FENCE) {
        access(trial);
        MPI_Win_fence(0, window);
    } else if (is_origin(trial) && trial->test->epoch == SMIPC_EPOCH_FLUSH) {
        access(trial);
        MPI_Win_flush(trial->partner, window);
    } else if (is_origin(trial)) {
        MPI_Win_lock(MPI_LOCK_SHARED, trial->partner, 0, window);
        access(trial);
        MPI_Win_unlock(trial->partner, window);
    }
}

/* These two go around a rank's own loads and stores in its window. */
static void begin_own_access(const struct smipc_trial *trial)
{
    if (trial->test->epoch != SMIPC_EPOCH_FENCE && is_target(trial)) {
        MPI_Win_lock(MPI_LOCK_SHARED, trial->rank, 0, window);
    }
}

static void end_own_access(const struct smipc_trial *trial)
{
    if (trial->test->epoch == SMIPC_EPOCH_FENCE) {
        MPI_Win_fence(0, window);
    } else if (is_target(trial)) {
        MPI_Win_unlock(trial->rank, window);
    }
}

static void open_put(struct smipc_trial *trial)
{
    trial->slots.count = trial->window;
    smipc_payload_open_send(trial, smipc_payload_sent);
    smipc_payload_open_receive(trial);
    open_window(trial, &trial->receive);
}

static void open_puts(struct smipc_trial *trial)
{
    trial->window = MANY_PUTS;
    open_put(trial);
}

static void put_slots(const struct smipc_trial *trial)
{
    for (size_t slot = 0; slot < trial->slots.count; slot++) {
        const size_t offset = slot * trial->slots.pitch;

        MPI_Put((const char *)trial->send.data + offset, trial->count, MPI_BYTE, trial->partner,
                (MPI_Aint)offset, trial->count, MPI_BYTE, window);
    }
}

static void put(struct smipc_trial *trial)
{
    run_epoch(trial, put_slots);
}

static void erase_puts(const struct smipc_trial *trial)
{
    begin_own_access(trial);
    smipc_payload_erase(trial);
    end_own_access(trial);
}

static void from_partner(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    smipc_payload_delivered(trial, trial->partner, slot, image);
}

static bool verify_puts(const struct smipc_trial *trial)
{
    begin_own_access(trial);
    const bool right = !is_target(trial) || smipc_payload_check(trial, from_partner);
    end_own_access(trial);
    return right;
}

static void open_get(struct smipc_trial *trial)
{
    smipc_payload_open_send(trial, smipc_payload_sent);
    smipc_payload_open_receive(trial);
    open_window(trial, &trial->send);
}

static void get_slot(const struct smipc_trial *trial)
{
    MPI_Get(trial->receive.data, trial->count, MPI_BYTE, trial->partner, 0, trial->count, MPI_BYTE,
            window);
}

static void get(struct smipc_trial *trial)
{
    run_epoch(trial, get_slot);
}

static bool verify_get(const struct smipc_trial *trial)
{
    return !is_origin(trial) || smipc_payload_check(trial, from_partner);
}

/* A slot of this rank's operands, after its partner's have been accumulated on them so many times.
 * The caller frees it. Only a sum can have more than one. */
static void *accumulated(const struct smipc_trial *trial, size_t times)
{
    const struct smipc_point *point = trial->point;
    void *slot = smipc_resize(NULL, trial->slots.pitch, 1);

    memset(slot, SMIPC_ERASED, trial->slots.pitch);
    for (size_t i = 0; i < (size_t)trial->count; i++) {
        int64_t value = smipc_numbers_operand(point, PAIR, trial->rank, i);

        if (times > 0) {
            value = smipc_numbers_combine(
                point->op, value,
                (int64_t)times * smipc_numbers_operand(point, PAIR, trial->partner, i));
        }
        smipc_numbers_store(point->type, slot, i, value);
    }
    return slot;
}

static void write_operands(const struct smipc_trial *trial, const struct smipc_buffer *buffer)
{
    void *operands = accumulated(trial, 0);

    smipc_buffer_write(buffer, 0, operands, trial->slots.pitch);
    free(operands);
}

static void reset_window(const struct smipc_trial *trial)
{
    begin_own_access(trial);
    write_operands(trial, &trial->receive);
    end_own_access(trial);
    accumulates = 0;
}

static void open_accumulate(struct smipc_trial *trial)
{
    smipc_numbers_open(trial);
    trial->send = smipc_buffer_allocate(trial->memory, trial->slots.pitch);
    trial->receive = smipc_buffer_allocate(trial->memory, trial->slots.pitch);
    write_operands(trial, &trial->send);
    write_operands(trial, &trial->receive);
    open_window(trial, &trial->receive);
}

static void accumulate_slot(const struct smipc_trial *trial)
{
    MPI_Accumulate(trial->send.data, trial->count, trial->datatype, trial->partner, 0, trial->count,
                   trial->datatype, trial->op, window);
}

static void accumulate(struct smipc_trial *trial)
{
    run_epoch(trial, accumulate_slot);
    accumulates++;
}

/* Where the timed accumulates have no exact result that depends on each, one more is checked. */
static bool verify_accumulates(const struct smipc_trial *trial)
{
    if (trial->point->op != SMIPC_OP_SUM ||
        !smipc_numbers_can_add(trial->point->type, accumulates + 1)) {
        reset_window(trial);
        MPI_Barrier(MPI_COMM_WORLD);
        run_epoch(trial, accumulate_slot);
        MPI_Barrier(MPI_COMM_WORLD);
        accumulates = 1;
    }

    void *expected = accumulated(trial, is_target(trial) ? accumulates : 0);

    begin_own_access(trial);
    const bool right = smipc_payload_holds(trial, &trial->receive, 0, expected, trial->slots.pitch);
    end_own_access(trial);
    free(expected);
    return right;
}

#define WINDOW_TEST .paired = true, .close = close_window
#define PUT_TEST                                                                                   \
    WINDOW_TEST, .element_size = 1, .iterate = put, .erase = erase_puts, .verify = verify_puts
#define GET_TEST                                                                                   \
    WINDOW_TEST, .default_sizes = "8-16M", .element_size = 1, .open = open_get, .iterate = get,    \
                 .erase = smipc_payload_erase, .verify = verify_get
#define ACCUMULATE_TEST                                                                            \
    WINDOW_TEST, .default_sizes = "8-16M", .default_type = "double", .open = open_accumulate,      \
                 .iterate = accumulate, .erase = reset_window, .verify = verify_accumulates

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

const struct smipc_test smipc_test_get = {
    GET_TEST,
    .name = "get",
    .summary = "the same with MPI_Get",
};

const struct smipc_test smipc_test_accumulate = {
    ACCUMULATE_TEST,
    .name = "accumulate",
    .summary = "the same with MPI_Accumulate",
};

const struct smipc_test smipc_test_put_flush = {
    PUT_TEST,
    .name = "put-flush",
    .summary = "MPI_Put to a passive target, then MPI_Win_flush",
    .default_sizes = "8-16M",
    .epoch = SMIPC_EPOCH_FLUSH,
    .open = open_put,
};

const struct smipc_test smipc_test_get_flush = {
    GET_TEST,
    .name = "get-flush",
    .summary = "the same with MPI_Get",
    .epoch = SMIPC_EPOCH_FLUSH,
};

const struct smipc_test smipc_test_accumulate_flush = {
    ACCUMULATE_TEST,
    .name = "accumulate-flush",
    .summary = "the same with MPI_Accumulate",
    .epoch = SMIPC_EPOCH_FLUSH,
};

const struct smipc_test smipc_test_put_lock = {
    PUT_TEST,
    .name = "put-lock",
    .summary = "MPI_Win_lock, MPI_Put and MPI_Win_unlock",
    .default_sizes = "8-16M",
    .epoch = SMIPC_EPOCH_LOCK,
    .open = open_put,
};

const struct smipc_test smipc_test_get_lock = {
    GET_TEST,
    .name = "get-lock",
    .summary = "the same with MPI_Get",
    .epoch = SMIPC_EPOCH_LOCK,
};
