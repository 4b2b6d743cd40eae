#include "config.h"

#include "api/stream_connect.h"

#include "ompi/communicator/communicator.h"

/* What each rank tells each other in the second round. */
typedef struct verdict {
    bool reaches;
    bool has_failed;
} verdict_t;

/* Returns whether all ranks have succeeded. Errors on `inner` are fatal. */
static bool connect_ports(MPI_Comm inner, smipc_stream_t *stream, smipc_stream_comm_t **core)
{
    const size_t size = (size_t)ompi_comm_size(inner);
    const int rank = ompi_comm_rank(inner);
    smipc_stream_offer_t *offers = smipc_allocate_zeroed(size * sizeof(*offers));
    verdict_t *verdicts = smipc_allocate(size * sizeof(*verdicts));
    bool *reaches = smipc_allocate_zeroed(size * sizeof(*reaches));

    *core = NULL;
    if (stream != NULL) {
        *core = SMIPC_LOCKED(
            smipc_ports_offer(stream, (smipc_comm_t *)inner->c_pml_comm, rank, &offers[rank]));
    }
    PMPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, offers, sizeof(*offers), MPI_BYTE, inner);

    bool is_ready =
        stream == NULL || (*core != NULL && SMIPC_LOCKED(smipc_ports_map(*core, offers, reaches)));

    for (size_t i = 0; i < size; i++) {
        verdicts[i] = (verdict_t){reaches[i], !is_ready};
    }
    PMPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, verdicts, sizeof(*verdicts), MPI_BYTE, inner);
    for (size_t i = 0; i < size; i++) {
        reaches[i] = verdicts[i].reaches;
        is_ready &= !verdicts[i].has_failed;
    }
    if (is_ready && *core != NULL) {
        SMIPC_LOCKED(smipc_ports_settle(*core, reaches));
    } else if (*core != NULL) {
        smipc_stream_comm_close(*core);
        *core = NULL;
    }
    free(reaches);
    free(verdicts);
    free(offers);
    return is_ready;
}

int smipc_api_connect(const smipc_api_call_t *call, MPIX_Stream stream, MPI_Comm *inner,
                      smipc_stream_comm_t **core)
{
    /* Unlike a duplicate, a split copies none of the program's attributes. */
    int error = PMPI_Comm_split(call->comm, 0, 0, inner);

    if (error != MPI_SUCCESS) {
        return error;
    }
    smipc_require(PMPI_Comm_set_errhandler(*inner, MPI_ERRORS_ARE_FATAL) == MPI_SUCCESS,
                  "MPI_Comm_set_errhandler");
    if (!connect_ports(*inner, stream != MPIX_STREAM_NULL ? stream->core : NULL, core)) {
        error = smipc_api_refuse(call, MPI_ERR_OTHER,
                                 "a rank could not set up its GPU's part, and has said why");
    }
    if (*core == NULL) {
        smipc_require(PMPI_Comm_free(inner) == MPI_SUCCESS, "MPI_Comm_free");
    }
    return error;
}
