/* The stream calls' kernels, and their launches. Each launch returns false after reporting an
 * error. */
#ifndef SMIPC_STREAM_LAUNCH_H
#define SMIPC_STREAM_LAUNCH_H

#include "gpu/stream.h"
#include "stream/kernels/exchange_args.h"

extern const smipc_gpu_image_t smipc_exchange_image;

/* How large a launch of the exchange kernel is. */
typedef struct smipc_grid {
    unsigned blocks;
    unsigned threads;
} smipc_grid_t;

bool smipc_launch_exchange(const smipc_user_stream_t *stream, const smipc_steps_t *steps,
                           smipc_grid_t grid);
bool smipc_launch_team(const smipc_user_stream_t *stream, const smipc_team_steps_t *steps,
                       smipc_grid_t grid);
bool smipc_launch_reduction(const smipc_user_stream_t *stream,
                            const smipc_stream_reduction_t *reduction);

#endif
