#include "config.h"

#include "ompi_config.h"

#include "api/stream_types.h"

#include "ompi/datatype/ompi_datatype.h"

enum {
    TYPES_PER_RECEIPT = 32
};

static void release(void *held)
{
    ompi_datatype_t *type = held;

    OBJ_RELEASE(type);
}

static void age(smipc_held_types_t *held, smipc_stream_t *stream)
{
    if (smipc_stream_has_receipt(stream, held->receipt)) {
        smipc_map_clear(&held->older, release);
        if (smipc_stream_ask_receipt(stream, &held->receipt)) {
            held->older = held->recent;
            held->recent = (smipc_map_t){0};
        }
    }
}

void smipc_held_types_add(smipc_held_types_t *held, smipc_stream_t *stream, ompi_datatype_t *type,
                          bool is_captured)
{
    if (ompi_datatype_is_predefined(type)) {
        return;
    }

    void **place = smipc_map_insert(is_captured ? &held->captured : &held->recent, (uintptr_t)type);

    if (*place == NULL) {
        OBJ_RETAIN(type);
        *place = type;
        if (!is_captured && kh_size(&held->recent) >= TYPES_PER_RECEIPT) {
            age(held, stream);
        }
    }
}

void smipc_held_types_release(smipc_held_types_t *held)
{
    smipc_map_clear(&held->captured, release);
    smipc_map_clear(&held->recent, release);
    smipc_map_clear(&held->older, release);
}
