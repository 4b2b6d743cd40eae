/* Passes the segment's descriptor around a node through abstract Unix sockets. Unlike a name in
 * /dev/shm nothing outlives the job, and unlike /proc/PID/fd it crosses user and PID namespaces. */
#ifndef SMIPC_SHM_FD_PASSING_H
#define SMIPC_SHM_FD_PASSING_H

#include "util/base.h"

/* Known only to the job. Anybody can see the socket's name, so the secret vouches for a sender. */
typedef struct smipc_fd_address {
    uint64_t name[2];
    uint64_t secret[2];
} smipc_fd_address_t;

/* Opens this process's socket. If that fails, nobody can reach it and it can reach nobody. */
void smipc_fd_passing_open(smipc_fd_address_t *fd_address);
void smipc_fd_passing_close(void);

/* True between two processes of one network namespace, from either side. */
bool smipc_fd_passing_can_reach(const smipc_fd_address_t *fd_address);
void smipc_fd_send(const smipc_fd_address_t *fd_address, int descriptor);
int smipc_fd_receive(const smipc_fd_address_t *own);

#endif
