/* What MPI defines for one rank's part in a trial. */
#ifndef SMIPC_TEST_COLL_MODEL_H
#define SMIPC_TEST_COLL_MODEL_H

#include "coll/image.h"
#include "coll/trial.h"

typedef struct {
    call_t call; /* an address is MPI_IN_PLACE or still to be filled in */
    image_t send;
    image_t receive_before;
    image_t receive_after;
    size_t results; /* elements that a reduction leaves in the receive buffer */
    /* Bytes behind those that a reduction in place may leave as it likes. */
    size_t unspecified;
} model_t;

/* Each round has the same arguments and other data. */
model_t model_create(const trial_t *trial, int round);
void model_free(model_t *model);

#endif
