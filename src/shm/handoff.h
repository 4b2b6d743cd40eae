/* Passes the segment's descriptor around a node through abstract Unix sockets. Unlike a name in
 * /dev/shm nothing outlives the job, and unlike /proc/PID/fd it crosses user and PID namespaces. */
#ifndef SMIPC_SHM_HANDOFF_H
#define SMIPC_SHM_HANDOFF_H

#include "core/base.h"

/* Known only to the job. Anybody can see the socket's name, so the secret vouches for a sender. */
typedef struct smipc_mailbox {
    uint64_t name[2];
    uint64_t secret[2];
} smipc_mailbox_t;

/* Opens this process's mailbox. If that fails, nobody can reach it and it can reach nobody. */
void smipc_handoff_open(smipc_mailbox_t *mailbox);
void smipc_handoff_close(void);

/* True between two processes of one network namespace, from either side. */
bool smipc_handoff_can_reach(const smipc_mailbox_t *mailbox);
void smipc_handoff_send(const smipc_mailbox_t *mailbox, int descriptor);
int smipc_handoff_receive(const smipc_mailbox_t *own);

#endif
