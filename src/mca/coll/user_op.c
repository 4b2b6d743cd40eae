/*
 * Stands between Open MPI's algorithms and an operator of the program's.
 *
 * Those algorithms pass the operator temporaries from malloc, which a kernel cannot use. And some
 * size them as if each element lay between its origin and the next one's. So they get the elements
 * packed, and an operator of smipc's. That unpacks both operands into memory of its own, calls the
 * program's operator with the program's datatype, and packs the result.
 */
#include "config.h"

#include "mca/coll/coll.h"

#include "engine/collectives.h"
#include "mca/services.h"

#include "ompi/op/op.h"

enum {
    PIECE_SIZE = SMIPC_MIB, /* bounds what is unpacked at once, unless one element is larger */
    ALIGNMENT = 256         /* as of cudaMalloc memory */
};

/* An operator is told nothing but the datatype, so that carries the rest. */
typedef struct smipc_coll_packed_type {
    ompi_datatype_t super;
    ompi_datatype_t *type; /* the program's, as is `op`; the call keeps both alive */
    ompi_op_t *op;
    const void *gpu_address; /* NULL if this rank has passed only host memory */
} smipc_coll_packed_type_t;

static OBJ_CLASS_INSTANCE(smipc_coll_packed_type_t, ompi_datatype_t, NULL, NULL);

static void reduce_piece(const smipc_coll_packed_type_t *packed, const char *in, char *inout,
                         size_t count, char *const origins[2])
{
    const size_t size = count * packed->type->super.size;
    smipc_buffer_t unpacked_in;
    smipc_buffer_t unpacked_inout;

    smipc_services.describe(&unpacked_in, origins[0], count, packed->type);
    smipc_services.describe(&unpacked_inout, origins[1], count, packed->type);
    smipc_buffer_write(&unpacked_in, 0, size, in);
    smipc_buffer_write(&unpacked_inout, 0, size, inout);
    ompi_op_reduce(packed->op, origins[0], origins[1], count, packed->type);
    smipc_buffer_read(&unpacked_inout, 0, size, inout);
}

static void reduce_packed(void *in, void *inout, int *length, ompi_datatype_t **type)
{
    const smipc_coll_packed_type_t *packed = (const smipc_coll_packed_type_t *)*type;
    const size_t count = (size_t)*length;
    const size_t stride = smipc_max((size_t)labs(smipc_type_extent(packed->type)), 1);
    const size_t step = smipc_min(count, smipc_max(PIECE_SIZE / stride, 1));

    if (0 == count) {
        return;
    }

    const struct smipc_span span = smipc_mirror_span(packed->type, step, ALIGNMENT);
    const size_t size = 2 * span.size + ALIGNMENT;
    smipc_pinned_t *pinned =
        NULL != packed->gpu_address ? smipc_borrow_pinned(packed->gpu_address, size) : NULL;
    char *memory = NULL != pinned ? pinned->memory : smipc_allocate(size);
    char *first = memory + (-(uintptr_t)memory % ALIGNMENT);
    char *const origins[] = {first - span.low, first + span.size - span.low};

    for (size_t done = 0; done < count; done += step) {
        const size_t offset = done * packed->type->super.size;

        reduce_piece(packed, (const char *)in + offset, (char *)inout + offset,
                     smipc_min(step, count - done), origins);
    }
    NULL != pinned ? SMIPC_LOCKED(smipc_pinned_put(pinned)) : free(memory);
}

static const void *find_gpu_address(const struct smipc_coll_call *call)
{
    const struct smipc_coll_buffer *buffer =
        SMIPC_COLL_HOST != call->send.memory ? &call->send : &call->receive;

    return SMIPC_COLL_HOST != buffer->memory
               ? (const char *)buffer->base + buffer->type->super.true_lb
               : NULL;
}

bool smipc_coll_needs_packed_operands(const struct smipc_coll_call *call)
{
    if (NULL == call->op || ompi_op_is_intrinsic(call->op) || 0 == call->send.type->super.size) {
        return false;
    }
    /* This one has no temporaries, and both processors can use managed memory. */
    if (SMIPC_COLL_REDUCE_LOCAL == call->kind) {
        return smipc_coll_is_on_device(&call->send) || smipc_coll_is_on_device(&call->receive);
    }

    const ompi_datatype_t *type = call->send.type;

    return smipc_coll_has_gpu_memory(call) || 0 != type->super.true_lb ||
           type->super.true_ub > smipc_type_extent(type);
}

/* Gives the staging the only reference to a new object. False on failure. */
static bool hand_over(struct smipc_staging *staging, opal_object_t *object)
{
    if (NULL == object) {
        smipc_staging_note(staging, MPI_ERR_NO_MEM);
        return false;
    }
    smipc_staging_retain(staging, object);
    if (MPI_SUCCESS != staging->error) {
        OBJ_RELEASE(object);
        return false;
    }
    (void)opal_obj_update(object, -1);
    return true;
}

static ompi_datatype_t *create_type(const struct smipc_coll_call *call,
                                    struct smipc_staging *staging)
{
    smipc_coll_packed_type_t *packed = OBJ_NEW(smipc_coll_packed_type_t);

    if (!hand_over(staging, (opal_object_t *)packed)) {
        return NULL;
    }
    packed->type = call->send.type;
    packed->op = call->op;
    packed->gpu_address = find_gpu_address(call);

    ompi_datatype_t *type = &packed->super;

    if (OPAL_SUCCESS != opal_datatype_create_desc(&type->super, 1) ||
        OMPI_SUCCESS != ompi_datatype_add(type, MPI_BYTE, packed->type->super.size, 0, 1) ||
        OMPI_SUCCESS != ompi_datatype_commit(&type)) {
        smipc_staging_note(staging, MPI_ERR_NO_MEM);
        return NULL;
    }
    return type;
}

ompi_datatype_t *smipc_coll_wrap_operator(struct smipc_coll_call *call,
                                          struct smipc_staging *staging)
{
    ompi_datatype_t *type = create_type(call, staging);
    ompi_op_t *op = OBJ_NEW(ompi_op_t);

    if (!hand_over(staging, (opal_object_t *)op)) {
        return NULL;
    }
    /* The ranks choose their algorithm by these, and some may call the program's
     * operator itself. */
    op->o_flags = call->op->o_flags &
                  (OMPI_OP_FLAGS_ASSOC | OMPI_OP_FLAGS_FLOAT_ASSOC | OMPI_OP_FLAGS_COMMUTE);
    /* The constness of the first parameter depends on the version of Open MPI. */
    op->o_func.c_fn = (ompi_op_c_handler_fn_t *)(void (*)(void))reduce_packed;
    call->op = op;
    return type;
}
