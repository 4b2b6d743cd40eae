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

/* A kernel has one parameter. A spinning one is run again until it ends. */
struct fake_kernel {
    const char *name;
    size_t argument_size;
    enum fake_kernel_result (*run)(const void *argument, const unsigned grid[3]);
    bool spins;
    /* In place of `run`, for one that may call fake_kernel_pause. Its grid has one dimension. */
    void (*run_block)(const void *argument, unsigned block, unsigned blocks);
};

/* Each list ends with a NULL name. */
extern const struct fake_kernel fake_test_kernels[];
extern const struct fake_kernel fake_product_kernels[];
extern const struct fake_kernel fake_exchange_kernels[];

/* Lets the other blocks, and the work of other streams, run. */
void fake_kernel_pause(void);

/* Addresses that the running kernel is known to reach. */
struct fake_window {
    uint64_t begin;
    uint64_t end;
    uint64_t cpu_offset;
    uint64_t *bytes_loaded;
    uint64_t *bytes_stored;
};

#define FAKE_WINDOWS 4
extern struct fake_window fake_windows[FAKE_WINDOWS];

/* Opens a window for the access and returns its CPU address, or aborts. */
void *fake_kernel_reach(uint64_t address, size_t size, bool is_load);

uint64_t fake_now_ns(void);

__attribute__((noreturn, format(printf, 1, 2))) void fake_abort(const char *format, ...);

#ifdef __cplusplus
}
#endif

#endif
