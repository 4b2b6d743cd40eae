/* What this process holds, from /proc. */
#ifndef SMIPC_TEST_USAGE_H
#define SMIPC_TEST_USAGE_H

#include <stddef.h>

typedef struct {
    size_t descriptors;
    size_t mappings;
    size_t heap_bytes;    /* in use from malloc */
    size_t segment_bytes; /* of smipc's shared memory, mapped here */
} test_usage_t;

test_usage_t test_usage(void);

#endif
