/* One of the program's CUDA streams, and what can be put on it. The engine's lock is needed only
 * where it says so: a full stream blocks its caller, and may be waiting for the progress thread.
 * Whatever returns false or 0 has reported an error. */
#ifndef SMIPC_GPU_STREAM_H
#define SMIPC_GPU_STREAM_H

#include "gpu/buffer.h"
#include "gpu/graph.h"

/* A module of the caller's: a fatbin, and the names of its kernels. */
typedef struct smipc_gpu_image {
    const void *fatbin;
    const char *const *names;
    size_t count;
} smipc_gpu_image_t;

typedef struct smipc_user_stream {
    void *handle;
    smipc_gpu_context_t *context;
    const struct smipc_loaded_image *module;
    unsigned multiprocessors;
    unsigned full_grid; /* blocks that keep the GPU busy */
    uint64_t capture;   /* the last whose graph was asked for */
    smipc_graph_t *graph;
} smipc_user_stream_t;

/* The one node that a capture's next would follow. All zero if there is none. */
typedef struct smipc_capture_mark {
    uint64_t capture;
    void *node;
} smipc_capture_mark_t;

/* These need the lock. The first loads the kernels, which waits for the context's own. */
bool smipc_user_stream_open(void *handle, const smipc_gpu_image_t *image,
                            smipc_user_stream_t *stream);
void smipc_user_streams_stop(void);
/* Binds a device buffer to the stream's context, without waiting. False if it is another's. */
bool smipc_user_stream_adopt(const smipc_user_stream_t *stream, smipc_buffer_t *buffer);

/* Device memory, or pinned memory whose address is the same for the CPU. */
uint64_t smipc_user_stream_allocate(const smipc_user_stream_t *stream, size_t size, bool on_host);
/* Needs the lock. The memory goes once that would not block. */
void smipc_user_stream_free(const smipc_user_stream_t *stream, uint64_t memory, bool on_host);

bool smipc_user_stream_is_capturing(const smipc_user_stream_t *stream, bool *is_capturing);
/* These three are for a stream that is being captured. The first returns a reference. */
smipc_graph_t *smipc_user_stream_graph(smipc_user_stream_t *stream);
smipc_capture_mark_t smipc_user_stream_mark(const smipc_user_stream_t *stream);
/* The next node follows the mark, and what was captured since becomes a side branch. */
bool smipc_user_stream_go_back(const smipc_user_stream_t *stream, smipc_capture_mark_t mark);
/* `kernel` is an index into the image's names, and has one parameter. */
bool smipc_user_stream_launch(const smipc_user_stream_t *stream, size_t kernel, unsigned blocks,
                              unsigned threads, const void *argument);
/* The stream waits until the lower half of the word has the value. */
bool smipc_user_stream_await(const smipc_user_stream_t *stream, uint64_t word, uint32_t value);
/* Sets the lower half of the word. */
bool smipc_user_stream_write(const smipc_user_stream_t *stream, uint64_t word, uint32_t value);
/* Zeroes a word of device memory at once, whatever the stream is doing, unless the context is gone.
 * It reports no error. */
bool smipc_user_stream_clear_now(const smipc_user_stream_t *stream, uint64_t word);
/* Waits for the whole context: a graph may be running on any stream, and this one may be gone. */
void smipc_user_stream_drain(const smipc_user_stream_t *stream);

#endif
