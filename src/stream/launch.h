/* The stream calls' kernels, and their launches. Each launch returns false after reporting an
 * error. */
#ifndef SMIPC_STREAM_LAUNCH_H
#define SMIPC_STREAM_LAUNCH_H

#include "gpu/stream.h"
#include "stream/kernels/exchange_args.h"

extern const smipc_gpu_image_t smipc_exchange_image;

bool smipc_launch_exchange(const smipc_user_stream_t *stream, const smipc_steps_t *steps,
                           unsigned blocks);
bool smipc_launch_quick_exchange(const smipc_user_stream_t *stream,
                                 const smipc_quick_steps_t *list);
bool smipc_launch_reduction(const smipc_user_stream_t *stream,
                            const smipc_stream_reduction_t *reduction);

#endif
