#include "config.h"

#include "mca/coll/staging.h"

#include "mca/float16.h"

#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Operators assign whole structs, padding included, so a mirror has a margin at both ends. */
enum {
    MIRROR_MARGIN = 64
};

struct smipc_staging_item {
    struct smipc_staging_item *next;
    opal_object_t *object;
    alignas(max_align_t) char memory[];
};

struct smipc_staging_copy {
    struct smipc_staging_copy *next;
    struct smipc_mpi_buffer to;
    struct smipc_mpi_buffer from;
    ompi_request_t *requests[2];
};

struct smipc_staging_conversion {
    struct smipc_staging_conversion *next;
    void *narrow;
    float *wide;
    size_t inputs;
    size_t results;
    bool is_bfloat16;
};

static void *allocate(size_t size)
{
    void *memory = malloc(size);
    if (NULL == memory) {
        smipc_warn("no-staging-memory", size);
    }
    return memory;
}

void smipc_staging_note(struct smipc_staging *staging, int error)
{
    if (MPI_SUCCESS == staging->error) {
        staging->error = error;
    }
}

struct smipc_staging *smipc_staging_create(ompi_communicator_t *comm)
{
    struct smipc_staging *staging = allocate(sizeof(*staging));
    if (NULL != staging) {
        *staging = (struct smipc_staging){
            .comm = OMPI_COMM_IS_INTER(comm) ? comm->c_local_comm : comm,
            .operation = MPI_REQUEST_NULL,
        };
        smipc_staging_retain(staging, (opal_object_t *)comm);
    }
    return staging;
}

void smipc_staging_destroy(struct smipc_staging *staging)
{
    if (MPI_REQUEST_NULL != staging->operation) {
        ompi_request_free(&staging->operation);
    }
    while (NULL != staging->items) {
        struct smipc_staging_item *item = staging->items;
        staging->items = item->next;
        if (NULL != item->object) {
            OBJ_RELEASE(item->object);
        }
        free(item);
    }
    free(staging);
}

void *smipc_staging_allocate(struct smipc_staging *staging, size_t size)
{
    if (MPI_SUCCESS != staging->error) {
        return NULL;
    }
    struct smipc_staging_item *item = allocate(sizeof(*item) + size);
    if (NULL == item) {
        smipc_staging_note(staging, MPI_ERR_NO_MEM);
        return NULL;
    }
    item->next = staging->items;
    item->object = NULL;
    staging->items = item;
    return item->memory;
}

void smipc_staging_retain(struct smipc_staging *staging, opal_object_t *object)
{
    if (NULL != smipc_staging_allocate(staging, 0)) {
        OBJ_RETAIN(object);
        staging->items->object = object;
    }
}

ompi_datatype_t *smipc_staging_packed_type(struct smipc_staging *staging, ompi_datatype_t *type,
                                           size_t offset)
{
    if (0 == offset && smipc_type_is_packed(type)) {
        return type;
    }
    ompi_datatype_t *packed =
        NULL != smipc_staging_allocate(staging, 0) ? ompi_datatype_create(1) : NULL;
    if (NULL == packed) {
        smipc_staging_note(staging, MPI_ERR_NO_MEM);
        return NULL;
    }
    smipc_staging_note(staging,
                       ompi_datatype_add(packed, MPI_BYTE, type->super.size, (ptrdiff_t)offset, 1));
    smipc_staging_note(staging, ompi_datatype_commit(&packed));
    staging->items->object = (opal_object_t *)packed;
    return MPI_SUCCESS == staging->error ? packed : NULL;
}

struct smipc_span smipc_mirror_span(const ompi_datatype_t *type, size_t count, size_t alignment)
{
    const ptrdiff_t last = ((ptrdiff_t)count - 1) * smipc_type_extent(type);
    const ptrdiff_t high = type->super.true_ub + (last > 0 ? last : 0) + MIRROR_MARGIN;
    const ptrdiff_t first = type->super.true_lb + (last < 0 ? last : 0) - MIRROR_MARGIN;
    /* The division rounds a negative number up. */
    const ptrdiff_t low = (first / (ptrdiff_t)alignment - 1) * (ptrdiff_t)alignment;
    return (struct smipc_span){low, smipc_round_up((size_t)(high - low), alignment)};
}

struct smipc_mpi_buffer smipc_staging_mirror(struct smipc_staging *staging,
                                             struct smipc_mpi_buffer buffer)
{
    const struct smipc_span span = smipc_mirror_span(buffer.type, buffer.count, MIRROR_MARGIN);
    char *memory = smipc_staging_allocate(staging, span.size);
    buffer.address = NULL == memory ? NULL : memory - span.low;
    return buffer;
}

static bool continues(struct smipc_mpi_buffer first, struct smipc_mpi_buffer second)
{
    return first.type == second.type &&
           (char *)first.address + (ptrdiff_t)first.count * smipc_type_extent(first.type) ==
               second.address;
}

void smipc_staging_add_copy(struct smipc_staging *staging, enum smipc_phase phase,
                            struct smipc_mpi_buffer to, struct smipc_mpi_buffer from)
{
    if (MPI_SUCCESS != staging->error || 0 == smipc_mpi_buffer_size(from)) {
        return;
    }
    struct smipc_staging_copy *previous = staging->copies[phase];
    if (NULL != previous && continues(previous->to, to) && continues(previous->from, from)) {
        previous->to.count += to.count;
        previous->from.count += from.count;
        return;
    }
    struct smipc_staging_copy *copy = smipc_staging_allocate(staging, sizeof(*copy));
    if (NULL != copy) {
        *copy = (struct smipc_staging_copy){.next = previous,
                                            .to = to,
                                            .from = from,
                                            .requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL}};
        staging->copies[phase] = copy;
        smipc_staging_retain(staging, (opal_object_t *)to.type);
        smipc_staging_retain(staging, (opal_object_t *)from.type);
    }
}

float *smipc_staging_widen(struct smipc_staging *staging, struct smipc_mpi_buffer buffer,
                           size_t inputs, size_t results)
{
    float *wide = smipc_staging_allocate(staging, buffer.count * sizeof(float));
    struct smipc_staging_conversion *added = smipc_staging_allocate(staging, sizeof(*added));
    if (NULL == added) {
        return NULL;
    }
    *added = (struct smipc_staging_conversion){.next = staging->conversions,
                                               .narrow = buffer.address,
                                               .wide = wide,
                                               .inputs = inputs,
                                               .results = results,
                                               .is_bfloat16 = smipc_type_is_bfloat16(buffer.type)};
    staging->conversions = added;
    return wide;
}

/* By value, so that no store in a loop can be taken to change the conversion. */
static void widen(struct smipc_staging_conversion conversion)
{
    for (size_t i = 0; i < conversion.inputs; i++) {
        conversion.wide[i] = smipc_load_16(conversion.narrow, i, conversion.is_bfloat16);
    }
}

static void narrow(struct smipc_staging_conversion conversion)
{
    for (size_t i = 0; i < conversion.results; i++) {
        smipc_store_16(conversion.narrow, i, conversion.is_bfloat16, conversion.wide[i]);
    }
}

static void convert(const struct smipc_staging *staging,
                    void (*direction)(struct smipc_staging_conversion))
{
    for (const struct smipc_staging_conversion *conversion = staging->conversions;
         NULL != conversion && MPI_SUCCESS == staging->error; conversion = conversion->next) {
        direction(*conversion);
    }
}

/* One thread's sends and receives pair up in order, so a tag for each thread keeps copies apart.
 * These lie at the far end of the tags that Open MPI reserves for collectives. */
static int tag_of_thread(void)
{
    static _Thread_local int tag;
    if (0 == tag) {
        tag = -INT_MAX + (int)syscall(SYS_gettid); /* glibc has gettid only from 2.30 on */
    }
    return tag;
}

static int post_copy(struct smipc_staging_copy *copy, ompi_communicator_t *comm)
{
    const int self = ompi_comm_rank(comm);
    const int tag = tag_of_thread();
    int error = MCA_PML_CALL(irecv(copy->to.address, copy->to.count, copy->to.type, self, tag, comm,
                                   &copy->requests[0]));
    if (MPI_SUCCESS != error) {
        copy->requests[0] = MPI_REQUEST_NULL;
        return error;
    }
    error = MCA_PML_CALL(isend(copy->from.address, copy->from.count, copy->from.type, self, tag,
                               MCA_PML_BASE_SEND_STANDARD, comm, &copy->requests[1]));
    if (MPI_SUCCESS != error) {
        copy->requests[1] = MPI_REQUEST_NULL;
        ompi_request_cancel(copy->requests[0]);
    }
    return error;
}

void smipc_staging_post(struct smipc_staging *staging, enum smipc_phase phase)
{
    if (SMIPC_AFTER == phase) {
        convert(staging, narrow);
    }
    for (struct smipc_staging_copy *copy = staging->copies[phase];
         NULL != copy && MPI_SUCCESS == staging->error; copy = copy->next) {
        smipc_staging_note(staging, post_copy(copy, staging->comm));
    }
}

bool smipc_staging_has_copied(const struct smipc_staging *staging, enum smipc_phase phase)
{
    for (const struct smipc_staging_copy *copy = staging->copies[phase]; NULL != copy;
         copy = copy->next) {
        if (!REQUEST_COMPLETE(copy->requests[0]) || !REQUEST_COMPLETE(copy->requests[1])) {
            return false;
        }
    }
    return true;
}

int smipc_wait(ompi_request_t **request, ompi_status_public_t *status)
{
    if (MPI_REQUEST_NULL == *request) {
        return MPI_SUCCESS;
    }
    const int error = ompi_request_wait(request, status);
    if (MPI_REQUEST_NULL != *request && !(*request)->req_persistent) {
        ompi_request_free(request);
    }
    return error;
}

int smipc_staging_finish(struct smipc_staging *staging, enum smipc_phase phase)
{
    for (struct smipc_staging_copy *copy = staging->copies[phase]; NULL != copy;
         copy = copy->next) {
        smipc_staging_note(staging, smipc_wait(&copy->requests[0], MPI_STATUS_IGNORE));
        smipc_staging_note(staging, smipc_wait(&copy->requests[1], MPI_STATUS_IGNORE));
    }
    if (SMIPC_BEFORE == phase) {
        convert(staging, widen);
    }
    return staging->error;
}

int smipc_staging_copy(struct smipc_staging *staging, enum smipc_phase phase)
{
    smipc_staging_post(staging, phase);
    return smipc_staging_finish(staging, phase);
}

int smipc_staging_conclude(struct smipc_staging *staging, int error)
{
    smipc_staging_note(staging, error);
    error = smipc_staging_copy(staging, SMIPC_AFTER);
    smipc_staging_destroy(staging);
    return error;
}
