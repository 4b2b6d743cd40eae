#include "config.h"

#include "rma/move.h"

#include "gpu/copy.h"
#include "shm/segment.h"
#include "util/settings.h"
#include "util/tuning.h"

static size_t pinned_bytes;

bool smipc_rma_end_init(smipc_rma_end_t *end, const smipc_buffer_t *buffer)
{
    if (buffer->on_device) {
        return smipc_gpu_map_own(buffer->memory.context, buffer, &end->mapping);
    }
    end->mapping.context = NULL;
    end->host = *buffer;
    return true;
}

void smipc_rma_end_close(smipc_rma_end_t *end)
{
    if (smipc_rma_is_on_device(end)) {
        smipc_gpu_unmap(&end->mapping);
        end->mapping.context = NULL;
    }
}

static void copied(smipc_gpu_copy_t *copy)
{
    ((smipc_rma_move_t *)copy->owner)->is_copying = false;
}

static void submit(smipc_rma_move_t *move, const smipc_mapping_t *from, size_t from_position,
                   const smipc_mapping_t *to, size_t to_position)
{
    move->is_copying = true;
    move->copy.done = copied;
    move->copy.owner = move;
    smipc_gpu_copy_between(&move->copy, from, from_position, to, to_position);
}

void smipc_rma_move_start(smipc_rma_move_t *move, smipc_rma_place_t from, smipc_rma_place_t to,
                          size_t length)
{
    const bool are_in_one_place = from.end->mapping.context == to.end->mapping.context;

    move->from = from;
    move->to = to;
    move->left = 0;
    move->chunk = NULL;
    move->is_copying = false;
    move->copy.status = SMIPC_OK;
    move->copy.length = length;
    if (are_in_one_place && smipc_rma_is_on_device(to.end)) {
        submit(move, &from.end->mapping, from.position, &to.end->mapping, to.position);
    } else if (are_in_one_place && to.end->host.layout == NULL) {
        smipc_buffer_read(&from.end->host, from.position, length,
                          (void *)(to.end->host.origin + to.position));
    } else if (are_in_one_place && from.end->host.layout == NULL) {
        smipc_buffer_write(&to.end->host, to.position, length,
                           (const void *)(from.end->host.origin + from.position));
    } else {
        move->left = length;
    }
}

/* Copies the piece into its pinned memory, or out of it. */
static void pass(smipc_rma_move_t *move, bool is_storing)
{
    const smipc_rma_place_t place = is_storing ? move->to : move->from;
    const smipc_mapping_t *mapping = &place.end->mapping;
    void *packed = smipc_segment_at(move->chunk->address);
    smipc_mapping_t pinned;

    move->is_storing = is_storing;
    if (!smipc_rma_is_on_device(place.end)) {
        if (is_storing) {
            smipc_buffer_write(&place.end->host, place.position, move->copy.length, packed);
        } else {
            smipc_buffer_read(&place.end->host, place.position, move->copy.length, packed);
        }
    } else if (!smipc_gpu_map_pinned(mapping->context, move->chunk->address, &pinned)) {
        move->copy.status = SMIPC_GPU_FAILED;
    } else if (is_storing) {
        submit(move, &pinned, 0, mapping, place.position);
    } else {
        submit(move, mapping, place.position, &pinned, 0);
    }
}

static bool begin_piece(smipc_rma_move_t *move)
{
    const size_t length = smipc_min(move->left, smipc_tuning.pack_step);

    if (pinned_bytes != 0 && pinned_bytes + length > smipc_settings.staging_size) {
        return false;
    }
    pinned_bytes += length;
    move->chunk = smipc_segment_get_chunk(length);
    move->copy.length = length;
    pass(move, false);
    return true;
}

static void end_piece(smipc_rma_move_t *move)
{
    const size_t length = move->copy.length;

    pinned_bytes -= length;
    smipc_pool_put(move->chunk);
    move->chunk = NULL;
    move->from.position += length;
    move->to.position += length;
    move->left = move->copy.status == SMIPC_OK ? move->left - length : 0;
}

bool smipc_rma_move_advance(smipc_rma_move_t *move)
{
    while (!move->is_copying) {
        if (move->chunk == NULL) {
            if (move->left == 0 || !begin_piece(move)) {
                return move->left == 0;
            }
        } else if (move->is_storing || move->copy.status != SMIPC_OK) {
            end_piece(move);
        } else {
            pass(move, true);
        }
    }
    return false;
}
