/*
 * Keeps the arguments of a call that smipc reads after it has returned.
 *
 * The standard lets the program free datatypes and operators at once. It does not let it free the
 * arrays, but Open MPI's own algorithms have read them by then, and mpi4py relies on that.
 */
#include "config.h"

#include "mca/coll/coll.h"

#include "mca/topology.h"

#include "ompi/op/op.h"

#include <string.h>

/* The length of each of the buffer's arrays. With 0, none of its arguments need be valid. */
static int count_entries(const struct smipc_coll_call *call, const struct smipc_coll_buffer *buffer)
{
    return call->kind >= SMIPC_COLL_NEIGHBOR_ALLGATHER
               ? smipc_count_neighbours(call->module->comm, buffer == &call->receive)
               : buffer->blocks;
}

static bool has_derived_type(const struct smipc_coll_call *call,
                             const struct smipc_coll_buffer *buffer)
{
    const int entries = count_entries(call, buffer);

    for (int i = 0; i < entries && (0 == i || NULL != buffer->types); i++) {
        const ompi_datatype_t *type = NULL != buffer->types ? buffer->types[i] : buffer->type;

        if (NULL != type && !ompi_datatype_is_predefined(type)) {
            return true;
        }
    }
    return false;
}

static bool has_type_arrays(const struct smipc_coll_call *call)
{
    return SMIPC_COLL_ALLTOALLW == call->kind || SMIPC_COLL_NEIGHBOR_ALLTOALLW == call->kind;
}

bool smipc_coll_must_keep_arguments(const struct smipc_coll_call *call)
{
    return (SMIPC_COLL_PERSISTENT == call->form || has_type_arrays(call)) &&
           ((NULL != call->op && !ompi_op_is_intrinsic(call->op)) ||
            has_derived_type(call, &call->send) || has_derived_type(call, &call->receive));
}

static void *duplicate(const void *values, int entries, size_t width)
{
    const size_t size = (size_t)entries * width;

    return NULL == values ? NULL : memcpy(smipc_allocate(size), values, size);
}

static void keep_array(struct smipc_array *array, int entries)
{
    array->values =
        duplicate(array->values, entries, array->is_wide ? sizeof(ptrdiff_t) : sizeof(int));
}

static void retain_type(ompi_datatype_t *type)
{
    if (NULL != type) {
        OMPI_DATATYPE_RETAIN(type);
    }
}

static void release_type(ompi_datatype_t *type)
{
    if (NULL != type) {
        OMPI_DATATYPE_RELEASE(type);
    }
}

static void keep_buffer(const struct smipc_coll_call *call, struct smipc_coll_buffer *buffer)
{
    const int entries = count_entries(call, buffer);

    if (0 == entries) {
        return;
    }
    keep_array(&buffer->counts, entries);
    keep_array(&buffer->displacements, entries);
    buffer->types = duplicate(buffer->types, entries, sizeof(MPI_Datatype));
    retain_type(buffer->type);
    for (int i = 0; NULL != buffer->types && i < entries; i++) {
        retain_type(buffer->types[i]);
    }
    buffer->kept_entries = entries;
}

static void release_buffer(const struct smipc_coll_buffer *buffer)
{
    if (0 == buffer->kept_entries) {
        return;
    }
    release_type(buffer->type);
    for (int i = 0; NULL != buffer->types && i < buffer->kept_entries; i++) {
        release_type(buffer->types[i]);
    }
    free((void *)buffer->types);
    free((void *)buffer->displacements.values);
    free((void *)buffer->counts.values);
}

void smipc_coll_keep_arguments(struct smipc_coll_call *call)
{
    keep_buffer(call, &call->send);
    keep_buffer(call, &call->receive);
    keep_array(&call->counts, ompi_comm_size(call->module->comm));
    if (NULL != call->op) {
        OBJ_RETAIN(call->op);
    }
}

void smipc_coll_release_arguments(struct smipc_coll_call *call)
{
    release_buffer(&call->send);
    release_buffer(&call->receive);
    free((void *)call->counts.values);
    if (NULL != call->op) {
        OBJ_RELEASE(call->op);
    }
}

void smipc_coll_lend_type_arrays(const struct smipc_coll_call *call,
                                 ompi_coll_base_nbc_request_t *request)
{
    if (!has_type_arrays(call)) {
        return;
    }
    if (NULL != SMIPC_RETAINED_TYPES(request).stypes) {
        SMIPC_RETAINED_TYPES(request).stypes = call->send.types;
    }
    if (NULL != SMIPC_RETAINED_TYPES(request).rtypes) {
        SMIPC_RETAINED_TYPES(request).rtypes = call->receive.types;
    }
}
