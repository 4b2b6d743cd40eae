/* One rank's part in a collective call. */
#ifndef SMIPC_COLL_COLLECTIVE_H
#define SMIPC_COLL_COLLECTIVE_H

#include "device/buffer.h"
#include "device/kernel_args.h"

/* Packed bytes of a buffer. */
typedef struct smipc_piece {
    uint64_t position;
    uint64_t length;
} smipc_piece_t;

/* What a rank sends to one peer, and what it receives from that peer. */
typedef struct smipc_exchange {
    smipc_piece_t send;
    smipc_piece_t receive;
} smipc_exchange_t;

typedef struct smipc_collective {
    smipc_buffer_t send; /* either may be empty */
    smipc_buffer_t receive;
    bool is_reduction;
    /* A reduction combines the whole send buffers, and fills the receive buffer from here on. */
    uint64_t result_position;
    smipc_arithmetic_t arithmetic;
    smipc_exchange_t with[SMIPC_TEAM_LIMIT]; /* any other collective */
} smipc_collective_t;

/* Lets other work go on while a collective waits. The engine's lock is not held meanwhile. */
typedef void (*smipc_wait_fn_t)(void);

#endif
