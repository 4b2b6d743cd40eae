/*
 * A probe tries something in processes of its own: a crash or a hang then fails only its checks,
 * and the reporter never initializes CUDA, which does not survive a fork. Its owner and visitor are
 * siblings, as ranks are, joined by a socket that each sees close when the other ends.
 */
#ifndef SMIPC_INFO_PROBE_H
#define SMIPC_INFO_PROBE_H

#include "tools/info/findings.h"

typedef void smipc_role_fn(struct smipc_findings *findings, int channel);

struct smipc_probe {
    smipc_role_fn *owner;
    smipc_role_fn *visitor; /* NULL if one process will do */
    enum smipc_check_id first_check;
    enum smipc_check_id last_check;
};

extern const struct smipc_probe smipc_probe_open_mpi;
extern const struct smipc_probe smipc_probe_shared_memory;
extern const struct smipc_probe smipc_probe_single_copy;
extern const struct smipc_probe smipc_probe_ucx;
extern const struct smipc_probe smipc_probe_gpu;

/* Leaves none of the probe's checks pending. */
void smipc_probe_run(const struct smipc_probe *probe, struct smipc_findings *findings);

/* Sends the visitor a message, then waits until it has ended. */
void smipc_probe_offer(int channel, const void *message, size_t size);

/* False if the owner ended without an offer. */
bool smipc_probe_accept(int channel, void *message, size_t size);

/* Maps memory as the node's segment is made, or fails the check and returns NULL. */
void *smipc_probe_map_segment(struct smipc_findings *findings, enum smipc_check_id id, size_t size);

#endif
