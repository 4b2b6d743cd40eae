#include "config.h"

#include "support/comms.h"

#include "support/job.h"

#include <stdlib.h>

MPI_Comm test_new_intracommunicator(void)
{
    MPI_Comm comm = MPI_COMM_NULL;

    MPI_Comm_split(MPI_COMM_WORLD, 0, test_rank, &comm);
    return comm;
}

MPI_Comm test_new_intercommunicator(void)
{
    MPI_Comm side = MPI_COMM_NULL;
    MPI_Comm comm = MPI_COMM_NULL;

    MPI_Comm_split(MPI_COMM_WORLD, test_rank % 2, test_rank, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, 1 - test_rank % 2, 0, &comm);
    MPI_Comm_free(&side);
    return comm;
}

MPI_Comm test_new_group_communicator(MPI_Comm parent, int stride, int tag)
{
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    int rank = 0;
    int size = 0;

    MPI_Comm_rank(parent, &rank);
    MPI_Comm_size(parent, &size);
    MPI_Comm_group(parent, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{0, size - 1, stride}}, &group);
    if (rank % stride == 0) {
        MPI_Comm_create_group(parent, group, tag, &comm);
    }
    MPI_Group_free(&group);
    MPI_Group_free(&all);
    return comm;
}

void test_comm_use_and_free(MPI_Comm *comm)
{
    int is_inter = 0;
    int rank = 0;
    int peers = 0;

    test_note_handover(); /* another thread's progress may have set the communicator up */
    MPI_Comm_test_inter(*comm, &is_inter);
    MPI_Comm_rank(*comm, &rank);
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(*comm, &peers);

    int *ranks = test_calloc((size_t)peers, sizeof(*ranks));

    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, *comm);
    for (int peer = 0; peer < peers; peer++) {
        CHECK_EQ(ranks[peer], peer);
    }
    free(ranks);
    MPI_Comm_free(comm);
}

unsigned long long test_messages_sent(void)
{
    return test_counter("eager_messages") + test_counter("ucx_messages");
}
