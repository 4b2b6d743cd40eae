/* Finds buffers that cannot be used, and gets the error of a staged call to the other ranks. */
#include "config.h"

#include "mca/coll/coll.h"

#include "engine/collectives.h"
#include "mca/services.h"

#include <string.h>

static bool has_bad_block(const struct smipc_coll_buffer *buffer)
{
    for (int i = 0; SMIPC_COLL_HOST != buffer->memory && i < buffer->blocks; i++) {
        const struct smipc_mpi_buffer block = smipc_coll_block(buffer, i);
        smipc_buffer_t described;

        if (0 != smipc_mpi_buffer_size(block)) {
            smipc_services.describe(&described, block.address, block.count, block.type);
            if (SMIPC_BAD_BUFFER == described.status) {
                return true;
            }
        }
    }
    return false;
}

bool smipc_coll_has_bad_buffer(const struct smipc_coll_call *call)
{
    return has_bad_block(&call->send) || has_bad_block(&call->receive);
}

static void blank(const struct smipc_coll_buffer *buffer)
{
    if (NULL != buffer->staged) {
        memset(buffer->staged, 0, buffer->staged_size);
    }
}

void smipc_coll_announce_failure(const struct smipc_coll_call *call)
{
    /* Open MPI's bindings keep some of an intercommunicator's calls from the ranks that have no
     * part in them, so its ranks cannot name a call alike. And a persistent call may have been set
     * up to send from the very buffer that has gone bad since. */
    if (OMPI_COMM_IS_INTER(call->module->comm) ||
        (call->has_bad_buffer && smipc_coll_has_gpu_memory(call))) {
        smipc_staging_abandon_job();
    }
    blank(&call->send);
    blank(&call->receive);
    SMIPC_LOCKED(smipc_notices_send(&call->module->notices, &call->id));
}

int smipc_coll_add_peers_error(const struct smipc_coll_call *call, int error)
{
    return smipc_has_peer_failed(&call->module->notices, &call->id) && MPI_SUCCESS == error
               ? smipc_services.error_code(SMIPC_PEER_FAILED)
               : error;
}
