#include "config.h"

#include "device/copy_engines/table.h"

/* They are asked for their costs in this order. The kernel comes last: it can make any batch, and
 * what the others would take tells it how long to wait for the program's kernels. */
/* clang-format off */
#define COPY_ENGINES(X) \
    X(dma) \
    X(waiter) \
    X(kernel)
/* clang-format on */

#define DECLARE(name) extern const smipc_copy_engine_t smipc_copy_engine_##name;
COPY_ENGINES(DECLARE)

#define ROW(name) &smipc_copy_engine_##name,
const smipc_copy_engine_t *const smipc_copy_engines[] = {COPY_ENGINES(ROW) NULL};
