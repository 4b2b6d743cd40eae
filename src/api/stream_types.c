#include "config.h"

#include "ompi_config.h"

#include "api/stream_types.h"

#include "ompi/datatype/ompi_datatype.h"

enum {
    TYPES_PER_RECEIPT = 32
};

typedef struct smipc_captured_types {
    struct smipc_captured_types *next;
    smipc_graph_t *graph; /* NULL if it is not known, so that they stay */
    smipc_map_t types;
} captured_t;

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

static void release_captured(smipc_held_types_t *held, bool releases_all)
{
    for (captured_t **place = &held->captured; *place != NULL;) {
        captured_t *each = *place;

        if (releases_all || (each->graph != NULL && each->graph->is_gone)) {
            *place = each->next;
            smipc_map_clear(&each->types, release);
            smipc_graph_release(each->graph);
            free(each);
        } else {
            place = &each->next;
        }
    }
}

static smipc_map_t *types_of_capture(smipc_held_types_t *held, smipc_stream_t *stream)
{
    smipc_graph_t *graph = smipc_watch_failure(stream->watch) == SMIPC_FAILURE_NONE
                               ? smipc_user_stream_graph(&stream->gpu)
                               : NULL;

    if (held->captured != NULL && held->captured->graph == graph) {
        smipc_graph_release(graph);
    } else {
        captured_t *added = smipc_allocate(sizeof(*added));

        *added = (captured_t){.next = held->captured, .graph = graph};
        held->captured = added;
    }
    return &held->captured->types;
}

void smipc_held_types_add(smipc_held_types_t *held, smipc_stream_t *stream, ompi_datatype_t *type,
                          bool is_captured)
{
    if (held->graphs_gone != smipc_graphs_gone) {
        held->graphs_gone = smipc_graphs_gone;
        release_captured(held, false);
    }
    if (ompi_datatype_is_predefined(type)) {
        return;
    }

    void **place = smipc_map_insert(is_captured ? types_of_capture(held, stream) : &held->recent,
                                    (uintptr_t)type);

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
    release_captured(held, true);
    smipc_map_clear(&held->recent, release);
    smipc_map_clear(&held->older, release);
}
