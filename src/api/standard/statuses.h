/* The statuses of one enqueued call. Those of the standard ABI have another size and other values,
 * so the call writes into stand-ins. A receive's status is written long after the call has
 * returned, and goes straight to the program's. */
#ifndef SMIPC_API_STANDARD_STATUSES_H
#define SMIPC_API_STANDARD_STATUSES_H

#include "api/standard/arguments.h"

typedef struct smipc_statuses {
    MPI_Status_ABI_INTERNAL *standard;
    MPI_Status *stand_ins; /* NULL if the program ignores its statuses */
    int count;
    struct smipc_statuses *outer; /* of a call whose error handler has made this one */
} smipc_statuses_t;

/* Returns what to give the call in place of the program's `standard`. */
MPI_Status *smipc_statuses_open(smipc_statuses_t *statuses, void *standard, int count);
/* Hands over those that the call has written. */
void smipc_statuses_close(smipc_statuses_t *statuses);

#endif
