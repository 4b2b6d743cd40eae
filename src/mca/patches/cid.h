/* Open MPI gives a new communicator its context id, or CID, by a few non-blocking allreduces on the
 * parent. It starts them in the course of progress, so those of an MPI_Comm_idup come at a
 * different place among the parent's other calls on each rank, and would be matched with the wrong
 * ones. coll/smipc recognizes them, and gives each construction messages of its own. */
#ifndef SMIPC_MCA_PATCHES_CID_H
#define SMIPC_MCA_PATCHES_CID_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

/* How Open MPI's ompi_comm_cid_context_t begins. The operands of the allreduces come next. */
struct smipc_cid_context {
    opal_object_t super;
    ompi_communicator_t *newcomm;
    ompi_communicator_t **newcommp;
    ompi_communicator_t *comm;
    union {
        ompi_communicator_t *bridgecomm; /* unused if the parent is an intercommunicator */
        int result;                      /* which smipc then keeps here */
    };
    void (*allreduce)(void);
    int nextcid; /* 0 until a CID has been tried */
};

/* What a communicator's module keeps. */
struct smipc_cid_state {
    ompi_communicator_t *intercomm; /* whose local side the communicator is, or NULL */
};

/* These two bracket the life of a module. */
void smipc_cid_attach(ompi_communicator_t *comm, struct smipc_cid_state *state);
void smipc_cid_detach(const ompi_communicator_t *comm, const struct smipc_cid_state *state);
/* NULL unless the operand, which is in host memory, is of a construction on `comm`. */
struct smipc_cid_context *smipc_cid_context_of(const void *operand,
                                               const ompi_communicator_t *comm);

#endif
