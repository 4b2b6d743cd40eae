/* MPI_Pack, MPI_Unpack and their external forms, with either buffer in GPU memory. */
#include "config.h"

#include "preload/handler.h"

/* A call's two buffers. `packed` is what is left of the packed one; `typed` may be empty. */
struct packing {
    struct smipc_mpi_buffer typed;
    struct smipc_mpi_buffer packed;
};

static struct packing describe(const void *buffer, int count, MPI_Datatype type, const void *packed,
                               MPI_Aint size, MPI_Aint position)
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

static int copy_native(struct smipc_mpi_buffer to, struct smipc_mpi_buffer from, int *position,
                       MPI_Comm comm, const char *call)
{
    struct smipc_staging *staging = smipc_staging_create(comm);
    int error = MPI_ERR_NO_MEM;
    if (NULL != staging) {
        smipc_staging_add_copy(staging, SMIPC_AFTER, to, from);
        error = smipc_staging_conclude(staging, MPI_SUCCESS);
    }
    if (MPI_SUCCESS == error) {
        *position += (int)smipc_mpi_buffer_size(from);
    }
    return SMIPC_RAISE(comm, error, call);
}

int smipc_handle_Pack(__typeof__(PMPI_Pack) *real, const void *buffer, int count, MPI_Datatype type,
                      void *packed, int size, int *position, MPI_Comm comm)
{
    struct packing packing = describe(buffer, count, type, packed, size, position ? *position : -1);
    if (NULL == position || !is_native_copy(&packing, comm)) {
        return real(buffer, count, type, packed, size, position, comm);
    }
    return copy_native(packing.packed, packing.typed, position, comm, "MPI_Pack");
}

int smipc_handle_Unpack(__typeof__(PMPI_Unpack) *real, const void *packed, int size, int *position,
                        void *buffer, int count, MPI_Datatype type, MPI_Comm comm)
{
    struct packing packing = describe(buffer, count, type, packed, size, position ? *position : -1);
    if (NULL == position || !is_native_copy(&packing, comm)) {
        return real(packed, size, position, buffer, count, type, comm);
    }
    return copy_native(packing.typed, packing.packed, position, comm, "MPI_Unpack");
}

/* The external format needs conversions that only Open MPI's CPU code makes. */
struct conversion {
    struct smipc_staging *staging;
    struct packing user;
    struct packing host;
    MPI_Aint converted;
};

static int begin_conversion(struct conversion *conversion, const char *format, bool packs)
{
    struct packing *user = &conversion->user;
    if (NULL == MPI_COMM_SELF->c_pml_comm) {
        smipc_warn("no-world-model");
        return MPI_ERR_UNSUPPORTED_OPERATION;
    }
    MPI_Aint external_size = 0;
    const int error = ompi_datatype_pack_external_size(format, (int)user->typed.count,
                                                       user->typed.type, &external_size);
    if (MPI_SUCCESS != error) {
        return error;
    }
    /* Open MPI 4.1 packs some types at their native size, whatever it says they take. */
    const size_t native_size = smipc_mpi_buffer_size(user->typed);
    const size_t bound = (size_t)external_size > native_size ? (size_t)external_size : native_size;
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

static int end_conversion(const struct conversion *conversion, struct smipc_mpi_buffer to,
                          struct smipc_mpi_buffer from, MPI_Aint *position, const char *call)
{
    smipc_staging_add_copy(conversion->staging, SMIPC_AFTER, to, from);
    const int error = smipc_staging_conclude(conversion->staging, MPI_SUCCESS);
    if (MPI_SUCCESS != error) {
        return smipc_raise_without_handle(error, call);
    }
    *position += conversion->converted;
    return MPI_SUCCESS;
}

int smipc_handle_Pack_external(__typeof__(PMPI_Pack_external) *real, const char *format,
                               const void *buffer, int count, MPI_Datatype type, void *packed,
                               MPI_Aint size, MPI_Aint *position)
{
    static const char call[] = "MPI_Pack_external";
    struct conversion conversion = {
        .user = describe(buffer, count, type, packed, size, position ? *position : -1)};
    if (NULL == position || !has_device_buffer(conversion.user)) {
        return real(format, buffer, count, type, packed, size, position);
    }
    struct packing *host = &conversion.host;
    int error = begin_conversion(&conversion, format, true);
    error = MPI_SUCCESS != error
                ? smipc_raise_without_handle(error, call)
                : real(format, host->typed.address, count, type, host->packed.address,
                       (MPI_Aint)host->packed.count, &conversion.converted);
    if (MPI_SUCCESS != error) {
        return abandon_conversion(&conversion, error);
    }
    host->packed.count = (size_t)conversion.converted;
    return end_conversion(&conversion, conversion.user.packed, host->packed, position, call);
}

int smipc_handle_Unpack_external(__typeof__(PMPI_Unpack_external) *real, const char *format,
                                 const void *packed, MPI_Aint size, MPI_Aint *position,
                                 void *buffer, int count, MPI_Datatype type)
{
    static const char call[] = "MPI_Unpack_external";
    struct conversion conversion = {
        .user = describe(buffer, count, type, packed, size, position ? *position : -1)};
    if (NULL == position || !has_device_buffer(conversion.user)) {
        return real(format, packed, size, position, buffer, count, type);
    }
    const struct packing *host = &conversion.host;
    int error = begin_conversion(&conversion, format, false);
    error = MPI_SUCCESS != error ? smipc_raise_without_handle(error, call)
                                 : real(format, host->packed.address, (MPI_Aint)host->packed.count,
                                        &conversion.converted, host->typed.address, count, type);
    if (MPI_SUCCESS != error) {
        return abandon_conversion(&conversion, error);
    }
    return end_conversion(&conversion, conversion.user.typed, host->typed, position, call);
}
