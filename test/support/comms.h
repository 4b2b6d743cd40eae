/* Communicators for the tests of their constructors. */
#ifndef SMIPC_TEST_COMMS_H
#define SMIPC_TEST_COMMS_H

#include <mpi.h>

/* Of all ranks, in their order. */
MPI_Comm test_new_intracommunicator(void);
/* Between the even ranks and the odd ones. */
MPI_Comm test_new_intercommunicator(void);
/* Sends messages to all, which arrive only if all ranks mean the same communicator. */
void test_comm_use_and_free(MPI_Comm *comm);
/* Counts small ones on either lane, such as those by which ranks agree on a context id. */
unsigned long long test_messages_sent(void);

#endif
