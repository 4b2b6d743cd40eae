/* The common case of cuda_ipc: the receive is posted, the sender's allocation is mapped, and the
 * receiver is the one to copy. Such a pull needs no transfer, and those that follow each other from
 * one allocation share its mapping. */
#ifndef SMIPC_P2P_PROTOCOLS_CUDA_IPC_PULL_H
#define SMIPC_P2P_PROTOCOLS_CUDA_IPC_PULL_H

#include "p2p/protocol.h"

smipc_take_at_once_t smipc_cuda_ipc_pull;
/* At MPI_Finalize, when the GPU's queues are gone. */
void smipc_cuda_ipc_drop_pulls(void);

#endif
