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
#include "mca/patches/cid.h"

#include "coll/notices.h"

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

_Static_assert(SMIPC_COLL_PERSISTENT + 1 == (int)SMIPC_CALL_FORMS, "a form is part of a call's id");

enum smipc_coll_memory {
    SMIPC_COLL_HOST, /* or the buffer is empty */
    SMIPC_COLL_MANAGED,
    SMIPC_COLL_DEVICE /* or anything else that the CPU must not touch, such as freed memory */
};

struct smipc_coll_module {
    mca_coll_base_module_t super;
    ompi_communicator_t *comm;
    mca_coll_base_comm_coll_t beneath;
    mca_coll_base_module_t *han; /* NULL unless coll/han lies beneath */
    /* An intracommunicator of one job's ranks on one node. The same on all of its ranks. */
    bool within_node;
    struct smipc_coll_teams *teams; /* NULL before the first call that may be direct */
    struct smipc_team *plain_team;  /* that of the blocking calls, once plain.h may serve them */
    /* Non-blocking calls that have been put off get beneath in the order of their tickets. */
    _Atomic uint64_t next_ticket;
    _Atomic uint64_t serving;
    /* The calls so far, for their ids. An MPI_Comm_idup in another thread adds to the second,
     * unless cid.h takes its steps. */
    uint64_t blocking_calls;
    _Atomic uint64_t nonblocking_calls;
    uint64_t persistent_calls;
    smipc_notices_t notices;
    struct smipc_cid_state cid;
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
    enum smipc_coll_memory memory;
    void *staged; /* the host memory that a rewrite has put the blocks in, if any */
    size_t staged_size;
    int kept_entries; /* unless 0, the arrays are smipc's own copies, of that length */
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
    smipc_call_id_t id;
    bool has_bad_buffer; /* known only once the call is to go beneath */

    /* Reductions only. Each buffer is one block, which in place covers the whole input. */
    ompi_op_t *op;
    size_t count;              /* as the caller passed it */
    struct smipc_array counts; /* as the caller of MPI_Reduce_scatter passed them */
    bool lacks_arithmetic;     /* the GPU cannot do it; set when the call is staged */
    size_t results; /* the elements of the receive buffer that the call defines on this rank */
};

/* The parameters of these names. */
extern size_t smipc_coll_large_size;
extern size_t smipc_coll_across_size;

static inline bool smipc_coll_is_on_device(const struct smipc_coll_buffer *buffer)
{
    return SMIPC_COLL_DEVICE == buffer->memory;
}

static inline bool smipc_coll_has_gpu_memory(const struct smipc_coll_call *call)
{
    return SMIPC_COLL_HOST != call->send.memory || SMIPC_COLL_HOST != call->receive.memory;
}

/* entry.c: puts coll/smipc in every slot of the module that has a function beneath it. */
void smipc_coll_install(struct smipc_coll_module *module);
/* Gives its slots in the communicator's table back. Not where Open MPI owns that table. */
void smipc_coll_uninstall(const struct smipc_coll_module *module);

/* call.c */
struct smipc_mpi_buffer smipc_coll_block(const struct smipc_coll_buffer *buffer, int index);
/* The block that goes to or comes from `peer`. */
struct smipc_mpi_buffer smipc_coll_block_of(const struct smipc_coll_buffer *buffer, int peer);
size_t smipc_coll_size(const struct smipc_coll_buffer *buffer);
bool smipc_coll_has_data(const struct smipc_coll_buffer *buffer);
/* Sets the buffer's `memory`. */
void smipc_coll_examine(struct smipc_coll_buffer *buffer);
/* Returns once no non-blocking call is still being put off. */
void smipc_coll_await_turn(const struct smipc_coll_module *module);
/* A blocking call goes to the component beneath only once its turn has come. */
int smipc_coll_run_beneath(const struct smipc_coll_call *call, ompi_request_t **request);
int smipc_coll_barrier_beneath(struct smipc_coll_module *module);
/* The name of the component that smipc_coll_run_beneath() would call. */
const char *smipc_coll_component_beneath(const struct smipc_coll_call *call);

/* arguments.c */
/* Whether even a call that goes straight beneath needs its arguments kept. Open MPI holds no
 * references for a persistent call, and reads an MPI_Ialltoallw's datatypes again when it ends. */
bool smipc_coll_must_keep_arguments(const struct smipc_coll_call *call);
/* Replaces the call's arrays by copies, and takes references to its datatypes and its operator. */
void smipc_coll_keep_arguments(struct smipc_coll_call *call);
void smipc_coll_release_arguments(struct smipc_coll_call *call);
/* Before the request completes: has Open MPI read the copies of the arrays of datatypes. */
void smipc_coll_lend_type_arrays(const struct smipc_coll_call *call,
                                 ompi_coll_base_nbc_request_t *request);

/* failure.c */
/* Whether a block that should be GPU memory has been freed, or runs past its allocation. */
bool smipc_coll_has_bad_buffer(const struct smipc_coll_call *call);
/* For a rewritten call whose input is lost. Once the module's notices are answered it can go
 * beneath, with zeros, so that no rank is left waiting. Ends the job where that cannot be done. */
void smipc_coll_announce_failure(const struct smipc_coll_call *call);
/* The result of a call that has ended beneath with `error`, once any such notice is counted. */
int smipc_coll_add_peers_error(const struct smipc_coll_call *call, int error);

/* user_op.c */
bool smipc_coll_needs_packed_operands(const struct smipc_coll_call *call);
/* Replaces the call's operator by one that takes packed elements. Returns their type, or NULL. */
ompi_datatype_t *smipc_coll_wrap_operator(struct smipc_coll_call *call,
                                          struct smipc_staging *staging);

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
