/* The tags of smipc's own messages on a program's communicator. They lie at the far end of the
 * negative ones, which Open MPI reserves for collectives. */
#ifndef SMIPC_P2P_TAGS_H
#define SMIPC_P2P_TAGS_H

#include <stdint.h>

typedef enum smipc_tag_range {
    SMIPC_TAGS_OF_COLLECTIVES,
    SMIPC_TAGS_OF_PARTITIONS,
    SMIPC_TAGS_OF_CONSTRUCTIONS,
    SMIPC_TAGS_OF_GROUPS
} smipc_tag_range_t;

enum {
    SMIPC_TAGS_IN_RANGE = 1 << 24
};

/* The numbers wrap around within the range. */
static inline int32_t smipc_internal_tag(smipc_tag_range_t range, uint32_t number)
{
    return -INT32_MAX + (int32_t)(range * SMIPC_TAGS_IN_RANGE + number % SMIPC_TAGS_IN_RANGE);
}

#endif
