/* What kernels that run on the CPU share with the fake driver. One runs at a time. */
#ifndef SMIPC_FAKECUDA_KERNEL_H
#define SMIPC_FAKECUDA_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum fake_kernel_result {
    FAKE_KERNEL_DONE,
    FAKE_KERNEL_SPINNING,
    FAKE_KERNEL_FAULTED
};

/* A kernel has one parameter, and its grid and blocks have one dimension. */
struct fake_kernel {
    const char *name;
    size_t argument_size;
    /* What each thread runs, or NULL. */
    void (*run_thread)(const void *argument);
    /* In its place, for the whole launch. A spinning one is run again until it ends. */
    enum fake_kernel_result (*run)(const void *argument);
    /* It may run for ever. With `run_thread`, it then calls fake_kernel_pause. */
    bool spins;
};

/* A bit for each GPU's memory, and one for the host's. */
typedef unsigned fake_places_t;

struct fake_launch_state {
    const char *name;
    int gpu;
    unsigned blocks;
    unsigned threads;
    fake_places_t released_to_gpu; /* stores elsewhere, for which that scope is too narrow */
    fake_places_t never_released;  /* by the blocks that have ended */
};

/* The stores that the running block has not released, and those that its flags have announced. */
struct fake_ordering {
    fake_places_t by_thread;      /* the running one, since the last barrier */
    fake_places_t since_barrier;  /* by the others */
    fake_places_t before_barrier; /* which any thread's fence releases */
    fake_places_t announced_by_thread;
    fake_places_t announced; /* by the others, since the last barrier */
};

#pragma GCC visibility push(hidden)
extern struct fake_launch_state *fake_running;
extern struct fake_ordering fake_ordering;
extern unsigned fake_block_index;
extern unsigned fake_thread_index;

/* __syncthreads, in this line of its file. */
void fake_barrier(int line);
void fake_fence(bool is_for_system);
void fake_check_flag(fake_places_t place);
#pragma GCC visibility pop

/* Each list ends with a NULL name. */
extern const struct fake_kernel fake_test_kernels[];
extern const struct fake_kernel fake_product_kernels[];
extern const struct fake_kernel fake_exchange_kernels[];
extern const struct fake_kernel fake_part_kernels[];

/* Lets the other blocks, and the work of other streams, run. */
void fake_kernel_pause(void);
/* The same, and it does not count as a pause. */
void fake_kernel_nap(void);

/* Addresses that the running kernel is known to reach. */
struct fake_window {
    uint64_t begin;
    uint64_t end;
    uint64_t cpu_offset;
    uint64_t *bytes_loaded;
    uint64_t *bytes_stored;
    fake_places_t place; /* 0 for a module's variables, which hold no data */
};

#define FAKE_WINDOWS 4
extern struct fake_window fake_windows[FAKE_WINDOWS];

/* Opens a window for the access, or aborts. It is valid until the next call. */
const struct fake_window *fake_kernel_reach(uint64_t address, size_t size);

uint64_t fake_now_ns(void);

__attribute__((noreturn, format(printf, 1, 2))) void fake_abort(const char *format, ...);

#ifdef __cplusplus
}
#endif

#endif
