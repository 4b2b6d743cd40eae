/* MPI_Pack, MPI_Unpack and their external forms, with either buffer in GPU memory. */
#include "config.h"

#include "preload/handler.h"

/* A call's two buffers. `packed` is what is left of the packed one; `typed` may be empty. */
struct packing {
    struct smipc_mpi_buffer typed;
    struct smipc_mpi_buffer packed;
};

static struct packing describe(const void *buffer, MPI_Count count, MPI_Datatype type,
                               const void *packed, MPI_Count size, MPI_Count position)
{
    const bool valid = NULL != packed && position >= 0 && position < size;
    return (struct packing){
        .typed = smipc_user_buffer(buffer, valid ? count : 0, type),
        .packed = {(char *)packed + position, valid ? (size_t)(size - position) : 0, MPI_BYTE},
    };
}

static bool has_device_buffer(struct packing packing)
{
    return 0 != smipc_mpi_buffer_size(packing.typed) &&
           (smipc_mpi_buffer_is_on_device(packing.typed) ||
            smipc_mpi_buffer_is_on_device(packing.packed));
}

/* Open MPI reports a packed buffer that is too short before it touches either. */
static bool is_native_copy(struct packing *packing, MPI_Comm comm)
{
    const size_t available = packing->packed.count;
    packing->packed.count = smipc_mpi_buffer_size(packing->typed);
    return !ompi_comm_invalid(comm) && packing->packed.count <= available &&
           has_device_buffer(*packing);
}

static int copy_native(struct packing packing, bool packs, MPI_Comm comm)
{
    struct smipc_staging *staging = smipc_staging_create(comm);
    if (NULL == staging) {
        return MPI_ERR_NO_MEM;
    }
    smipc_staging_add_copy(staging, SMIPC_AFTER, packs ? packing.packed : packing.typed,
                           packs ? packing.typed : packing.packed);
    return smipc_staging_conclude(staging, MPI_SUCCESS);
}

/* The external format needs conversions that only Open MPI's CPU code makes. */
struct conversion {
    struct smipc_staging *staging;
    struct packing user;
    struct packing host;
    bool packs;
};

static int begin_conversion(struct conversion *conversion, const char *format)
{
    const bool packs = conversion->packs;
    struct packing *user = &conversion->user;
    if (NULL == MPI_COMM_SELF->c_pml_comm) {
        smipc_warn("no-world-model");
        return MPI_ERR_UNSUPPORTED_OPERATION;
    }
    MPI_Aint element_size = 0;
    const int error = ompi_datatype_pack_external_size(format, 1, user->typed.type, &element_size);
    if (MPI_SUCCESS != error) {
        return error;
    }
    const size_t external_size = user->typed.count * (size_t)element_size;
    /* Open MPI 4.1 packs some types at their native size, whatever it says they take. */
    const size_t native_size = smipc_mpi_buffer_size(user->typed);
    const size_t bound = external_size > native_size ? external_size : native_size;
    user->packed.count = bound < user->packed.count ? bound : user->packed.count;

    struct smipc_staging *staging = smipc_staging_create(MPI_COMM_SELF);
    if (NULL == staging) {
        return MPI_ERR_NO_MEM;
    }
    struct packing *host = &conversion->host;
    conversion->staging = staging;
    host->typed = smipc_staging_mirror(staging, user->typed);
    host->packed = smipc_staging_mirror(staging, user->packed);
    smipc_staging_add_copy(staging, SMIPC_BEFORE, packs ? host->typed : host->packed,
                           packs ? user->typed : user->packed);
    return smipc_staging_copy(staging, SMIPC_BEFORE);
}

static int abandon_conversion(const struct conversion *conversion, int error)
{
    if (NULL != conversion->staging) {
        smipc_staging_destroy(conversion->staging);
    }
    return error;
}

/* `converted` is the number of packed bytes that Open MPI wrote or read. */
static int end_conversion(struct conversion *conversion, size_t converted, const char *call)
{
    const bool packs = conversion->packs;
    conversion->host.packed.count = converted;
    smipc_staging_add_copy(conversion->staging, SMIPC_AFTER,
                           packs ? conversion->user.packed : conversion->user.typed,
                           packs ? conversion->host.packed : conversion->host.typed);
    const int error = smipc_staging_conclude(conversion->staging, MPI_SUCCESS);
    return MPI_SUCCESS == error ? error : smipc_raise_without_handle(error, call);
}

/* MPI declares the buffer that is read const. */
#define PACKS _Generic(buffer, const void * : true, default : false)
#define DESCRIBE describe(buffer, count, type, packed, size, NULL != position ? *position : -1)

#define DEFINE_NATIVE(name, parameters, arguments)                                                 \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        struct packing packing = DESCRIBE;                                                         \
        if (NULL == position || !is_native_copy(&packing, comm)) {                                 \
            return real arguments;                                                                 \
        }                                                                                          \
        const int error = copy_native(packing, PACKS, comm);                                       \
        if (MPI_SUCCESS == error) {                                                                \
            *position += (__typeof__(size))packing.packed.count;                                   \
        }                                                                                          \
        return SMIPC_RAISE(comm, error, "MPI_" #name);                                             \
    }

#define DEFINE_EXTERNAL(name, parameters, arguments)                                               \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        struct conversion conversion = {.user = DESCRIBE, .packs = PACKS};                         \
        if (NULL == position || !has_device_buffer(conversion.user)) {                             \
            return real arguments;                                                                 \
        }                                                                                          \
        __typeof__(size) *const user_position = position;                                          \
        __typeof__(size) converted = 0;                                                            \
        int error = begin_conversion(&conversion, format);                                         \
        buffer = conversion.host.typed.address;                                                    \
        packed = conversion.host.packed.address;                                                   \
        size = (__typeof__(size))conversion.host.packed.count;                                     \
        position = &converted;                                                                     \
        error = MPI_SUCCESS == error ? real arguments                                              \
                                     : smipc_raise_without_handle(error, "MPI_" #name);            \
        if (MPI_SUCCESS != error) {                                                                \
            return abandon_conversion(&conversion, error);                                         \
        }                                                                                          \
        error = end_conversion(&conversion, (size_t)converted, "MPI_" #name);                      \
        *user_position += MPI_SUCCESS == error ? converted : 0;                                    \
        return error;                                                                              \
    }

SMIPC_IN_EACH_WIDTH(SMIPC_PACK_CALLS, DEFINE_NATIVE)
SMIPC_IN_EACH_WIDTH(SMIPC_EXTERNAL_PACK_CALLS, DEFINE_EXTERNAL)
