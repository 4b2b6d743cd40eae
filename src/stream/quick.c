#include "config.h"

#include "stream/quick.h"

/* The widest word that the step's bytes are made of. Less than 4 if they are not rows. */
static uint64_t find_rows(const smipc_step_t *step, smipc_rows_t *rows)
{
    const smipc_view_t *view = &step->view;
    const smipc_level_t level = view->shape.level[0];

    *rows = (smipc_rows_t){.address = view->origin + view->position};
    if (!smipc_shape_is_contiguous(&view->shape)) {
        if (!smipc_shape_is_rows(&view->shape) || view->position != 0) {
            return 0;
        }
        rows->unit = (uint32_t)level.unit;
        rows->stride = (uint32_t)level.stride;
    }

    const uint64_t all =
        rows->address | rows->unit | rows->stride | step->length | SMIPC_REDUCE_WORD;

    return all & (0 - all);
}

bool smipc_quick_add(smipc_quick_steps_t *list, const smipc_step_t *step,
                     const smipc_stream_peer_t *peer)
{
    smipc_quick_step_t added = {.port = step->other,
                                .peer = peer->theirs,
                                .length = (uint32_t)step->length,
                                .tag = step->tag,
                                .fellows = 1,
                                .is_send = step->kind == SMIPC_STEP_SEND,
                                .is_last = true,
                                .is_near = !peer->mapping.on_other_gpu,
                                .wakes = peer->wakes};
    size_t place = 0;

    added.word = (uint8_t)find_rows(step, &added.rows);
    if (step->kind > SMIPC_STEP_RECEIVE || step->length > SMIPC_EAGER_SLOT_SIZE ||
        added.word < sizeof(uint32_t) || step->tag == SMIPC_STEP_ANY_TAG ||
        (!added.is_send && step->receive.ports != 0)) {
        return false;
    }
    for (size_t i = 0; i < list->head.count; i++) {
        smipc_quick_step_t *other = &list->step[i];

        place += other->is_send || !added.is_send ? 1 : 0;
        if (other->port == added.port && other->is_send == added.is_send) {
            added.ordinal += added.is_send || other->tag == added.tag ? 1 : 0;
            added.fellows = ++other->fellows;
            other->is_last = false;
        }
    }
    memmove(&list->step[place + 1], &list->step[place],
            (list->head.count++ - place) * sizeof(added));
    list->step[place] = added;
    return true;
}
