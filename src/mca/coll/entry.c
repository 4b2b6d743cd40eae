/* The module's slots. Each collective is described once, for its three forms. */
#include "config.h"

#include "mca/coll/plain.h"

#include "mca/patches/cid_allreduce.h"

static int peers(const struct smipc_coll_call *call)
{
    ompi_communicator_t *comm = call->module->comm;
    return OMPI_COMM_IS_INTER(comm) ? ompi_comm_remote_size(comm) : ompi_comm_size(comm);
}

static bool is_root(const struct smipc_coll_call *call)
{
    ompi_communicator_t *comm = call->module->comm;
    return call->root == (OMPI_COMM_IS_INTER(comm) ? MPI_ROOT : ompi_comm_rank(comm));
}

/* False in the root's group of an intercommunicator. */
static bool talks_to_root(const struct smipc_coll_call *call)
{
    return call->root >= 0;
}

static void use(struct smipc_coll_call *call, struct smipc_coll_buffer *buffer, int blocks)
{
    if (MPI_IN_PLACE != buffer->base) {
        buffer->blocks = blocks;
    } else if (0 != blocks) {
        call->in_place = true;
    }
}

static void describe_rooted(struct smipc_coll_call *call, struct smipc_coll_buffer *roots,
                            struct smipc_coll_buffer *each)
{
    use(call, roots, is_root(call) ? peers(call) : 0);
    use(call, each, talks_to_root(call));
}

static void describe_reduction(struct smipc_coll_call *call)
{
    ompi_communicator_t *comm = call->module->comm;
    size_t inputs = call->count;
    call->results = inputs;
    if (SMIPC_COLL_REDUCE_SCATTER == call->kind) {
        for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
            inputs += (size_t)smipc_array_at(call->counts, rank);
        }
        call->results = (size_t)smipc_array_at(call->counts, ompi_comm_rank(comm));
    } else if (SMIPC_COLL_REDUCE_SCATTER_BLOCK == call->kind) {
        inputs *= (size_t)ompi_comm_size(comm);
    }

    const bool rooted = SMIPC_COLL_REDUCE == call->kind;
    const bool is_first_of_exscan = SMIPC_COLL_EXSCAN == call->kind && 0 == ompi_comm_rank(comm);
    use(call, &call->send, !rooted || talks_to_root(call));
    /* The first rank of an exclusive scan may pass anything as its receive buffer. */
    use(call, &call->receive, rooted ? is_root(call) : !is_first_of_exscan || call->in_place);
    call->send.count = inputs;
    call->receive.count = call->in_place ? inputs : call->results;
    if (0 == call->receive.blocks || is_first_of_exscan) {
        call->results = 0;
    }
}

/* Works out which blocks of its buffers this rank reads and writes, and in what memory. */
static struct smipc_coll_call *describe(struct smipc_coll_call *call)
{
    switch (call->kind) {
    case SMIPC_COLL_BCAST:
        use(call, &call->send, is_root(call));
        use(call, &call->receive, !is_root(call) && talks_to_root(call));
        break;
    case SMIPC_COLL_GATHER:
    case SMIPC_COLL_GATHERV:
        describe_rooted(call, &call->receive, &call->send);
        break;
    case SMIPC_COLL_SCATTER:
    case SMIPC_COLL_SCATTERV:
        describe_rooted(call, &call->send, &call->receive);
        break;
    case SMIPC_COLL_ALLGATHER:
    case SMIPC_COLL_ALLGATHERV:
        use(call, &call->send, 1);
        use(call, &call->receive, peers(call));
        break;
    case SMIPC_COLL_ALLTOALL:
    case SMIPC_COLL_ALLTOALLV:
    case SMIPC_COLL_ALLTOALLW:
        use(call, &call->send, peers(call));
        use(call, &call->receive, peers(call));
        break;
    default:
        if (NULL != call->op) {
            describe_reduction(call);
        }
        break;
    }
    smipc_coll_examine(&call->send);
    smipc_coll_examine(&call->receive);
    return call;
}

/* For each signature, its parameters and the fields of the call that they fill. */
#define PLAIN_PARAMETERS(side)                                                                     \
    void *(side), smipc_coll_count_t side##_count, ompi_datatype_t *side##_type
#define PLAIN_FIELDS(side)                                                                         \
    .side = {.base = (void *)(side), .count = (size_t)side##_count, .type = side##_type}
#define BLOCKS_PARAMETERS(side)                                                                    \
    void *(side), smipc_coll_counts_t side##_counts, smipc_coll_displacements_t side##_displacements
#define BLOCKS_FIELDS(side)                                                                        \
    .base = (void *)(side), .counts = smipc_array_from_counts(side##_counts),                      \
    .displacements = smipc_array_from_displacements(side##_displacements)
#define VECTOR_PARAMETERS(side) BLOCKS_PARAMETERS(side), ompi_datatype_t *side##_type
#define VECTOR_FIELDS(side) .side = {BLOCKS_FIELDS(side), .type = side##_type}
#define TYPED_PARAMETERS(side) BLOCKS_PARAMETERS(side), ompi_datatype_t *const *side##_types
#define TYPED_FIELDS(side) .side = {BLOCKS_FIELDS(side), .types = side##_types}
#define OPERANDS_PARAMETERS(count)                                                                 \
    const void *send, void *receive, count, ompi_datatype_t *type, ompi_op_t *op
#define OPERANDS_FIELDS                                                                            \
    .send = {.base = (void *)send, .type = type}, .receive = {.base = receive, .type = type},      \
    .op = op

#define NEIGHBOR_PARAMETERS(side)                                                                  \
    void *(side), smipc_coll_counts_t side##_counts, smipc_coll_offsets_t side##_offsets,          \
        ompi_datatype_t *const *side##_types
#define NEIGHBOR_FIELDS(side)                                                                      \
    .side = {.base = (void *)(side),                                                               \
             .counts = smipc_array_from_counts(side##_counts),                                     \
             .displacements = smipc_array_from_offsets(side##_offsets),                            \
             .types = side##_types}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a parameter */
#define COMM ompi_communicator_t *comm __attribute__((unused))
#define NOTHING_PARAMETERS COMM
#define NOTHING_FIELDS .root = 0 /* NOLINT(bugprone-macro-parentheses): an initializer */
#define BROADCAST_PARAMETERS PLAIN_PARAMETERS(send), int root, COMM
#define BROADCAST_FIELDS                                                                           \
    PLAIN_FIELDS(send), .receive = {.base = send, .count = (size_t)send_count, .type = send_type}, \
                        .root = root
#define REGULAR_PARAMETERS const PLAIN_PARAMETERS(send), PLAIN_PARAMETERS(receive), COMM
#define REGULAR_FIELDS PLAIN_FIELDS(send), PLAIN_FIELDS(receive)
#define ROOTED_PARAMETERS const PLAIN_PARAMETERS(send), PLAIN_PARAMETERS(receive), int root, COMM
#define ROOTED_FIELDS REGULAR_FIELDS, .root = root
#define ALLGATHER_VECTOR_PARAMETERS const PLAIN_PARAMETERS(send), VECTOR_PARAMETERS(receive), COMM
#define ALLGATHER_VECTOR_FIELDS PLAIN_FIELDS(send), VECTOR_FIELDS(receive)
#define GATHER_VECTOR_PARAMETERS                                                                   \
    const PLAIN_PARAMETERS(send), VECTOR_PARAMETERS(receive), int root, COMM
#define GATHER_VECTOR_FIELDS ALLGATHER_VECTOR_FIELDS, .root = root
#define SCATTER_VECTOR_PARAMETERS                                                                  \
    const VECTOR_PARAMETERS(send), PLAIN_PARAMETERS(receive), int root, COMM
#define SCATTER_VECTOR_FIELDS VECTOR_FIELDS(send), PLAIN_FIELDS(receive), .root = root
#define ALLTOALL_VECTOR_PARAMETERS const VECTOR_PARAMETERS(send), VECTOR_PARAMETERS(receive), COMM
#define ALLTOALL_VECTOR_FIELDS VECTOR_FIELDS(send), VECTOR_FIELDS(receive)
#define ALLTOALL_TYPED_PARAMETERS const TYPED_PARAMETERS(send), TYPED_PARAMETERS(receive), COMM
#define ALLTOALL_TYPED_FIELDS TYPED_FIELDS(send), TYPED_FIELDS(receive)
#define NEIGHBOR_TYPED_PARAMETERS                                                                  \
    const NEIGHBOR_PARAMETERS(send), NEIGHBOR_PARAMETERS(receive), COMM
#define NEIGHBOR_TYPED_FIELDS NEIGHBOR_FIELDS(send), NEIGHBOR_FIELDS(receive)
#define REDUCTION_PARAMETERS OPERANDS_PARAMETERS(smipc_coll_count_t count), COMM
#define REDUCTION_FIELDS OPERANDS_FIELDS, .count = (size_t)count
#define ROOTED_REDUCTION_PARAMETERS OPERANDS_PARAMETERS(smipc_coll_count_t count), int root, COMM
#define ROOTED_REDUCTION_FIELDS REDUCTION_FIELDS, .root = root
#define VECTOR_REDUCTION_PARAMETERS OPERANDS_PARAMETERS(smipc_coll_counts_t counts), COMM
#define VECTOR_REDUCTION_FIELDS OPERANDS_FIELDS, .counts = smipc_array_from_counts(counts)

#define DESCRIBE(KIND, FORM, ...)                                                                  \
    describe(&(struct smipc_coll_call){.module = (struct smipc_coll_module *)module,               \
                                       .kind = SMIPC_COLL_##KIND,                                  \
                                       .form = SMIPC_COLL_##FORM,                                  \
                                       __VA_ARGS__})

#define DEFINE_BLOCKING(KIND, name, SIGNATURE)                                                     \
    static int name(SIGNATURE##_PARAMETERS, mca_coll_base_module_t *module)                        \
    {                                                                                              \
        return smipc_coll_run_blocking(DESCRIBE(KIND, BLOCKING, SIGNATURE##_FIELDS));              \
    }
#define DEFINE_REQUESTS(KIND, name, SIGNATURE)                                                     \
    static int i##name(SIGNATURE##_PARAMETERS, ompi_request_t **request,                           \
                       mca_coll_base_module_t *module)                                             \
    {                                                                                              \
        return smipc_coll_run_request(DESCRIBE(KIND, NONBLOCKING, SIGNATURE##_FIELDS), request);   \
    }                                                                                              \
    static int name##_init(SIGNATURE##_PARAMETERS, struct ompi_info_t *info,                       \
                           ompi_request_t **request, mca_coll_base_module_t *module)               \
    {                                                                                              \
        return smipc_coll_run_request(                                                             \
            DESCRIBE(KIND, PERSISTENT, SIGNATURE##_FIELDS, .info = info), request);                \
    }

SMIPC_COLLECTIVES(DEFINE_BLOCKING)
SMIPC_COLLECTIVES(DEFINE_REQUESTS)
SMIPC_PASSING_COLLECTIVES(DEFINE_REQUESTS)

/* The slots that try the short cut first. */

#define MODULE ((struct smipc_coll_module *)module)
#define CALL_PLAINLY_IF(condition, name, ...)                                                      \
    if (!smipc_coll_may_be_plain(MODULE) || !(condition)) {                                        \
        return name(__VA_ARGS__, module);                                                          \
    }                                                                                              \
    smipc_coll_begin_plain(MODULE);                                                                \
    return smipc_coll_end_plain(                                                                   \
        MODULE, MODULE->beneath.coll_##name(__VA_ARGS__, MODULE->beneath.coll_##name##_module))

static int plain_bcast(BROADCAST_PARAMETERS, mca_coll_base_module_t *module)
{
    CALL_PLAINLY_IF(smipc_coll_is_plain(send, send_count, send_type), bcast, send, send_count,
                    send_type, root, comm);
}

static int plain_reduce(ROOTED_REDUCTION_PARAMETERS, mca_coll_base_module_t *module)
{
    CALL_PLAINLY_IF(smipc_coll_is_plain_op(op, type) && smipc_coll_is_plain(send, count, type) &&
                        (root != ompi_comm_rank(comm) || smipc_coll_is_plain(receive, count, type)),
                    reduce, send, receive, count, type, op, root, comm);
}

static int plain_allreduce(REDUCTION_PARAMETERS, mca_coll_base_module_t *module)
{
    CALL_PLAINLY_IF(smipc_coll_is_plain_op(op, type) && smipc_coll_is_plain(send, count, type) &&
                        smipc_coll_is_plain(receive, count, type),
                    allreduce, send, receive, count, type, op, comm);
}

/* The first of these has to compare the ranks' coll_smipc_large_size. */
static bool are_plain(const struct smipc_coll_module *module, const PLAIN_PARAMETERS(send),
                      PLAIN_PARAMETERS(receive))
{
    return module->teams->has_compared_sizes && smipc_coll_is_plain(send, send_count, send_type) &&
           smipc_coll_is_plain(receive, receive_count, receive_type);
}

#define REGULAR_BUFFERS send, send_count, send_type, receive, receive_count, receive_type

static int plain_allgather(REGULAR_PARAMETERS, mca_coll_base_module_t *module)
{
    CALL_PLAINLY_IF(are_plain(MODULE, REGULAR_BUFFERS), allgather, REGULAR_BUFFERS, comm);
}

static int plain_alltoall(REGULAR_PARAMETERS, mca_coll_base_module_t *module)
{
    CALL_PLAINLY_IF(are_plain(MODULE, REGULAR_BUFFERS), alltoall, REGULAR_BUFFERS, comm);
}

static int reduce_local(OPERANDS_PARAMETERS(smipc_coll_count_t count),
                        mca_coll_base_module_t *module)
{
    return smipc_coll_run_blocking(DESCRIBE(REDUCE_LOCAL, BLOCKING, REDUCTION_FIELDS));
}

static int barrier(ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    (void)comm;
    smipc_wait_begin();
    return smipc_wait_end(smipc_coll_barrier((struct smipc_coll_module *)module));
}

/* The slots through which Open MPI constructs communicators. See cid.h. */

/* Its operands are one int or two adjacent ones, which spares most other calls the search. */
static int cid_iallreduce(REDUCTION_PARAMETERS, ompi_request_t **request,
                          mca_coll_base_module_t *module)
{
    struct smipc_coll_call *call = DESCRIBE(ALLREDUCE, NONBLOCKING, REDUCTION_FIELDS);
    const bool is_alike = 1 == count && MPI_INT == type && (MPI_MAX == op || MPI_MIN == op) &&
                          (uintptr_t)send - (uintptr_t)receive + sizeof(int) <= 2 * sizeof(int) &&
                          !smipc_coll_has_gpu_memory(call);
    const struct smipc_cid_context *context = is_alike ? smipc_cid_context_of(receive, comm) : NULL;

    if (NULL == context) {
        return smipc_coll_run_request(call, request);
    }
    *request = smipc_cid_allreduce(context, *(const int *)send, receive, MPI_MAX == op);
    return MPI_SUCCESS;
}

static struct smipc_cid_context *intercomm_context(const struct smipc_coll_module *module,
                                                   const void *operand)
{
    return NULL != module->cid.intercomm ? smipc_cid_context_of(operand, module->cid.intercomm)
                                         : NULL;
}

/* For an intercommunicator, Open MPI reduces on each side, has the two roots exchange with a tag
 * that all constructions share, and broadcasts. So the first step finds the whole result, and the
 * last one puts it in place of whatever the roots have exchanged. */
static int cid_ireduce(ROOTED_REDUCTION_PARAMETERS, ompi_request_t **request,
                       mca_coll_base_module_t *module)
{
    struct smipc_cid_context *context = intercomm_context(MODULE, send);

    if (NULL == context) {
        return ireduce(send, receive, count, type, op, root, comm, request, module);
    }
    *request = smipc_cid_allreduce(context, *(const int *)send, &context->result, MPI_MAX == op);
    return MPI_SUCCESS;
}

static int cid_ibcast(BROADCAST_PARAMETERS, ompi_request_t **request,
                      mca_coll_base_module_t *module)
{
    const struct smipc_cid_context *context = intercomm_context(MODULE, send);

    if (NULL == context) {
        return ibcast(send, send_count, send_type, root, comm, request, module);
    }
    *(int *)send = __atomic_load_n(&context->result, __ATOMIC_ACQUIRE);
    *request = &ompi_request_empty;
    return MPI_SUCCESS;
}

#define REQUEST_SLOTS(KIND, name, SIGNATURE) SLOT(i##name) SLOT(name##_init)
#define ALL_FORMS(KIND, name, SIGNATURE) SLOT(name) REQUEST_SLOTS(KIND, name, SIGNATURE)
/* Expands SLOT, as it is then defined, for each function above. */
#define EACH_SLOT                                                                                  \
    SMIPC_COLLECTIVES(ALL_FORMS)                                                                   \
    SMIPC_PASSING_COLLECTIVES(REQUEST_SLOTS) SLOT(reduce_local) SLOT(barrier)

static void enter_in_table(struct smipc_coll_module *module, mca_coll_base_comm_coll_t *table)
{
#define SLOT(slot)                                                                                 \
    if (NULL != module->super.coll_##slot) {                                                       \
        table->coll_##slot = module->super.coll_##slot;                                            \
        table->coll_##slot##_module = &module->super;                                              \
    }
    EACH_SLOT
#undef SLOT
}

void smipc_coll_install(struct smipc_coll_module *module)
{
#define SLOT(slot) module->super.coll_##slot = NULL != module->beneath.coll_##slot ? (slot) : NULL;
    EACH_SLOT
#undef SLOT
#define SLOT(prefix, slot)                                                                         \
    module->super.coll_##slot = NULL != module->beneath.coll_##slot ? prefix##_##slot : NULL
    SLOT(plain, bcast);
    SLOT(plain, reduce);
    SLOT(plain, allreduce);
    SLOT(plain, allgather);
    SLOT(plain, alltoall);
    SLOT(cid, iallreduce);
    SLOT(cid, ireduce);
    SLOT(cid, ibcast);
#undef SLOT
    if (!SMIPC_COLL_BASE_OWNS_TABLE) {
        enter_in_table(module, module->comm->c_coll);
    }
}

void smipc_coll_uninstall(const struct smipc_coll_module *module)
{
    mca_coll_base_comm_coll_t *table = module->comm->c_coll;
#define SLOT(slot)                                                                                 \
    if (&module->super == table->coll_##slot##_module) {                                           \
        table->coll_##slot = module->beneath.coll_##slot;                                          \
        table->coll_##slot##_module = module->beneath.coll_##slot##_module;                        \
    }
    EACH_SLOT
#undef SLOT
}
