/* One of the program's CUDA streams, and what can be put on it. The engine's lock is needed only
 * where it says so: a full stream blocks its caller, and may be waiting for the progress thread.
 * Whatever returns false or 0 has reported an error. */
#ifndef SMIPC_DEVICE_USER_STREAM_H
#define SMIPC_DEVICE_USER_STREAM_H

#include "device/buffer.h"
#include "device/exchange_args.h"

typedef struct smipc_user_stream {
    void *handle;
    smipc_gpu_context_t *context;
    const struct smipc_exchange_module *module;
    unsigned multiprocessors;
} smipc_user_stream_t;

/* These need the lock. The first loads the kernels, which waits for the context's own. */
bool smipc_user_stream_open(void *handle, smipc_user_stream_t *stream);
void smipc_user_streams_stop(void);
/* Binds a device buffer to the stream's context, without waiting. False if it is another's. */
bool smipc_user_stream_adopt(const smipc_user_stream_t *stream, smipc_buffer_t *buffer);
/* Copies to the device at once, not in the stream's order. */
bool smipc_user_stream_upload(const smipc_user_stream_t *stream, uint64_t to, const void *from,
                              size_t size);
/* The device address of a segment offset. */
uint64_t smipc_user_stream_reach(const smipc_user_stream_t *stream, uint64_t offset);

/* Device memory, or pinned memory whose address is the same for the CPU. */
uint64_t smipc_user_stream_allocate(const smipc_user_stream_t *stream, size_t size, bool on_host);
/* Needs the lock. The memory goes once that would not block. */
void smipc_user_stream_free(const smipc_user_stream_t *stream, uint64_t memory, bool on_host);

bool smipc_user_stream_is_capturing(const smipc_user_stream_t *stream, bool *is_capturing);
bool smipc_user_stream_exchange(const smipc_user_stream_t *stream, const smipc_many_steps_t *list,
                                unsigned blocks);
bool smipc_user_stream_exchange_quickly(const smipc_user_stream_t *stream,
                                        const smipc_quick_steps_t *list);
bool smipc_user_stream_fold(const smipc_user_stream_t *stream, const smipc_fold_t *fold);
/* These two are for the lower half of a word. The stream waits until it has the value. */
bool smipc_user_stream_await(const smipc_user_stream_t *stream, uint64_t word, uint32_t value);
bool smipc_user_stream_write(const smipc_user_stream_t *stream, uint64_t word, uint32_t value);
/* Waits for the whole context: a graph may be running on any stream, and this one may be gone. */
void smipc_user_stream_drain(const smipc_user_stream_t *stream);

#endif
