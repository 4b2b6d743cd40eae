/* The arguments of the kernels that start and await partitioned requests in a stream. */
#ifndef SMIPC_PART_KERNELS_ROUND_ARGS_H
#define SMIPC_PART_KERNELS_ROUND_ARGS_H

#include "part/device/smipc_prequest.h"

enum {
    SMIPC_ROUND_REQUESTS = 32, /* in one launch */
    SMIPC_ROUND_THREADS = 128
};

typedef struct smipc_round_args {
    smipc_word_t failure;        /* the stream's word for that, which also holds the stream */
    smipc_word_t peer_failure;   /* its value if a request has failed */
    smipc_word_t ending_failure; /* or if the process is ending */
    unsigned count;
    MPIX_Prequest request[SMIPC_ROUND_REQUESTS];
} smipc_round_args_t;

/* X(name, its argument's type) */
#define SMIPC_ROUND_KERNELS(X)                                                                     \
    X(smipc_round_start_all, smipc_round_args_t) X(smipc_round_await_all, smipc_round_args_t)

#endif
