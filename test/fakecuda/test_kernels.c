/* What the PTX kernels of test/gpu do. The parameter of each is an address. */
#include "config.h"

#include "fakecuda/kernel.h"

#include <stdatomic.h>

/* Raises the second word at the address, then spins until the first is raised. */
static enum fake_kernel_result spin(const void *argument)
{
    const uint64_t address = *(const uint64_t *)argument;
    _Atomic uint32_t *const words =
        (void *)(uintptr_t)(address + fake_kernel_reach(address, 2 * sizeof(uint32_t))->cpu_offset);
    atomic_store(&words[1], 1);
    return atomic_load(&words[0]) != 0 ? FAKE_KERNEL_DONE : FAKE_KERNEL_SPINNING;
}

static enum fake_kernel_result fault(const void *argument)
{
    (void)argument;
    return FAKE_KERNEL_FAULTED;
}

const struct fake_kernel fake_test_kernels[] = {
    {"smipc_test_spin", sizeof(uint64_t), NULL, spin, true},
    {"smipc_test_fault", sizeof(uint64_t), NULL, fault, false},
    {NULL, 0, NULL, NULL, false},
};
