/* Passes descriptors around a node through abstract Unix sockets. Unlike a name in /dev/shm nothing
 * outlives the job, and unlike /proc/PID/fd it crosses user and PID namespaces.
 *
 * Such a socket has no permissions, so both ends of every exchange check the other's user. */
#ifndef SMIPC_SHM_FD_PASSING_H
#define SMIPC_SHM_FD_PASSING_H

#include "util/base.h"

#include <sys/types.h>

/* Known only to the job. Anybody can see the socket's name; the secret vouches for a
 * sender's job. */
typedef struct smipc_fd_address {
    uint64_t name[2];
    uint64_t secret[2];
} smipc_fd_address_t;

enum {
    SMIPC_FD_LIMIT = 253 /* Linux takes no more in one packet */
};

/* Descriptors, with some words for each and for all. */
typedef struct smipc_fd_bundle {
    struct {
        uint64_t sender;
        uint64_t subject;
        uint64_t count;
        uint64_t words[SMIPC_FD_LIMIT];
    } label;
    size_t count; /* less than the label's if the receiver has run out of descriptors */
    int descriptor[SMIPC_FD_LIMIT];
} smipc_fd_bundle_t;

/* Opens this process's socket. If that fails, nobody can reach it and it can reach nobody. */
void smipc_fd_passing_open(smipc_fd_address_t *fd_address);
void smipc_fd_passing_close(void);

/* True between two processes of one user and network namespace, from either side. `owner` becomes
 * the PID of the other, or 0 if that is unknown. */
bool smipc_fd_passing_can_reach(const smipc_fd_address_t *fd_address, pid_t *owner);
/* Sending and receiving wait, and end the job if they fail. */
void smipc_fd_send(const smipc_fd_address_t *fd_address, int descriptor);
int smipc_fd_receive(const smipc_fd_address_t *own);

/* Never waits. False, with errno set, if the receiver cannot take it now or is another user. */
bool smipc_fd_try_send(const smipc_fd_address_t *fd_address, const smipc_fd_bundle_t *bundle);
/* False if nothing has come. Waits only for a sender of this user that is amid the call above. */
bool smipc_fd_try_receive(const smipc_fd_address_t *own, smipc_fd_bundle_t *bundle);
void smipc_fd_bundle_close(smipc_fd_bundle_t *bundle);

#endif
