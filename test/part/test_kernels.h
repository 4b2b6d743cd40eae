/* Kernels of a program that uses smipc_device.h. */
#ifndef SMIPC_TEST_PART_TEST_KERNELS_H
#define SMIPC_TEST_PART_TEST_KERNELS_H

#include "part/device/smipc_prequest.h"
#include "util/portable.h"

enum part_group {
    PART_THREAD,
    PART_WARP,
    PART_BLOCK,
    PART_GROUPS
};

/* What a kernel does in each round, in this order. */
enum {
    PART_STARTS = 1,
    PART_SENDS = 2,
    PART_STORES = 4, /* at the peer, where it gets an address */
    PART_WAITS = 8,
    PART_POLLS = 16, /* by MPIX_Parrived instead */
    PART_CHECKS = 32
};

/* In device memory. */
struct part_tally {
    unsigned round; /* that kernels have gone through; it decides the bytes */
    unsigned wrong_bytes;
    unsigned errors; /* that calls have returned */
    unsigned addresses;
};

struct part_arguments {
    MPIX_Prequest send;
    MPIX_Prequest receive;
    smipc_word_t tally;
    unsigned rounds;
    unsigned steps;
    unsigned group;
    int shift; /* added to the number of each partition that is sent */
};

/* Odd, so that it never looks blank. */
SMIPC_PORTABLE unsigned char part_byte(smipc_word_t position, unsigned round)
{
    return (unsigned char)(2 * (position + position / 127 + 5ULL * round) + 1);
}

#define PART_TEST_KERNELS(X) X(part_rounds, part_arguments) X(part_count_rounds, part_arguments)

#endif
