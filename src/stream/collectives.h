/* The stream-ordered collectives that move data. A bad buffer leaves the stream as it was. After
 * any other error the stream has failed. */
#ifndef SMIPC_STREAM_COLLECTIVES_H
#define SMIPC_STREAM_COLLECTIVES_H

#include "stream/blocks.h"

/* Sends and receives the blocks, straight between their buffers. */
smipc_status_t smipc_stream_move(smipc_blocks_t *blocks);
/* The list has at most one send for each other rank, which that rank's block then replaces. */
smipc_status_t smipc_stream_swap(smipc_blocks_t *blocks);

smipc_status_t smipc_stream_bcast(smipc_stream_comm_t *comm, smipc_buffer_t *buffer, int root,
                                  bool is_captured);
smipc_status_t smipc_stream_barrier(smipc_stream_comm_t *comm, bool is_captured);

#endif
