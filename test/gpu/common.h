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

/* Which 8-byte words of a buffer a message holds: all, every other one, or an irregular half. */
typedef enum {
    GPU_CONTIGUOUS,
    GPU_STRIDED,
    GPU_INDEXED,
    GPU_LAYOUTS
} gpu_layout_t;

bool gpu_is_fake(void);
/* Do the two ranks share a GPU without MPS? Collective. */
bool gpu_takes_turns(void);

/* Picks a repeat count. On a real GPU every round costs several context switches. */
unsigned gpu_rounds(unsigned fake, unsigned real);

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

/* The same with the sender outside MPI meanwhile, so the receiver has to map its memory. */
void gpu_pull(const test_buffer_t *buffer, size_t size, int sender);

/* gpu_pass from a new buffer, once in each direction. */
void gpu_round_trip(test_memory_t kind, size_t size);

/* gpu_pass back and forth until the buffer counts as much used. */
void gpu_warm_up(const test_buffer_t *buffer);

/* The same on all ranks that have called it equally often. */
uint64_t gpu_new_seed(void);

/* A transfer in steps: fill or clear the buffer, start the send or the receive, check
 * the result. */
uint64_t gpu_prepare(const test_buffer_t *buffer, int sender);
MPI_Request gpu_start(const test_buffer_t *buffer, gpu_layout_t layout, int sender);
void gpu_layout_expect(const test_buffer_t *buffer, gpu_layout_t layout, uint64_t seed);
MPI_Datatype gpu_layout_type(gpu_layout_t layout, size_t size);

/* All three steps. Returns MPI's result, and checks only a receive that succeeded. */
int gpu_transfer(const test_buffer_t *buffer, gpu_layout_t layout, int sender);

/* Combines rank 0's pattern with rank 1's zeros by MPI_Allreduce, so gpu_sum_prepare returns the
 * seed of the result. */
uint64_t gpu_sum_prepare(const test_buffer_t *buffer);
int gpu_sum(const test_buffer_t *buffer);

/* Ordering outside MPI and CUDA: rank 0 awaits rank 1's raises, and the others rank 0's. */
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
/* Makes no CUDA call, so any thread can. */
void gpu_spinner_release(const gpu_spinner_t *spinner);
/* A thread's body. */
void *gpu_spinner_release_later(void *spinner);
void gpu_spinner_stop(const gpu_spinner_t *spinner);

/* Runs a kernel that leaves the current context with CUDA_ERROR_ILLEGAL_ADDRESS for good. */
void gpu_fault(void);

#endif
