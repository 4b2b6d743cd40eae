/*
 * coll/smipc lies on top of a communicator's other collective modules. Each call is described once,
 * as a struct smipc_coll_call, whatever its form. One with GPU buffers is rewritten into one that
 * the module beneath can run, plus the local copies to make around it.
 *
 * Ranks may pass different kinds of memory to one call, so a rewrite never changes the messages
 * that a rank exchanges: it keeps every count and the size of every datatype.
 */
#ifndef SMIPC_MCA_COLL_COLL_H
#define SMIPC_MCA_COLL_COLL_H

#include "mca/coll/staging.h"
#include "mca/compat_coll.h"

/* The collectives that have a blocking, a non-blocking and a persistent form, each with the name of
 * its signature. */
#define SMIPC_COLLECTIVES(X)                                                                       \
    X(BCAST, bcast, BROADCAST)                                                                     \
    X(GATHER, gather, ROOTED)                                                                      \
    X(GATHERV, gatherv, GATHER_VECTOR)                                                             \
    X(SCATTER, scatter, ROOTED)                                                                    \
    X(SCATTERV, scatterv, SCATTER_VECTOR)                                                          \
    X(ALLGATHER, allgather, REGULAR)                                                               \
    X(ALLGATHERV, allgatherv, ALLGATHER_VECTOR)                                                    \
    X(ALLTOALL, alltoall, REGULAR)                                                                 \
    X(ALLTOALLV, alltoallv, ALLTOALL_VECTOR)                                                       \
    X(ALLTOALLW, alltoallw, ALLTOALL_TYPED)                                                        \
    X(REDUCE, reduce, ROOTED_REDUCTION)                                                            \
    X(ALLREDUCE, allreduce, REDUCTION)                                                             \
    X(REDUCE_SCATTER, reduce_scatter, VECTOR_REDUCTION)                                            \
    X(REDUCE_SCATTER_BLOCK, reduce_scatter_block, REDUCTION)                                       \
    X(SCAN, scan, REDUCTION)                                                                       \
    X(EXSCAN, exscan, REDUCTION)

/* These use nothing but the PML, and need no help. But their non-blocking and persistent forms must
 * not get beneath ahead of an earlier call. */
#define SMIPC_PASSING_COLLECTIVES(X)                                                               \
    X(BARRIER, barrier, NOTHING)                                                                   \
    X(NEIGHBOR_ALLGATHER, neighbor_allgather, REGULAR)                                             \
    X(NEIGHBOR_ALLGATHERV, neighbor_allgatherv, ALLGATHER_VECTOR)                                  \
    X(NEIGHBOR_ALLTOALL, neighbor_alltoall, REGULAR)                                               \
    X(NEIGHBOR_ALLTOALLV, neighbor_alltoallv, ALLTOALL_VECTOR)                                     \
    X(NEIGHBOR_ALLTOALLW, neighbor_alltoallw, NEIGHBOR_TYPED)

#define SMIPC_COLL_ENUMERATOR(KIND, name, SIGNATURE) SMIPC_COLL_##KIND,
enum smipc_coll_kind {
    SMIPC_COLLECTIVES(SMIPC_COLL_ENUMERATOR) SMIPC_COLL_REDUCE_LOCAL,
    SMIPC_PASSING_COLLECTIVES(SMIPC_COLL_ENUMERATOR)
};

enum smipc_coll_form {
    SMIPC_COLL_BLOCKING,
    SMIPC_COLL_NONBLOCKING,
    SMIPC_COLL_PERSISTENT
};

struct smipc_coll_module {
    mca_coll_base_module_t super;
    ompi_communicator_t *comm;
    mca_coll_base_comm_coll_t beneath;
    mca_coll_base_module_t *han; /* NULL unless coll/han lies beneath */
    /* An intracommunicator of one job's ranks on one node. The same on all of its ranks. */
    bool within_node;
    struct smipc_coll_teams *teams; /* NULL before the first call that may be direct */
    /* Non-blocking calls that have been put off get beneath in the order of their tickets. */
    _Atomic uint64_t next_ticket;
    _Atomic uint64_t serving;
};

struct smipc_coll_buffer {
    void *base;
    /* One, or one for each peer. Zero where the buffer is MPI_IN_PLACE or this rank ignores it. */
    int blocks;
    size_t count;
    ompi_datatype_t *type;
    /* Where set, these replace `count` and `type`. With `types`, displacements are in bytes. */
    struct smipc_array counts;
    struct smipc_array displacements;
    ompi_datatype_t *const *types;
};

struct smipc_coll_call {
    struct smipc_coll_module *module;
    enum smipc_coll_kind kind;
    enum smipc_coll_form form;
    struct smipc_coll_buffer send;
    struct smipc_coll_buffer receive;
    /* This rank's input lies in its receive buffer or, in a scatter, stays in its send buffer. */
    bool in_place;
    int root;
    struct ompi_info_t *info;

    /* Reductions only. Each buffer is one block, which in place covers the whole input. */
    ompi_op_t *op;
    size_t count;              /* as the caller passed it */
    struct smipc_array counts; /* as the caller of MPI_Reduce_scatter passed them */
    size_t results; /* the elements of the receive buffer that the call defines on this rank */
};

/* The parameters of these names. */
extern size_t smipc_coll_large_size;
extern size_t smipc_coll_across_size;

/* entry.c: puts coll/smipc in every slot of the module that has a function beneath it. */
void smipc_coll_install(struct smipc_coll_module *module);
/* Gives its slots in the communicator's table back. Not where Open MPI owns that table. */
void smipc_coll_uninstall(const struct smipc_coll_module *module);

/* call.c */
struct smipc_mpi_buffer smipc_coll_block(const struct smipc_coll_buffer *buffer, int index);
/* The block that goes to or comes from `peer`. */
struct smipc_mpi_buffer smipc_coll_block_of(const struct smipc_coll_buffer *buffer, int peer);
size_t smipc_coll_size(const struct smipc_coll_buffer *buffer);
bool smipc_coll_is_on_device(const struct smipc_coll_buffer *buffer);
/* Returns once no non-blocking call is still being put off. */
void smipc_coll_await_turn(const struct smipc_coll_module *module);
/* But for a non-blocking call, these two first await their turn. */
int smipc_coll_run_beneath(const struct smipc_coll_call *call, ompi_request_t **request);
int smipc_coll_barrier_beneath(struct smipc_coll_module *module);
/* The name of the component that smipc_coll_run_beneath() would call. */
const char *smipc_coll_component_beneath(const struct smipc_coll_call *call);

/* han.c. Attach once `beneath` is set. */
void smipc_coll_han_attach(struct smipc_coll_module *module);
void smipc_coll_han_detach(struct smipc_coll_module *module);
/* These two go around every blocking call beneath. The first returns the table to call through. */
const mca_coll_base_comm_coll_t *smipc_coll_step_aside(struct smipc_coll_module *module);
void smipc_coll_step_back(struct smipc_coll_module *module);

/* run.c */
int smipc_coll_run_blocking(struct smipc_coll_call *call);
/* Also gets freed GPU memory unmapped. */
int smipc_coll_barrier(struct smipc_coll_module *module);

/* nonblocking.c: for persistent calls too. */
int smipc_coll_run_request(struct smipc_coll_call *call, ompi_request_t **result);

/* rewrite.c */
bool smipc_coll_needs_rewrite(const struct smipc_coll_call *call);
/* Adds the call's copies to `staging`. Returns false if they are all there is to do. */
bool smipc_coll_rewrite(struct smipc_coll_call *call, struct smipc_staging *staging);

/* exchange.c: whether a blocking call is an exchange, which every rank decides alike. */
bool smipc_coll_is_exchange(const struct smipc_coll_call *call);
/* Whether it would be one, were it large and within a node. */
bool smipc_coll_has_exchange_form(const struct smipc_coll_call *call);
int smipc_coll_exchange(const struct smipc_coll_call *call);

#endif
