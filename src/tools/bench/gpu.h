/* All that the benchmark asks of a GPU. Each operation waits for its work, unless it is said to
 * start it, and any failure ends the job. */
#ifndef SMIPC_BENCH_GPU_H
#define SMIPC_BENCH_GPU_H

#include "tools/bench/fused_kernel.h"
#include "tools/bench/memory.h"
#include "tools/bench/stencil_kernel.h"

#include <stdbool.h>
#include <stdint.h>

struct smipc_ipc_handle {
    char bytes[64];
};

enum smipc_load {
    SMIPC_LOAD_LIGHT,   /* eight long blocks, which leave most of the GPU idle */
    SMIPC_LOAD_FULL,    /* many waves of short blocks, each wave as large as the GPU holds */
    SMIPC_LOAD_DEFAULT, /* the light one, on the default stream */
    SMIPC_LOAD_COUNT
};

enum smipc_cg_phase {
    SMIPC_CG_CURVATURE,
    SMIPC_CG_RESIDUAL,
    SMIPC_CG_ADVANCE
};

struct smipc_gpu {
    /* Makes a device current and returns its name. With wrap, the index counts round the GPUs. */
    const char *(*select)(int index, bool wrap);
    int (*count)(void); /* of the GPUs that this rank sees */
    void *(*allocate)(enum smipc_memory memory, size_t size);
    void (*release)(const struct smipc_buffer *buffer);
    void (*set)(void *target, unsigned char value, size_t size);
    void (*upload)(void *target, const void *source, size_t size);
    void (*download)(void *target, const void *source, size_t size);
    void (*copy)(void *target, const void *source, size_t size);
    struct smipc_ipc_handle (*export_handle)(const void *allocation);
    void *(*open_handle)(const struct smipc_ipc_handle *handle);
    void (*close_handle)(void *mapping);
    void (*touch)(void *target, size_t words);
    /* `nudge`, the two sweeps and `solve` start a kernel. `nudge` touches one word. */
    void (*nudge)(void *target);
    void (*relax_cube)(void *target, const void *source, uint32_t edge);
    void (*relax)(void *target, const void *source, uint32_t edge);
    void (*solve)(enum smipc_cg_phase phase, const struct smipc_cg_arguments *arguments);
    /* The first start loads all of these kernels, so it must not be captured. */
    void (*start_fused)(enum smipc_fused_kernel kernel, unsigned blocks, unsigned threads,
                        const void *arguments);
    /* Starts a kernel in which each thread computes for so many rounds. */
    void (*occupy)(enum smipc_load load, uint32_t rounds);
    void (*await_load)(enum smipc_load load);
    void (*synchronize)(void);
    bool (*is_idle)(void); /* whether `synchronize` would return at once */
    /* The CUDA stream on which all of this runs. */
    void *(*share_stream)(void);
    /* A relaxed capture lets a library allocate memory meanwhile. */
    void (*begin_capture)(bool relaxed);
    void *(*end_capture)(void);        /* returns the graph */
    void (*launch_graph)(void *graph); /* starts it */
    void (*destroy_graph)(void *graph);
};

/* NULL in a build without CUDA. */
extern const struct smipc_gpu *const smipc_gpu;

#endif
