#include "config.h"

#include "unit/loopback.h"

#include "util/settings.h"
#include "unit/unit.h"

#include <string.h>

enum {
    STRIDE = 40,
    SELF = 7
};

static smipc_layout_t *strided;

static void complete(smipc_request_t *request)
{
    CHECK_MSG(!atomic_exchange(&((operation_t *)request)->is_complete, true), "completed twice");
}

static smipc_name_t name_of_rank(void *communicator, int rank)
{
    (void)communicator;
    (void)rank;
    return SELF;
}

void loopback_start(bool is_threaded)
{
    const smipc_runtime_t runtime = {
        .self = SELF, .is_threaded = is_threaded, .name_of_rank = name_of_rank};
    const smipc_mpi_callbacks_t callbacks = {complete, loopback_progress};
    smipc_layout_builder_t builder = {0};
    smipc_peer_info_t info;

    smipc_settings = (smipc_settings_t){.lanes = SMIPC_ALLOW_SHM,
                                        .eager_limit = LOOPBACK_EAGER_LIMIT,
                                        .unexpected_limit = LOOPBACK_UNEXPECTED_LIMIT,
                                        .staging_size = SMIPC_MIB};
    smipc_start(&runtime, &callbacks, &info);
    CHECK_EQ(smipc_join_node(&info, 1), 0);
    smipc_layout_add_blocks(&builder, 0, LOOPBACK_BLOCK, 1, 0);
    strided = smipc_layout_finish(&builder, STRIDE, 0, LOOPBACK_BLOCK);
}

void loopback_stop(void)
{
    smipc_disconnect();
    smipc_free_layout(strided);
    smipc_stop();
}

smipc_comm_t *loopback_open(uint32_t context)
{
    static char communicator;

    return smipc_comm_open(context, &communicator, 1);
}

void loopback_progress(void)
{
    if (smipc_progress() == 0) {
        sched_yield();
    }
}

static size_t span(const operation_t *operation, size_t length)
{
    return operation->is_strided ? length / LOOPBACK_BLOCK * STRIDE : length;
}

/* Memory for `capacity` packed bytes, of which the first `length` are the seed's pattern. */
static uint8_t *draw(const operation_t *operation, size_t capacity, size_t length, uint64_t seed)
{
    uint8_t *memory = test_calloc(span(operation, capacity), 1);
    const size_t step = operation->is_strided ? LOOPBACK_BLOCK : length;

    for (size_t at = 0; at < length; at += step) {
        test_pattern_fill(memory + span(operation, at), smipc_min(step, length - at), seed, at);
    }
    return memory;
}

static void prepare(operation_t *operation, size_t capacity, bool is_strided, size_t length,
                    uint64_t seed)
{
    *operation = (operation_t){.is_strided = is_strided && capacity % LOOPBACK_BLOCK == 0};
    operation->memory = draw(operation, capacity, length, seed);
    if (operation->is_strided) {
        smipc_buffer_init_shaped(&operation->request.buffer, (uintptr_t)operation->memory, strided,
                                 capacity / LOOPBACK_BLOCK);
    } else {
        smipc_buffer_init(&operation->request.buffer, (uintptr_t)operation->memory, capacity);
    }
}

void operation_prepare_send(operation_t *operation, size_t length, bool is_strided, uint64_t seed)
{
    prepare(operation, length, is_strided, length, seed);
}

void operation_prepare_receive(operation_t *operation, size_t length, bool is_strided,
                               int32_t source, int32_t tag)
{
    prepare(operation, length, is_strided, 0, 0);
    operation->request.match.source = source;
    operation->request.match.tag = tag;
}

void operation_wait(const operation_t *operation)
{
    while (!atomic_load(&operation->is_complete)) {
        loopback_progress();
    }
}

void operation_finish_send(operation_t *operation)
{
    operation_wait(operation);
    CHECK_EQ(operation->request.status, SMIPC_OK);
    free(operation->memory);
}

void operation_finish_receive(operation_t *operation, size_t length, uint64_t seed)
{
    operation_wait(operation);

    const size_t capacity = operation->request.buffer.length;
    uint8_t *expected = draw(operation, capacity, smipc_min(length, capacity), seed);

    CHECK_EQ(operation->request.status, length > capacity ? SMIPC_TRUNCATED : SMIPC_OK);
    CHECK_EQ(operation->request.received, smipc_min(length, capacity));
    test_bytes_expect(operation->memory, expected, span(operation, capacity));
    free(expected);
    free(operation->memory);
}
