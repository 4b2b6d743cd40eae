/*
 * A staging holds the copies to make before and after an operation that cannot touch GPU memory,
 * and owns the host memory and the objects that they need. The copies are messages that the process
 * sends to itself, so the PML handles every datatype and kind of memory and leaves gaps untouched.
 *
 * A failure while a staging is built is remembered and reported by smipc_staging_copy().
 */
#ifndef SMIPC_MCA_COLL_STAGING_H
#define SMIPC_MCA_COLL_STAGING_H

#include "mca/coll/polled.h"

#include "engine/progress.h"
#include "gpu/memory.h"
#include "mca/services.h"

struct smipc_mpi_buffer {
    void *address;
    size_t count;
    ompi_datatype_t *type;
};

/* Bytes from `low` past an origin on. */
struct smipc_span {
    ptrdiff_t low;
    size_t size;
};

enum smipc_phase {
    SMIPC_BEFORE,
    SMIPC_AFTER,
    SMIPC_PHASES
};

struct smipc_staging {
    struct smipc_polled polled; /* for smipc_staging_to_request() */
    ompi_communicator_t *comm;
    int error;
    struct smipc_staging_item *items;
    struct smipc_staging_copy *copies[SMIPC_PHASES];
    struct smipc_staging_conversion *conversions;
    ompi_request_t *operation; /* of a call that does not block; freed with the staging */
    bool is_copying_back;
};

static inline ptrdiff_t smipc_type_extent(const ompi_datatype_t *type)
{
    return type->super.ub - type->super.lb;
}

/* Whether any number of elements is one run of bytes that starts at the origin. */
static inline bool smipc_type_is_packed(const ompi_datatype_t *type)
{
    const ptrdiff_t size = (ptrdiff_t)type->super.size;
    return 0 == type->super.true_lb && size == type->super.true_ub &&
           size == smipc_type_extent(type);
}

static inline size_t smipc_mpi_buffer_size(struct smipc_mpi_buffer buffer)
{
    return 0 == buffer.count ? 0 : buffer.count * buffer.type->super.size;
}

/* With a block after its first. The copy that stages such a buffer then refuses it. */
static inline bool smipc_type_reaches_device(ompi_datatype_t *type, const void *address)
{
    return 0 == (type->super.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) &&
           smipc_may_be_scattered((uintptr_t)address, type->super.true_ub - type->super.true_lb) &&
           smipc_is_active() &&
           smipc_layout_reaches_device(smipc_services.layout_of(type), (uintptr_t)address);
}

static inline bool smipc_mpi_buffer_is_on_device(struct smipc_mpi_buffer buffer)
{
    return 0 != smipc_mpi_buffer_size(buffer) &&
           (smipc_is_device_memory((const char *)buffer.address + buffer.type->super.true_lb) ||
            smipc_type_reaches_device(buffer.type, buffer.address));
}

/* For a rank that can neither stage data which others are waiting for, nor tell them so. Going on
 * would hand them garbage, and returning an error would leave them hanging. */
static inline _Noreturn void smipc_staging_abandon_job(void)
{
    smipc_fatal("input-lost");
}

/* The copies travel on `comm`. Returns NULL, with a message, when out of memory. */
struct smipc_staging *smipc_staging_create(ompi_communicator_t *comm);
void smipc_staging_destroy(struct smipc_staging *staging);
/* Keeps the first error. No copy starts after one. */
void smipc_staging_note(struct smipc_staging *staging, int error);

/* These return NULL on failure. What they return lives as long as the staging. */
void *smipc_staging_allocate(struct smipc_staging *staging, size_t size);
/* A type of the same size as `type` whose bytes lie together, `offset` bytes past its origin. */
ompi_datatype_t *smipc_staging_packed_type(struct smipc_staging *staging, ompi_datatype_t *type,
                                           size_t offset);

/* What `count` elements need, with a margin at both ends, in multiples of `alignment`. */
struct smipc_span smipc_mirror_span(const ompi_datatype_t *type, size_t count, size_t alignment);
/* Host memory with the layout of `buffer`, for operations that depend on the datatype itself. */
struct smipc_mpi_buffer smipc_staging_mirror(struct smipc_staging *staging,
                                             struct smipc_mpi_buffer buffer);
void smipc_staging_retain(struct smipc_staging *staging, opal_object_t *object);
void smipc_staging_add_copy(struct smipc_staging *staging, enum smipc_phase phase,
                            struct smipc_mpi_buffer to, struct smipc_mpi_buffer from);
/* Floats to stand in for a host buffer of a 16-bit floating-point type, or NULL. The first `inputs`
 * are widened after the SMIPC_BEFORE copies, and the first `results` are narrowed back ahead of the
 * SMIPC_AFTER copies. */
float *smipc_staging_widen(struct smipc_staging *staging, struct smipc_mpi_buffer buffer,
                           size_t inputs, size_t results);

/* Makes a phase's copies and waits for them. */
int smipc_staging_copy(struct smipc_staging *staging, enum smipc_phase phase);
/* The same in steps. Finishing does not block once smipc_staging_has_copied() is true. */
void smipc_staging_post(struct smipc_staging *staging, enum smipc_phase phase);
bool smipc_staging_has_copied(const struct smipc_staging *staging, enum smipc_phase phase);
int smipc_staging_finish(struct smipc_staging *staging, enum smipc_phase phase);

/* Ends a blocking operation: copies its result unless `error` is set, and destroys the staging. */
int smipc_staging_conclude(struct smipc_staging *staging, int error);

/* Once `operation` has been started, if it is to be: true when that and then the SMIPC_AFTER
 * copies are over. Does not block. */
bool smipc_staging_advance(struct smipc_staging *staging, ompi_status_public_t *status);
/* Turns the staging into a request that does so, and that destroys it when freed. Errors go to the
 * handler of `owner`. */
ompi_request_t *smipc_staging_to_request(struct smipc_staging *staging, ompi_request_t *operation,
                                         ompi_request_type_t type, ompi_mpi_object_t owner);

/* Waits for a request and frees it, unless it is persistent, whether or not it failed. */
int smipc_wait(ompi_request_t **request, ompi_status_public_t *status);

#endif
