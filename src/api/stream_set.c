#include "config.h"

#include "api/stream_set.h"

#include "ompi/communicator/communicator.h"

static int open_channels(smipc_stream_set_t *set, MPI_Comm comm)
{
    const size_t ranks = (size_t)ompi_comm_size(comm);
    int most = 1;

    set->counts = smipc_allocate_zeroed(ranks * sizeof(*set->counts));

    int error = PMPI_Allgather(&set->count, 1, MPI_INT, set->counts, 1, MPI_INT, comm);

    for (size_t rank = 0; rank < ranks; rank++) {
        most = set->counts[rank] > most ? set->counts[rank] : most;
    }
    set->channels = smipc_allocate((size_t)(most - 1) * sizeof(MPI_Comm));
    while (error == MPI_SUCCESS && set->channel_count < most - 1) {
        /* Unlike a duplicate, a split copies no attributes. */
        error = PMPI_Comm_split(comm, 0, 0, &set->channels[set->channel_count]);
        set->channel_count += error == MPI_SUCCESS ? 1 : 0;
    }
    return error;
}

int smipc_stream_set_open(smipc_stream_set_t *set, MPI_Comm comm, int count,
                          const MPIX_Stream *streams, bool is_multiplexed)
{
    *set = (smipc_stream_set_t){.count = count,
                                .streams = smipc_allocate((size_t)count * sizeof(MPIX_Stream))};
    for (int i = 0; i < count; i++) {
        set->streams[i] = streams[i];
        smipc_api_stream_retain(streams[i]);
    }

    const int error = is_multiplexed ? open_channels(set, comm) : MPI_SUCCESS;

    if (error != MPI_SUCCESS) {
        smipc_stream_set_close(set);
    }
    return error;
}

void smipc_stream_set_close(smipc_stream_set_t *set)
{
    for (int i = 0; i < set->channel_count; i++) {
        smipc_require(PMPI_Comm_free(&set->channels[i]) == MPI_SUCCESS, "MPI_Comm_free");
    }
    for (int i = 0; i < set->count; i++) {
        smipc_api_stream_release(set->streams[i]);
    }
    free(set->channels);
    free(set->counts);
    free(set->streams);
    *set = (smipc_stream_set_t){0};
}
