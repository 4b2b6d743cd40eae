/* Starts and awaits partitioned requests in one of the program's streams. */
#ifndef SMIPC_PART_ENQUEUE_H
#define SMIPC_PART_ENQUEUE_H

#include "part/device/smipc_prequest.h"
#include "stream/stream.h"

/* Finds the kernels for the stream. The first call in a context loads them, which waits for its
 * other kernels. False after an error has been reported. */
bool smipc_parts_open_stream(const smipc_stream_t *stream, smipc_user_stream_t *gpu);
void smipc_parts_forget_streams(void);

/* Without the lock. The stream fails if this does. */
bool smipc_parts_enqueue(const smipc_stream_t *stream, const smipc_user_stream_t *gpu,
                         const MPIX_Prequest *requests, size_t count, bool is_start);

#endif
