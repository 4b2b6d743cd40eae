/* How a rank tells the others that its data in a staged collective is void.
 *
 * Open MPI's algorithms cannot carry an error, and a vote would slow every small call. So the rank
 * sends each other rank a notice, waits until all have answered, and only then takes part, with
 * zeros. Whoever gets any of that data has the notice by then, and looks for it when its call ends.
 * Without a failure, that look is one load. */
#ifndef SMIPC_COLL_NOTICES_H
#define SMIPC_COLL_NOTICES_H

#include "p2p/comm.h"

#include <stdatomic.h>

enum {
    SMIPC_CALL_FORMS = 3,   /* blocking, non-blocking and persistent */
    SMIPC_WAIVER_DEPTH = 32 /* the latest calls of a form whose waivers are known exactly */
};

/* Names a call alike on all ranks of an intracommunicator. */
typedef struct smipc_call_id {
    uint64_t form;
    uint64_t number; /* among the communicator's calls of that form, from 1 */
    uint64_t start;  /* of a persistent call; else 0 */
} smipc_call_id_t;

/* A communicator's. */
typedef struct smipc_notices {
    _Atomic size_t count;
    smipc_call_id_t *failed; /* the calls of which this rank has had a notice */
    smipc_comm_t *comm;
    uint32_t context;
    int rank;
    _Atomic size_t unanswered; /* of those that this rank has sent */
    _Atomic uint64_t waived[SMIPC_CALL_FORMS][SMIPC_WAIVER_DEPTH];
} smipc_notices_t;

void smipc_notices_start(void);
void smipc_notices_stop(void);

void smipc_notices_open(smipc_notices_t *notices, smipc_comm_t *comm, int rank);
void smipc_notices_close(smipc_notices_t *notices);

/* To every other rank. */
void smipc_notices_send(smipc_notices_t *notices, const smipc_call_id_t *call);
/* Has a notice come for the call? It is then forgotten. */
bool smipc_notices_take(smipc_notices_t *notices, const smipc_call_id_t *call);
/* After a waiver: ends the job if the call's notice has come already. */
void smipc_notices_check_waiver(const smipc_notices_t *notices, const smipc_call_id_t *call);

/* The rest need no lock. */

static inline bool smipc_notices_are_answered(const smipc_notices_t *notices)
{
    return atomic_load(&notices->unanswered) == 0;
}

static inline bool smipc_notices_have_come(const smipc_notices_t *notices)
{
    return atomic_load(&notices->count) != 0;
}

/* Says that this rank will not look for the call's notice. One that comes later ends the job. */
static inline void smipc_notices_waive(smipc_notices_t *notices, const smipc_call_id_t *call)
{
    atomic_store(&notices->waived[call->form][call->number % SMIPC_WAIVER_DEPTH], call->number);
}

#endif
