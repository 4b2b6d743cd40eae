/* Communicators for the tests of their constructors. */
#ifndef SMIPC_TEST_COMMS_H
#define SMIPC_TEST_COMMS_H

#include <mpi.h>

/* Of all ranks, in their order. */
MPI_Comm test_new_intracommunicator(void);
/* Between the even ranks and the odd ones. */
MPI_Comm test_new_intercommunicator(void);
/* By MPI_Comm_create_group, of every stride-th rank. The others make no call, and get
 * MPI_COMM_NULL. */
MPI_Comm test_new_group_communicator(MPI_Comm parent, int stride, int tag);
/* Sends messages to all, which arrive only if all ranks mean the same communicator. */
void test_comm_use_and_free(MPI_Comm *comm);
/* Counts small ones on either lane, such as those by which ranks agree on a context id. */
unsigned long long test_messages_sent(void);

#endif
