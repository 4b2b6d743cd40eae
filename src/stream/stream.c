#include "config.h"

#include "stream/stream.h"

#include "gpu/copy.h"
#include "shm/segment.h"

enum {
    STAGING_MIN = 4 * SMIPC_KIB
};

smipc_stream_callbacks_t smipc_stream_callbacks;

static bool set_up(smipc_stream_t *stream)
{
    const size_t zeros = offsetof(smipc_step_table_t, order);
    void *empty = smipc_allocate_zeroed(zeros);

    stream->watch_offset = smipc_watch_create();
    stream->watch = smipc_segment_at(stream->watch_offset);
    stream->calls_chunk = smipc_segment_get_chunk(sizeof(smipc_calls_t));
    memset(smipc_segment_at(stream->calls_chunk->address), 0, sizeof(smipc_calls_t));
    stream->head = (smipc_exchange_head_t){
        .table = smipc_user_stream_allocate(&stream->gpu, sizeof(smipc_step_table_t), false),
        .watch = smipc_gpu_reach(stream->gpu.context, stream->watch_offset),
        .calls = smipc_gpu_reach(stream->gpu.context, stream->calls_chunk->address),
        .loans = smipc_gpu_reach(stream->gpu.context, smipc_loan_words()),
    };

    const bool is_set_up = stream->head.table != 0 && stream->head.watch != 0 &&
                           stream->head.calls != 0 && stream->head.loans != 0 &&
                           smipc_gpu_upload(stream->gpu.context, stream->head.table, empty, zeros);

    free(empty);
    if (is_set_up) {
        stream->loan_copies.stream = &stream->gpu;
        stream->loan_copies.watch = stream->watch;
        stream->loan_copies.address = stream->head.table + offsetof(smipc_step_table_t, loan);
        smipc_loans_add_copies(&stream->loan_copies);
    }
    return is_set_up;
}

smipc_stream_t *smipc_stream_open(void *handle)
{
    smipc_stream_t *stream = smipc_allocate_zeroed(sizeof(*stream));

    stream->references = 1;
    ucs_list_head_init(&stream->comms);
    ucs_list_head_init(&stream->requests);
    ucs_list_head_init(&stream->calling_link);
    ucs_list_head_init(&stream->proxy_ops);
    ucs_list_head_init(&stream->pending_link);
    ucs_list_head_init(&stream->loan_copies.link);
    smipc_lists_init(&stream->lists);
    if (!smipc_user_stream_open(handle, &smipc_exchange_image, &stream->gpu) || !set_up(stream)) {
        smipc_stream_release(stream);
        return NULL;
    }
    return stream;
}

void smipc_stream_release(smipc_stream_t *stream)
{
    if (--stream->references != 0) {
        return;
    }
    smipc_loans_remove_copies(&stream->loan_copies);
    while (stream->stagings != NULL) {
        smipc_stream_staging_t *staging = stream->stagings;

        stream->stagings = staging->next;
        smipc_user_stream_free(&stream->gpu, staging->address, true);
        free(staging);
    }
    smipc_user_stream_free(&stream->gpu, stream->head.table, false);
    smipc_pool_put(stream->calls_chunk);
    smipc_lists_clear(&stream->lists);
    smipc_list_remove(&stream->pending_link);
    smipc_graph_release(stream->gpu.graph);
    free(stream->steps);
    free(stream);
}

smipc_stream_staging_t *smipc_stream_take_staging(smipc_stream_t *stream, size_t size)
{
    size_t rounded = STAGING_MIN;

    while (rounded < size) {
        rounded *= 2;
    }
    for (smipc_stream_staging_t *each = stream->stagings; each != NULL; each = each->next) {
        if (!each->is_taken && each->size == rounded) {
            each->is_taken = true;
            return each;
        }
    }
    smipc_stream_callbacks.unlock();

    const uint64_t address = smipc_user_stream_allocate(&stream->gpu, rounded, true);

    smipc_stream_callbacks.lock();
    if (address == 0) {
        return NULL;
    }

    smipc_stream_staging_t *staging = smipc_allocate(sizeof(*staging));

    *staging = (smipc_stream_staging_t){stream->stagings, address, rounded, true};
    stream->stagings = staging;
    return staging;
}

bool smipc_stream_ask_receipt(smipc_stream_t *stream, uint32_t *receipt)
{
    *receipt = ++stream->last_receipt;
    return smipc_user_stream_write(
        &stream->gpu, stream->head.watch + offsetof(smipc_stream_watch_t, receipt), *receipt);
}

bool smipc_stream_has_receipt(const smipc_stream_t *stream, uint32_t receipt)
{
    return (int32_t)((uint32_t)__atomic_load_n(&stream->watch->receipt, __ATOMIC_ACQUIRE) -
                     receipt) >= 0;
}
