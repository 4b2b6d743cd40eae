#include "config.h"

#include "coll/algorithms/table.h"

/* For each pattern, within a node and across nodes, the last row serves every problem. */
/* clang-format off */
#define ALGORITHMS(X) \
    X(one_shot) \
    X(push_reduction) \
    X(two_shot) \
    X(forward) \
    X(bypass) \
    X(push) \
    X(pull) \
    X(recursive_doubling) \
    X(ring_reduction) \
    X(tree_broadcast) \
    X(ring_allgather)
/* clang-format on */

#define DECLARE(name) extern const smipc_algorithm_t smipc_algorithm_##name;
ALGORITHMS(DECLARE)

#define ROW(name) &smipc_algorithm_##name,
const smipc_algorithm_t *const smipc_algorithms[] = {ALGORITHMS(ROW) NULL};
