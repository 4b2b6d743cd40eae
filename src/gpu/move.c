#include "config.h"

#include "gpu/move.h"

#include "gpu/gpu.h"
#include "shm/segment.h"
#include "util/settings.h"
#include "util/tuning.h"

static size_t pinned_bytes;

static void copy_on_cpu(smipc_place_t place, void *packed, size_t length, bool is_unpacking)
{
    const smipc_view_t *view = &place.mapping->view;
    const smipc_node_t *nodes = (const smipc_node_t *)view->nodes;

    if (is_unpacking) {
        smipc_shape_unpack(&view->shape, nodes, view->origin, place.position, length, packed);
    } else {
        smipc_shape_pack(&view->shape, nodes, view->origin, place.position, length, packed);
    }
}

static bool copy_half(smipc_gpu_copy_t *copy, smipc_place_t place, uint64_t offset,
                      smipc_direction_t direction)
{
    smipc_mapping_t pinned;

    if (place.mapping->context == NULL) {
        copy_on_cpu(place, smipc_segment_at(offset), copy->length, direction == SMIPC_FROM_SEGMENT);
        copy->status = SMIPC_OK;
        return true;
    }
    smipc_gpu_map_pinned(place.mapping->context, offset, &pinned);
    if (direction == SMIPC_TO_SEGMENT) {
        smipc_gpu_copy_between(copy, place.mapping, place.position, &pinned, 0);
    } else {
        smipc_gpu_copy_between(copy, &pinned, 0, place.mapping, place.position);
    }
    return false;
}

bool smipc_move_half(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                     uint64_t offset, smipc_direction_t direction)
{
    smipc_mapping_t mapping;

    if (buffer->on_device) {
        smipc_map_buffer(buffer, &mapping);
        return copy_half(copy, (smipc_place_t){&mapping, position}, offset, direction);
    }
    if (direction == SMIPC_TO_SEGMENT) {
        smipc_buffer_read(buffer, position, copy->length, smipc_segment_at(offset));
    } else {
        smipc_buffer_write(buffer, position, copy->length, smipc_segment_at(offset));
    }
    copy->status = SMIPC_OK;
    return true;
}

static void copied(smipc_gpu_copy_t *copy)
{
    ucs_container_of(copy, smipc_move_t, copy)->is_copying = false;
}

void smipc_move_start(smipc_move_t *move, smipc_place_t from, smipc_place_t to, size_t length)
{
    const smipc_view_t *source = &from.mapping->view;
    const smipc_view_t *target = &to.mapping->view;
    const bool are_in_one_place = from.mapping->context == to.mapping->context;

    move->from = from;
    move->to = to;
    move->left = 0;
    move->chunk = NULL;
    move->is_copying = are_in_one_place && to.mapping->context != NULL;
    move->is_urgent = false;
    move->copy.status = SMIPC_OK;
    move->copy.length = length;
    move->copy.done = copied;
    if (move->is_copying) {
        smipc_gpu_copy_between(&move->copy, from.mapping, from.position, to.mapping, to.position);
    } else if (are_in_one_place && smipc_shape_is_contiguous(&target->shape)) {
        copy_on_cpu(from, (void *)(target->origin + to.position), length, false);
    } else if (are_in_one_place && smipc_shape_is_contiguous(&source->shape)) {
        copy_on_cpu(to, (void *)(source->origin + from.position), length, true);
    } else {
        move->left = length;
    }
}

static void copy_piece(smipc_move_t *move, smipc_direction_t direction)
{
    move->direction = direction;
    move->is_copying =
        !copy_half(&move->copy, direction == SMIPC_TO_SEGMENT ? move->from : move->to,
                   move->chunk->address, direction);
}

static bool begin_piece(smipc_move_t *move)
{
    const size_t length = smipc_min(move->left, smipc_tuning.pack_step);

    if (!move->is_urgent && pinned_bytes != 0 &&
        pinned_bytes + length > smipc_settings.staging_size) {
        return false;
    }
    pinned_bytes += length;
    move->chunk = smipc_segment_get_chunk(length);
    move->copy.length = length;
    copy_piece(move, SMIPC_TO_SEGMENT);
    return true;
}

static void end_piece(smipc_move_t *move)
{
    const size_t length = move->copy.length;

    pinned_bytes -= length;
    smipc_pool_put(move->chunk);
    move->chunk = NULL;
    move->from.position += length;
    move->to.position += length;
    move->left = move->copy.status == SMIPC_OK ? move->left - length : 0;
}

bool smipc_move_advance(smipc_move_t *move)
{
    while (!move->is_copying) {
        if (move->chunk == NULL) {
            if (move->left == 0 || !begin_piece(move)) {
                return move->left == 0;
            }
        } else if (move->direction == SMIPC_FROM_SEGMENT || move->copy.status != SMIPC_OK) {
            end_piece(move);
        } else {
            copy_piece(move, SMIPC_FROM_SEGMENT);
        }
    }
    return false;
}

smipc_status_t smipc_buffer_read_all(const smipc_buffer_t *buffer, void *packed)
{
    const smipc_mapping_t to = {.view.origin = (uintptr_t)packed};
    smipc_mapping_t from;
    smipc_move_t move;

    if (!buffer->on_device) {
        smipc_buffer_read(buffer, 0, buffer->length, packed);
        return SMIPC_OK;
    }
    smipc_map_buffer(buffer, &from);
    smipc_move_start(&move, (smipc_place_t){&from, 0}, (smipc_place_t){&to, 0}, buffer->length);
    move.is_urgent = true; /* no other move advances meanwhile */
    while (!smipc_move_advance(&move)) {
        smipc_gpu_progress(smipc_now());
    }
    return move.copy.status;
}
