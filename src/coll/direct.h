/* Collectives that work directly on the device buffers of a communicator within one node.
 *
 * The ranks post their buffers on a board in the segment, and one rank for each GPU does the work
 * of all that share it. No rank knows beforehand what memory the others pass. One that cannot take
 * part declines, which costs it a single store, and then everybody takes the ordinary algorithm. */
#ifndef SMIPC_COLL_DIRECT_H
#define SMIPC_COLL_DIRECT_H

#include "engine/engine.h"
#include "device/kernel_args.h"

typedef struct smipc_team smipc_team_t;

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

/* The answer is the same on all ranks of an intracommunicator. */
bool smipc_team_is_possible(smipc_comm_t *comm);
/* One rank creates the board, and all join with what it got. */
uint64_t smipc_team_create_board(const smipc_comm_t *comm);
smipc_team_t *smipc_team_join(smipc_comm_t *comm, int rank, uint64_t board);
void smipc_team_leave(smipc_team_t *team);

/* For each collective, every rank calls one of these. `wait` must drive all of MPI's progress.
 * False if a rank has declined, in which case no buffer has been touched. */
void smipc_team_decline(smipc_team_t *team);
bool smipc_team_run(smipc_team_t *team, smipc_collective_t *collective, void (*wait)(void),
                    smipc_status_t *status);

/* Gives back the boards that outlived their teams. */
void smipc_teams_stop(void);

#endif
