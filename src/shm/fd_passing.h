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
    SMIPC_FD_NOTE_SIZE = 64
};

/* A descriptor, and what it is for. */
typedef struct smipc_fd_parcel {
    struct {
        uint64_t sender;
        uint64_t subject;
        uint8_t note[SMIPC_FD_NOTE_SIZE];
    } label;
    int descriptor; /* -1 if the receiver has run out of descriptors */
} smipc_fd_parcel_t;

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
bool smipc_fd_try_send(const smipc_fd_address_t *fd_address, const smipc_fd_parcel_t *parcel);
/* Given that errno: may a later try succeed? */
bool smipc_fd_error_passes(int error);
/* False if nothing has come. Waits only for a sender of this user that is amid the call above. */
bool smipc_fd_try_receive(const smipc_fd_address_t *own, smipc_fd_parcel_t *parcel);
/* Does nothing to -1, and leaves -1. */
void smipc_fd_close(int *descriptor);

/* Is this process at its limit of open files, or within one of it? */
bool smipc_fd_is_scarce(void);

#endif
