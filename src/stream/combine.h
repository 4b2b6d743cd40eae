/* The stream-ordered reductions. */
#ifndef SMIPC_STREAM_COMBINE_H
#define SMIPC_STREAM_COMBINE_H

#include "stream/blocks.h"

/* Combines all ranks' `send` in the order of the ranks. Each rank gets the bytes `shares[rank]` of
 * the result, at the start of its `receive`, which may be where its `send` starts. All ranks pass
 * the same shares, of whole elements.
 *
 * A bad buffer leaves the stream as it was. After any other error the stream has failed. */
smipc_status_t smipc_stream_combine(smipc_stream_comm_t *comm, smipc_buffer_t *send,
                                    smipc_buffer_t *receive, smipc_arithmetic_t arithmetic,
                                    const smipc_range_t *shares, bool is_captured);

#endif
