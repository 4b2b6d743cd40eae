/*
 * A trial is one collective call. Every rank works out on the host, with no communication, what
 * both of its buffers must hold afterwards, gaps and margins included, and compares every byte.
 */
#ifndef SMIPC_TEST_COLL_TRIAL_H
#define SMIPC_TEST_COLL_TRIAL_H

#include "coll/elements.h"

#if OMPI_MAJOR_VERSION >= 5
#define PERSISTENT_FORM(Name) MPI_##Name##_init
#else
#include <mpi-ext.h>
#define PERSISTENT_FORM(Name) MPIX_##Name##_init
#endif

/* CALL_IN_FORM(form, Bcast, bcast, &request, buffer, count, type, root, comm) */
#define CALL_IN_FORM(form, Name, name, request, ...)                                               \
    (BLOCKING == (form)      ? MPI_##Name(__VA_ARGS__)                                             \
     : NONBLOCKING == (form) ? MPI_I##name(__VA_ARGS__, request)                                   \
                             : PERSISTENT_FORM(Name)(__VA_ARGS__, MPI_INFO_NULL, request))

enum {
    MAX_PEERS = 8
};

typedef enum {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    COLLECTIVES,
    FIRST_REDUCTION = REDUCE
} collective_t;

typedef enum {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    FORMS
} form_t;

/* Only the memory kinds, the offset and, among triples, the types may differ between ranks. */
typedef struct {
    collective_t collective;
    form_t form;
    MPI_Comm comm;
    int root;      /* in MPI_COMM_WORLD */
    bool in_place; /* ignored where MPI has no such form */
    int count;     /* of a block; the v and w forms take between none and all of it */
    bool has_data; /* they take all of it from the last rank, so the call is not empty */
    MPI_Datatype send_type;
    MPI_Datatype receive_type; /* a multiple of the send type; the same in a reduction */
    MPI_Op op;
    test_memory_t send_memory;
    test_memory_t receive_memory;
    size_t offset; /* bytes past an aligned address */
    uint64_t seed;
    void *bad_send; /* unless NULL, these two are passed in place of the buffers */
    void *bad_receive;
} trial_t;

/* One buffer of a call. */
typedef struct {
    void *address;
    int counts[MAX_PEERS];
    int displacements[MAX_PEERS];
    MPI_Datatype types[MAX_PEERS];
} side_t;

/* The arguments of a call, in the shape of the most general collective. */
typedef struct {
    collective_t collective;
    form_t form;
    MPI_Comm comm;
    int root;
    MPI_Op op;
    side_t send;
    side_t receive;
} call_t;

/* Makes the call. Returns its request, which is not yet started if persistent, or a null one. */
MPI_Request call_make(const call_t *call);
/* The same for a call that may fail. */
int call_try(const call_t *call, MPI_Request *request);
/* These run it once, in any form. */
void request_complete(form_t form, MPI_Request request);
void call_complete(const call_t *call);
const char *collective_name(collective_t collective);

/* Buffers that are kept from trial to trial, and the state of the trial that is using them. */
typedef struct workspace workspace_t;

workspace_t *workspace_create(void);
void workspace_free(workspace_t *workspace);

/* A persistent collective is run a second time, on other data, by trial_finish(). */
void trial_start(workspace_t *workspace, const trial_t *trial);
void trial_finish(workspace_t *workspace);
void trial_run(workspace_t *workspace, const trial_t *trial);

/* trial_start() in two steps. The first fills the buffers, and creates a persistent request. */
void trial_prepare(workspace_t *workspace, const trial_t *trial);
int trial_launch(workspace_t *workspace);
int trial_wait(workspace_t *workspace);
/* Does the receive buffer hold the result of a trial of integers? Makes no progress in MPI. */
bool trial_has_result(const workspace_t *workspace);
/* Fails if anything around the receive buffer has been written. */
void trial_expect_margins(const workspace_t *workspace);
/* In place of trial_finish(), after trial_wait(), when the buffers may hold anything. */
void trial_abandon(workspace_t *workspace);

#endif
