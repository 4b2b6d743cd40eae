#include "config.h"

#include "gpu/cuda/exec/copy_engines/table.h"

/* They are asked for their costs in this order. What those before the kernel would take tells it
 * how long to wait for the program's kernels. The last takes what no other can. */
/* clang-format off */
#define COPY_ENGINES(X) \
    X(dma) \
    X(cpu) \
    X(gdrcopy) \
    X(waiter) \
    X(kernel) \
    X(piecewise)
/* clang-format on */

#define DECLARE(name) extern const smipc_copy_engine_t smipc_copy_engine_##name;
COPY_ENGINES(DECLARE)

#define ROW(name) &smipc_copy_engine_##name,
const smipc_copy_engine_t *const smipc_copy_engines[] = {COPY_ENGINES(ROW) NULL};
