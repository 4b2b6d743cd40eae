/*
 * Large gathers, scatters, allgathers and alltoalls within a node, as one message for each block.
 * Open MPI's own algorithms for them copy blocks with the CPU, which would force GPU data through
 * the host. No rank knows the others' kinds of memory, so host buffers come this way too.
 */
#include "config.h"

#include "mca/coll/coll.h"

#include <stdlib.h>

static size_t average_block_size(const struct smipc_coll_call *call)
{
    const struct smipc_coll_buffer *buffer =
        0 != call->receive.blocks ? &call->receive : &call->send;
    return NULL == buffer->counts.values ? smipc_mpi_buffer_size(smipc_coll_block(buffer, 0))
                                         : smipc_coll_size(buffer) / (size_t)buffer->blocks;
}

bool smipc_coll_has_exchange_form(const struct smipc_coll_call *call)
{
    return SMIPC_COLL_GATHER == call->kind || SMIPC_COLL_SCATTER == call->kind ||
           SMIPC_COLL_ALLGATHER == call->kind || SMIPC_COLL_ALLGATHERV == call->kind ||
           (SMIPC_COLL_ALLTOALL == call->kind && !call->in_place);
}

bool smipc_coll_is_exchange(const struct smipc_coll_call *call)
{
    return smipc_coll_has_exchange_form(call) && call->module->within_node &&
           average_block_size(call) >= smipc_coll_large_size;
}

static struct smipc_mpi_buffer incoming(const struct smipc_coll_call *call, int peer)
{
    const bool expected = SMIPC_COLL_SCATTER != call->kind || peer == call->root;
    return expected && 0 != call->receive.blocks ? smipc_coll_block_of(&call->receive, peer)
                                                 : (struct smipc_mpi_buffer){0};
}

static struct smipc_mpi_buffer outgoing(const struct smipc_coll_call *call, int rank, int peer)
{
    if (SMIPC_COLL_GATHER == call->kind && peer != call->root) {
        return (struct smipc_mpi_buffer){0};
    }
    if (0 != call->send.blocks) {
        return smipc_coll_block_of(&call->send, peer);
    }
    return call->in_place ? smipc_coll_block(&call->receive, rank) : (struct smipc_mpi_buffer){0};
}

int smipc_coll_exchange(const struct smipc_coll_call *call)
{
    ompi_communicator_t *comm = call->module->comm;
    const int size = ompi_comm_size(comm);
    const int rank = ompi_comm_rank(comm);
    const int tag = MCA_COLL_BASE_TAG_ALLTOALL;
    MPI_Request *requests = malloc(2 * (size_t)size * sizeof(MPI_Request));
    if (NULL == requests) {
        return MPI_ERR_NO_MEM;
    }

    /* This rank's own block comes last, so that the peers can start on theirs. */
    const int steps = call->in_place ? size - 1 : size;
    int posted = 0;
    int error = MPI_SUCCESS;
    for (int step = 1; step <= steps && MPI_SUCCESS == error; step++) {
        const int peer = (rank + step) % size;
        const struct smipc_mpi_buffer block = outgoing(call, rank, peer);
        if (0 != smipc_mpi_buffer_size(block)) {
            error = MCA_PML_CALL(isend(block.address, block.count, block.type, peer, tag,
                                       MCA_PML_BASE_SEND_STANDARD, comm, &requests[posted]));
            posted += MPI_SUCCESS == error;
        }
        const int source = (rank + size - step) % size;
        const struct smipc_mpi_buffer space = incoming(call, source);
        if (MPI_SUCCESS == error && 0 != smipc_mpi_buffer_size(space)) {
            error = MCA_PML_CALL(irecv(space.address, space.count, space.type, source, tag, comm,
                                       &requests[posted]));
            posted += MPI_SUCCESS == error;
        }
    }

    /* After a failure the peers may never answer. */
    for (int i = 0; i < posted; i++) {
        if (MPI_SUCCESS == error) {
            error = smipc_wait(&requests[i], MPI_STATUS_IGNORE);
        } else {
            ompi_request_cancel(requests[i]);
            ompi_request_free(&requests[i]);
        }
    }
    free(requests);
    return error;
}
