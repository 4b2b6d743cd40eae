/* The program may free a datatype as soon as its call has returned, but the stream reads its layout
 * later. So a communicator holds on to the types that it has used. */
#ifndef SMIPC_API_STREAM_TYPES_H
#define SMIPC_API_STREAM_TYPES_H

#include "stream/stream.h"

struct ompi_datatype_t;

/* Starts as all zero. */
typedef struct smipc_held_types {
    struct smipc_captured_types *captured; /* for each graph, the latest first */
    uint64_t graphs_gone;
    smipc_map_t recent;
    smipc_map_t older; /* until the stream has come to `receipt` */
    uint32_t receipt;
} smipc_held_types_t;

/* After the wait that ends the type's use has been enqueued. */
void smipc_held_types_add(smipc_held_types_t *held, smipc_stream_t *stream,
                          struct ompi_datatype_t *type, bool is_captured);
void smipc_held_types_release(smipc_held_types_t *held);

#endif
