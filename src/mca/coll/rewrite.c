/* Rewrites a call that has GPU buffers, so that the module beneath never touches them itself, and
 * a reduction of 16-bit floating-point numbers, so that it works in float. Also any call in which
 * the module beneath would run into a fault of its own. */
#include "config.h"

#include "mca/coll/coll.h"

#include "mca/float16.h"

#include "ompi/op/op.h"

#include <limits.h>
#include <string.h>

static bool is_alltoall(const struct smipc_coll_call *call)
{
    return SMIPC_COLL_ALLTOALL == call->kind || SMIPC_COLL_ALLTOALLV == call->kind ||
           SMIPC_COLL_ALLTOALLW == call->kind;
}

static bool is_scatter(const struct smipc_coll_call *call)
{
    return SMIPC_COLL_SCATTER == call->kind || SMIPC_COLL_SCATTERV == call->kind;
}

/* Adds the copy of the block that this rank sends to itself. Returns false if it sends none. */
static bool copy_own_block(const struct smipc_coll_call *call, struct smipc_staging *staging)
{
    if (0 == call->send.blocks || 0 == call->receive.blocks) {
        return false;
    }
    const int rank = ompi_comm_rank(call->module->comm);
    smipc_staging_add_copy(staging, SMIPC_BEFORE, smipc_coll_block_of(&call->receive, rank),
                           smipc_coll_block_of(&call->send, rank));
    return true;
}

/*
 * Whether the module beneath hands every block but this rank's own straight to the PML. Other
 * components, such as sm and han, and tuned's algorithms for equal blocks copy with the CPU.
 */
static bool beneath_only_sends(const struct smipc_coll_call *call)
{
    const char *component = smipc_coll_component_beneath(call);
    const bool libnbc = 0 == strcmp(component, "libnbc");
    const bool linear = 0 == strcmp(component, "basic") || 0 == strcmp(component, "tuned");
    if (SMIPC_COLL_BCAST == call->kind) {
        return libnbc || linear || 0 == strcmp(component, "inter");
    }
    /* libnbc takes equal addresses to mean MPI_IN_PLACE. */
    if (OMPI_COMM_IS_INTER(call->module->comm) || call->send.base == call->receive.base ||
        (is_alltoall(call) && call->in_place)) {
        return false;
    }
    switch (call->kind) {
    case SMIPC_COLL_GATHERV:
    case SMIPC_COLL_SCATTERV:
    case SMIPC_COLL_ALLTOALLV:
    case SMIPC_COLL_ALLTOALLW:
        return libnbc || linear;
    case SMIPC_COLL_ALLTOALL:
        /* It becomes an MPI_Ialltoallv, which sends the same messages but has int displacements. */
        return libnbc && call->send.count * (size_t)call->send.blocks <= INT_MAX &&
               call->receive.count * (size_t)call->receive.blocks <= INT_MAX;
    default:
        return libnbc;
    }
}

/* An array to replace one of the call's. It keeps the width of the program's, since a component
 * beneath may take that of one array for that of all. */
struct new_array {
    void *values; /* NULL on failure */
    bool is_wide;
};

static struct new_array allocate_array(const struct smipc_coll_buffer *buffer,
                                       struct smipc_staging *staging)
{
    const bool is_wide = buffer->counts.is_wide;
    const size_t size = (size_t)buffer->blocks * (is_wide ? sizeof(ptrdiff_t) : sizeof(int));
    return (struct new_array){smipc_staging_allocate(staging, size), is_wide};
}

static bool fits(struct new_array array, size_t value)
{
    return array.is_wide || value <= INT_MAX;
}

static void store(struct new_array array, int index, ptrdiff_t value)
{
    if (array.is_wide) {
        ((ptrdiff_t *)array.values)[index] = value;
    } else {
        ((int *)array.values)[index] = (int)value;
    }
}

static struct smipc_array finished(struct new_array array)
{
    return (struct smipc_array){array.values, array.is_wide};
}

static void drop_own_block(struct smipc_coll_buffer *buffer, int rank,
                           struct smipc_staging *staging)
{
    const struct new_array counts = allocate_array(buffer, staging);
    const struct new_array displacements = allocate_array(buffer, staging);
    if (NULL == counts.values || NULL == displacements.values) {
        return;
    }
    for (int i = 0; i < buffer->blocks; i++) {
        const ptrdiff_t count = i == rank ? 0 : (ptrdiff_t)smipc_coll_block(buffer, i).count;
        store(counts, i, count);
        store(displacements, i,
              NULL != buffer->counts.values ? smipc_array_at(buffer->displacements, i) : i * count);
    }
    buffer->counts = finished(counts);
    buffer->displacements = finished(displacements);
}

/* Leaves the buffers where they are, and takes this rank's own block out of the call. */
static void keep_on_device(struct smipc_coll_call *call, struct smipc_staging *staging)
{
    if (!copy_own_block(call, staging)) {
        return;
    }
    if (is_alltoall(call)) {
        const int rank = ompi_comm_rank(call->module->comm);
        drop_own_block(&call->send, rank, staging);
        drop_own_block(&call->receive, rank, staging);
        call->kind = SMIPC_COLL_ALLTOALL == call->kind ? SMIPC_COLL_ALLTOALLV : call->kind;
    } else {
        struct smipc_coll_buffer *own = is_scatter(call) ? &call->receive : &call->send;
        own->base = MPI_IN_PLACE;
        own->blocks = 0;
        own->memory = SMIPC_COLL_HOST;
    }
}

/* Blocks that overlap, or that lie on both sides of the origin, may hold more elements than a
 * displacement can count. They then keep their displacements, and get the stretch that covers them
 * all. Returns false, with nothing done, if they are better packed. */
static bool keep_displacements(struct smipc_coll_buffer *buffer, struct smipc_staging *staging)
{
    ptrdiff_t first = PTRDIFF_MAX;
    ptrdiff_t end = PTRDIFF_MIN;
    size_t elements = 0;
    for (int i = 0; i < buffer->blocks; i++) {
        const ptrdiff_t count = smipc_array_at(buffer->counts, i);
        const ptrdiff_t start = smipc_array_at(buffer->displacements, i);
        first = 0 != count && start < first ? start : first;
        end = 0 != count && start + count > end ? start + count : end;
        elements += (size_t)count;
    }
    if (0 == elements ||
        (elements <= (size_t)(end - first) && (buffer->counts.is_wide || elements <= INT_MAX))) {
        return false;
    }
    const size_t element_size = buffer->type->super.size;
    buffer->staged_size = (size_t)(end - first) * element_size;
    buffer->staged = smipc_staging_allocate(staging, buffer->staged_size);
    buffer->base = (void *)((uintptr_t)buffer->staged - (uintptr_t)first * element_size);
    return true;
}

static struct smipc_array pack_displacements(const struct smipc_coll_buffer *buffer,
                                             struct smipc_staging *staging)
{
    const struct new_array displacements = allocate_array(buffer, staging);
    ptrdiff_t elements = 0;
    for (int i = 0; NULL != displacements.values && i < buffer->blocks; i++) {
        store(displacements, i, elements);
        elements += smipc_array_at(buffer->counts, i);
    }
    return finished(displacements);
}

/* MPI_Alltoallw's displacements are in bytes. A block's type takes over one that does not fit. */
static void pack_typed_blocks(struct smipc_coll_buffer *buffer, struct smipc_staging *staging)
{
    const struct new_array displacements = allocate_array(buffer, staging);
    MPI_Datatype *types =
        smipc_staging_allocate(staging, (size_t)buffer->blocks * sizeof(MPI_Datatype));
    size_t offset = 0;
    for (int i = 0; NULL != displacements.values && NULL != types && i < buffer->blocks; i++) {
        const struct smipc_mpi_buffer block = smipc_coll_block(buffer, i);
        const size_t size = smipc_mpi_buffer_size(block);
        const size_t shift = fits(displacements, offset) ? 0 : offset;
        store(displacements, i, (ptrdiff_t)(offset - shift));
        types[i] = 0 == size ? block.type : smipc_staging_packed_type(staging, block.type, shift);
        offset += size;
    }
    buffer->displacements = finished(displacements);
    buffer->types = types;
}

static void move_to_host(struct smipc_coll_buffer *buffer, void *memory, size_t size)
{
    buffer->base = buffer->staged = memory;
    buffer->staged_size = size;
    buffer->memory = SMIPC_COLL_HOST;
}

/* Host memory for the same blocks with no gap in them, and as a rule none between them. */
static struct smipc_coll_buffer pack(struct smipc_coll_buffer buffer, struct smipc_staging *staging)
{
    const bool is_vector = NULL == buffer.types && NULL != buffer.displacements.values;
    const size_t size = smipc_coll_size(&buffer);
    if (is_vector && keep_displacements(&buffer, staging)) {
        buffer.memory = SMIPC_COLL_HOST;
    } else {
        move_to_host(&buffer, smipc_staging_allocate(staging, size), size);
        buffer.displacements =
            is_vector ? pack_displacements(&buffer, staging) : buffer.displacements;
    }
    if (NULL != buffer.types) {
        pack_typed_blocks(&buffer, staging);
    } else {
        buffer.type = smipc_staging_packed_type(staging, buffer.type, 0);
    }
    return buffer;
}

/* Managed memory can stay where it is, unless it may be the buffer that is bad. */
static bool must_leave(const struct smipc_coll_call *call, const struct smipc_coll_buffer *buffer)
{
    return smipc_coll_is_on_device(buffer) ||
           (SMIPC_COLL_MANAGED == buffer->memory && call->has_bad_buffer);
}

static bool is_root_under_han(const struct smipc_coll_call *call, enum smipc_coll_kind kind)
{
    return kind == call->kind && NULL != call->module->han &&
           call->root == ompi_comm_rank(call->module->comm) &&
           0 == strcmp(smipc_coll_component_beneath(call), "han");
}

/* The root of a gatherv in coll/han may reorder the blocks in a buffer of its own, which it reads
 * as if the type began at its origin. */
static bool han_would_misplace(const struct smipc_coll_call *call)
{
    return is_root_under_han(call, SMIPC_COLL_GATHERV) && 0 != call->receive.type->super.true_lb;
}

/* That of a scatterv sizes such a buffer by the receive type, and fills it with the send type. */
static bool han_would_overrun(const struct smipc_coll_call *call)
{
    return is_root_under_han(call, SMIPC_COLL_SCATTERV) && call->send.type != call->receive.type;
}

/* A gather in coll/han reads the root's send buffer with the receive type, so if one is packed,
 * the other must be too. */
static bool must_match_other_buffer(const struct smipc_coll_call *call,
                                    const struct smipc_coll_buffer *buffer)
{
    return SMIPC_COLL_GATHER == call->kind && 0 != smipc_coll_size(buffer) &&
           !smipc_type_is_packed(buffer->type);
}

static void stage_blocks(struct smipc_coll_call *call, struct smipc_coll_buffer *buffer,
                         struct smipc_staging *staging)
{
    const bool receives = buffer == &call->receive;
    if (!must_leave(call, buffer) && !must_match_other_buffer(call, buffer) &&
        !(receives && han_would_misplace(call))) {
        return;
    }
    const struct smipc_coll_buffer packed = pack(*buffer, staging);
    const int rank = ompi_comm_rank(call->module->comm);
    for (int i = 0; MPI_SUCCESS == staging->error && i < buffer->blocks; i++) {
        const struct smipc_mpi_buffer device = smipc_coll_block(buffer, i);
        const struct smipc_mpi_buffer host = smipc_coll_block(&packed, i);
        const bool stays = call->in_place && i == rank;
        if (!receives || stays || (call->in_place && is_alltoall(call))) {
            smipc_staging_add_copy(staging, SMIPC_BEFORE, host, device);
        }
        if (receives && !stays) {
            smipc_staging_add_copy(staging, SMIPC_AFTER, device, host);
        }
    }
    *buffer = packed;
}

/* With the root's own block out of the call, its receive type can be the send type. */
static void stage_scatter_in_place(struct smipc_coll_call *call, struct smipc_staging *staging)
{
    copy_own_block(call, staging);
    stage_blocks(call, &call->send, staging);
    call->receive = (struct smipc_coll_buffer){.base = MPI_IN_PLACE, .type = call->send.type};
}

/* libnbc's algorithm for these in place overwrites blocks it has yet to send when a count is zero.
 * Every rank is in place if one is, so all of them can leave that algorithm. */
static bool is_unsafe_in_place(const struct smipc_coll_call *call)
{
    return call->in_place && SMIPC_COLL_BLOCKING != call->form &&
           (SMIPC_COLL_ALLTOALLV == call->kind || SMIPC_COLL_ALLTOALLW == call->kind);
}

static void send_from_copy(struct smipc_coll_call *call, struct smipc_staging *staging)
{
    drop_own_block(&call->receive, ompi_comm_rank(call->module->comm), staging);
    call->send = pack(call->receive, staging);
    call->in_place = false;
    for (int i = 0; MPI_SUCCESS == staging->error && i < call->send.blocks; i++) {
        smipc_staging_add_copy(staging, SMIPC_BEFORE, smipc_coll_block(&call->send, i),
                               smipc_coll_block(&call->receive, i));
    }
}

/* Moves an operand to the host memory `host`, which holds as many elements. */
static void move_operand(struct smipc_coll_buffer *buffer, struct smipc_mpi_buffer host,
                         bool is_input, size_t results, struct smipc_staging *staging)
{
    struct smipc_mpi_buffer given = smipc_coll_block(buffer, 0);
    /* The element of a predefined pair ends in a gap, which a mirror's margin covers. */
    move_to_host(buffer, host.address, host.count * (size_t)smipc_type_extent(host.type));
    if (is_input) {
        smipc_staging_add_copy(staging, SMIPC_BEFORE, host, given);
    }
    given.count = results;
    host.count = results;
    smipc_staging_add_copy(staging, SMIPC_AFTER, given, host);
}

/* A predefined operator interprets the datatype, so its operand keeps its layout on the host. */
static void stage_operand(const struct smipc_coll_call *call, struct smipc_coll_buffer *buffer,
                          bool is_input, size_t results, struct smipc_staging *staging)
{
    if (must_leave(call, buffer)) {
        move_operand(buffer, smipc_staging_mirror(staging, smipc_coll_block(buffer, 0)), is_input,
                     results, staging);
    }
}

static void pack_operand(ompi_datatype_t *packed_type, struct smipc_coll_buffer *buffer,
                         bool is_input, size_t results, struct smipc_staging *staging)
{
    if (0 != buffer->blocks && NULL != packed_type) {
        void *memory = smipc_staging_allocate(staging, smipc_coll_size(buffer));
        move_operand(buffer, (struct smipc_mpi_buffer){memory, buffer->count, packed_type},
                     is_input, results, staging);
    }
    buffer->type = packed_type;
}

/* The same on all ranks, which pass one operator and one type. The program's own operators get the
 * elements as they are. */
static bool needs_widening(const struct smipc_coll_call *call)
{
    return NULL != call->op &&
           (smipc_type_is_float16(call->send.type) || smipc_type_is_bfloat16(call->send.type)) &&
           ompi_op_is_intrinsic(call->op);
}

/* Takes an operand that the CPU can reach. */
static void widen_operand(struct smipc_coll_buffer *buffer, bool is_input, size_t results,
                          struct smipc_staging *staging)
{
    if (0 != buffer->blocks) {
        float *wide = smipc_staging_widen(staging, smipc_coll_block(buffer, 0),
                                          is_input ? buffer->count : 0, results);
        move_to_host(buffer, wide, buffer->count * sizeof(*wide));
    }
    buffer->type = MPI_FLOAT;
}

static void stage_reduction(struct smipc_coll_call *call, struct smipc_staging *staging)
{
    const bool reads_receive = call->in_place || SMIPC_COLL_REDUCE_LOCAL == call->kind;
    if (smipc_coll_needs_packed_operands(call)) {
        ompi_datatype_t *packed_type = smipc_coll_wrap_operator(call, staging);
        pack_operand(packed_type, &call->send, true, 0, staging);
        pack_operand(packed_type, &call->receive, reads_receive, call->results, staging);
        return;
    }
    stage_operand(call, &call->send, true, 0, staging);
    stage_operand(call, &call->receive, reads_receive, call->results, staging);
    if (needs_widening(call)) {
        widen_operand(&call->send, true, 0, staging);
        widen_operand(&call->receive, reads_receive, call->results, staging);
    }
}

bool smipc_coll_needs_rewrite(const struct smipc_coll_call *call)
{
    return smipc_coll_is_on_device(&call->send) || smipc_coll_is_on_device(&call->receive) ||
           call->has_bad_buffer || is_unsafe_in_place(call) || needs_widening(call) ||
           smipc_coll_needs_packed_operands(call) || han_would_misplace(call) ||
           han_would_overrun(call);
}

bool smipc_coll_rewrite(struct smipc_coll_call *call, struct smipc_staging *staging)
{
    ompi_communicator_t *comm = call->module->comm;
    const bool is_local = SMIPC_COLL_REDUCE_LOCAL == call->kind;
    if (OMPI_COMM_IS_INTRA(comm) && 1 == ompi_comm_size(comm) && !is_local) {
        if (SMIPC_COLL_EXSCAN != call->kind) {
            copy_own_block(call, staging);
        }
        return false;
    }

    if (is_unsafe_in_place(call)) {
        send_from_copy(call, staging);
    }
    if (MPI_SUCCESS != staging->error) {
        return true;
    }
    if (NULL != call->op) {
        stage_reduction(call, staging);
    } else if (smipc_coll_size(&call->send) + smipc_coll_size(&call->receive) >=
                   smipc_coll_large_size &&
               !call->has_bad_buffer && beneath_only_sends(call)) {
        keep_on_device(call, staging);
    } else if (is_root_under_han(call, SMIPC_COLL_SCATTERV)) {
        stage_scatter_in_place(call, staging);
    } else {
        stage_blocks(call, &call->send, staging);
        stage_blocks(call, &call->receive, staging);
    }
    return true;
}
