/* What the GPU tests share. Unless a test says otherwise it has two ranks, and rank 0 sends. */
#ifndef SMIPC_TEST_GPU_COMMON_H
#define SMIPC_TEST_GPU_COMMON_H

#include "fakecuda/fakecuda.h"
#include "support/job.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
/* On either side of the default eager limit. */
#define SMALL ((size_t)200)
#define LARGE (64 * KIB + 8)
/* More uses of one allocation than the default pml_smipc_ipc_min_uses. */
#define MANY_USES 6

/* clang-format off */
#define TEST(function) {#function, function}
/* clang-format on */

/* Calls a function of fakecuda.h. */
#define FAKE CU_TRY

bool gpu_is_fake(void);
void *gpu_pointer(CUdeviceptr address);
size_t gpu_free_memory(void);
bool gpu_primary_context_is_active(void);
CUcontext gpu_current_context(void);

/* A new context on device 0, pushed on this thread's stack. */
CUcontext gpu_create_context(void);

void gpu_barrier(void);

/* Gives the other rank the handle of an allocation, and returns the one that it gave. */
CUipcMemHandle gpu_swap_handles(CUdeviceptr own);

/* The sender fills its buffer with a pattern not used before, and the other rank checks it. */
void gpu_pass(const test_buffer_t *buffer, size_t size, int sender);

/* gpu_pass from a new buffer, once in each direction. */
void gpu_round_trip(test_memory_t kind, size_t size);

/* The same for enough messages that each rank has made copies and set up whatever they need. */
void gpu_warm_up(const test_buffer_t *buffer);

/* Starts a send of the whole buffer on the sender, and the receive on the other rank. */
MPI_Request gpu_start(const test_buffer_t *buffer, int sender, int tag);

/* Ordering outside MPI and CUDA: a raise lets one await of the other rank return. */
void gpu_signal_raise(void);
void gpu_signal_await(void);

/* A kernel of the program's own that runs, on a non-blocking stream, until it is stopped. */
typedef struct {
    CUfunction function;
    CUstream stream;
    volatile uint32_t *words;
} gpu_spinner_t;

gpu_spinner_t gpu_spinner_create(void);
void gpu_spinner_start(const gpu_spinner_t *spinner, bool fill_gpu);
void gpu_spinner_stop(const gpu_spinner_t *spinner);

/* Runs a kernel that leaves the current context with CUDA_ERROR_ILLEGAL_ADDRESS for good. */
void gpu_fault(void);

#endif
