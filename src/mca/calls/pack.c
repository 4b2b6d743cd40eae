#include "config.h"

#include "mca/compat.h"

#include "mca/calls/pack.h"

#include "mca/coll/staging.h"
#include "mca/compat_mpi.h"
#include "mca/services.h"

#include "engine/messages.h"
#include "util/tuning.h"

#include "opal/datatype/opal_datatype_internal.h"
#include "opal/util/arch.h"

#include <dlfcn.h>
#include <string.h>

enum {
    COMPLETE = 1 /* what a convertor returns once it has converted everything */
};

/* One call of the convertor. */
struct conversion {
    opal_convertor_t *convertor;
    struct iovec *pieces; /* of the packed side */
    uint32_t *piece_count;
    size_t *converted;
    bool packs;
};

struct sides {
    struct smipc_mpi_buffer typed;
    struct smipc_mpi_buffer packed;
};

static __typeof__(opal_convertor_pack) *pack_beneath;
static __typeof__(opal_convertor_unpack) *unpack_beneath;

/* Where this file is linked into libmpi, a call by name would be rebound, and come back here. */
void smipc_convertor_find(void *library)
{
    pack_beneath = dlsym(library, "opal_convertor_pack");
    unpack_beneath = dlsym(library, "opal_convertor_unpack");
    smipc_require(NULL != pack_beneath && NULL != unpack_beneath, "dlsym");
}

static int32_t call_convertor(struct conversion call)
{
    return (call.packs ? pack_beneath : unpack_beneath)(call.convertor, call.pieces,
                                                        call.piece_count, call.converted);
}

#if SMIPC_CONVERTOR_ASSIGNS_NUMBERS

static void *copy_bytes(void *to, const void *from, size_t size, opal_convertor_t *convertor)
{
    (void)convertor;
    return memcpy(to, from, size);
}

/* On x86 the assignment of a long double copies 10 of 16 bytes, and so cuts an MPI_REAL16 short.
 * A convertor that takes its memory for an accelerator's makes every copy through a function. */
static int32_t convert_on_cpu(struct conversion call)
{
    const uint32_t widest = 1U << OPAL_DATATYPE_FLOAT16 | 1U << OPAL_DATATYPE_LONG_DOUBLE_COMPLEX;
    opal_convertor_t *convertor = call.convertor;
    const memcpy_fct_t own_copy = convertor->cbmemcpy;

    if (NULL == convertor->pDesc || 0 == (convertor->pDesc->bdt_used & widest) ||
        0 != (convertor->flags & CONVERTOR_ACCELERATOR)) {
        return call_convertor(call);
    }
    convertor->flags |= CONVERTOR_ACCELERATOR;
    convertor->cbmemcpy = copy_bytes;

    const int32_t result = call_convertor(call);

    convertor->flags &= ~(uint32_t)CONVERTOR_ACCELERATOR;
    convertor->cbmemcpy = own_copy;
    return result;
}

#else

static int32_t convert_on_cpu(struct conversion call)
{
    return call_convertor(call);
}

#endif

/* The MPI calls convert all at once. Those parts of Open MPI that work piece by piece get only host
 * memory from smipc's components. */
static bool find_sides(struct conversion call, struct sides *sides)
{
    opal_convertor_t *convertor = call.convertor;
    size_t size = 0;

    if (0 != convertor->bConverted || 0 == convertor->local_size || 1 != *call.piece_count ||
        NULL == call.pieces->iov_base) {
        return false;
    }
    opal_convertor_get_packed_size(convertor, &size);
    *sides = (struct sides){
        .typed = {convertor->pBaseBuf, convertor->count, (ompi_datatype_t *)convertor->pDesc},
        .packed = {call.pieces->iov_base, size, MPI_BYTE},
    };
    return size <= call.pieces->iov_len;
}

/* Fails if another thread has dropped the last reference, and is about to close it. */
static bool retain_if_alive(ompi_communicator_t *comm)
{
    opal_object_t *object = (opal_object_t *)comm;
    int32_t seen = object->obj_reference_count;

    while (0 != seen) {
        if (opal_atomic_compare_exchange_strong_32(&object->obj_reference_count, &seen, seen + 1)) {
            return true;
        }
    }
    return false;
}

/* A staging's copies travel on a communicator, and any will do. A program that has only sessions
 * has no MPI_COMM_SELF. Returns a new reference, or NULL. */
static ompi_communicator_t *borrow_communicator(void)
{
    ompi_communicator_t *found = NULL;
    size_t cursor = 0;

    if (NULL != MPI_COMM_SELF->c_pml_comm) {
        OBJ_RETAIN(MPI_COMM_SELF);
        return MPI_COMM_SELF;
    }
    smipc_lock();
    for (smipc_comm_t *open = NULL; NULL == found && NULL != (open = smipc_comm_next(&cursor));) {
        ompi_communicator_t *comm = open->communicator;

        if (NULL != comm && NULL != comm->c_pml_comm && OMPI_COMM_IS_INTRA(comm) &&
            retain_if_alive(comm)) {
            found = comm;
        }
    }
    smipc_unlock();
    return found;
}

static struct smipc_staging *create_staging(void)
{
    ompi_communicator_t *comm = borrow_communicator();

    if (NULL == comm) {
        smipc_warn("no-communicator");
        return NULL;
    }

    struct smipc_staging *staging = smipc_staging_create(comm);

    OBJ_RELEASE(comm); /* NOLINT(clang-analyzer-unix.Malloc): the staging has a reference */
    return staging;
}

/* In the native format, packing is a plain copy between the two datatypes. */
static bool is_native(struct conversion call)
{
    return opal_local_arch == call.convertor->remoteArch;
}

static void note_copied(struct conversion call, size_t size)
{
    call.convertor->bConverted = size;
    call.convertor->flags |= CONVERTOR_COMPLETED;
    call.pieces->iov_len = size;
    *call.converted = size;
}

static bool copy_directly(struct conversion call, struct sides user)
{
    smipc_buffer_t typed;
    smipc_buffer_t packed;

    smipc_services.describe(&typed, user.typed.address, user.typed.count, user.typed.type);
    smipc_services.describe(&packed, user.packed.address, user.packed.count, user.packed.type);
    note_copied(call, user.packed.count);
    return SMIPC_OK == (call.packs ? smipc_copy(&packed, &typed) : smipc_copy(&typed, &packed));
}

/* As a message to this process, whose fragments overlap on their way through pinned memory. */
static int copy_as_message(struct conversion call, struct sides user, struct smipc_staging *staging)
{
    smipc_staging_add_copy(staging, SMIPC_AFTER, call.packs ? user.packed : user.typed,
                           call.packs ? user.typed : user.packed);
    note_copied(call, user.packed.count);
    return MPI_SUCCESS;
}

static struct smipc_mpi_buffer on_host(struct smipc_staging *staging,
                                       struct smipc_mpi_buffer buffer)
{
    return smipc_mpi_buffer_is_on_device(buffer) ? smipc_staging_mirror(staging, buffer) : buffer;
}

static void copy_if_apart(struct smipc_staging *staging, enum smipc_phase phase,
                          struct smipc_mpi_buffer to, struct smipc_mpi_buffer from)
{
    if (to.address != from.address) {
        smipc_staging_add_copy(staging, phase, to, from);
    }
}

/* The external format needs conversions that only Open MPI's CPU code makes. */
static int convert_on_host(struct conversion call, struct sides user, struct smipc_staging *staging)
{
    struct sides host = {on_host(staging, user.typed), on_host(staging, user.packed)};

    copy_if_apart(staging, SMIPC_BEFORE, call.packs ? host.typed : host.packed,
                  call.packs ? user.typed : user.packed);

    const int error = smipc_staging_copy(staging, SMIPC_BEFORE);

    if (MPI_SUCCESS != error) {
        return error;
    }
    call.convertor->pBaseBuf = host.typed.address;
    *call.pieces = (struct iovec){host.packed.address, host.packed.count};

    const int32_t result = convert_on_cpu(call);

    call.convertor->pBaseBuf = user.typed.address;
    call.pieces->iov_base = user.packed.address;
    host.packed.count = smipc_min(host.packed.count, *call.converted);
    copy_if_apart(staging, SMIPC_AFTER, call.packs ? user.packed : user.typed,
                  call.packs ? host.packed : host.typed);
    return COMPLETE == result ? MPI_SUCCESS : MPI_ERR_UNKNOWN;
}

static bool convert_with_staging(struct conversion call, struct sides user)
{
    struct smipc_staging *staging = create_staging();

    if (NULL == staging) {
        return false;
    }

    const int error = is_native(call) ? copy_as_message(call, user, staging)
                                      : convert_on_host(call, user, staging);

    return MPI_SUCCESS == smipc_staging_conclude(staging, error);
}

/* Most functions with "pack" in their names hand a failure to the program. The others, such as
 * MPI_Sendrecv_replace, would go on with bytes that were never written. */
static void require_report(const void *caller)
{
    Dl_info function = {0};
    const char *name =
        0 != dladdr(caller, &function) && NULL != function.dli_sname ? function.dli_sname : "";

    if (NULL == strcasestr(name, "pack")) {
        smipc_staging_abandon_job();
    }
    if (SMIPC_UNPACK_DROPS_ERRORS && NULL != strstr(name, "MPI_Unpack")) {
        smipc_fatal("unpack-failed");
    }
}

static int32_t convert(struct conversion call, const void *caller)
{
    struct sides user;

    if (!smipc_is_active() || !find_sides(call, &user) ||
        !(smipc_mpi_buffer_is_on_device(user.typed) ||
          smipc_mpi_buffer_is_on_device(user.packed))) {
        return convert_on_cpu(call);
    }
    if (is_native(call) && user.packed.count <= smipc_tuning.waiter_batch_max
            ? copy_directly(call, user)
            : convert_with_staging(call, user)) {
        return COMPLETE;
    }
    require_report(caller);
    *call.converted = 0;
    return OPAL_ERROR;
}

int32_t smipc_convertor_pack(opal_convertor_t *convertor, struct iovec *iov, uint32_t *out_size,
                             size_t *max_data)
{
    return convert((struct conversion){convertor, iov, out_size, max_data, .packs = true},
                   __builtin_return_address(0));
}

int32_t smipc_convertor_unpack(opal_convertor_t *convertor, struct iovec *iov, uint32_t *out_size,
                               size_t *max_data)
{
    return convert((struct conversion){convertor, iov, out_size, max_data, .packs = false},
                   __builtin_return_address(0));
}
