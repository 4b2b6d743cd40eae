/* MPI-IO on GPU memory, through a host copy with the same layout. */
#include "config.h"

#include "preload/handler.h"

#include <pthread.h>

#include "ompi/file/file.h"

/* What to read or write in place of the caller's buffer. */
struct access {
    struct smipc_staging *staging; /* NULL for host memory */
    MPI_File file;
    void *buffer;
    int error;
    struct access *next;
};

/* A file has at most one split collective under way. */
static pthread_mutex_t split_lock = PTHREAD_MUTEX_INITIALIZER;
static struct access *split_accesses;

/* After a failure the access goes ahead with no data, since other ranks may be waiting for it. */
static struct access prepare(MPI_File file, const void *buffer, MPI_Count count, MPI_Datatype type,
                             bool reads)
{
    struct access access = {.file = file, .buffer = (void *)buffer};
    const struct smipc_mpi_buffer device = smipc_user_buffer(buffer, count, type);
    if (ompi_file_invalid(file) || !smipc_mpi_buffer_is_on_device(device)) {
        return access;
    }
    access.staging = smipc_staging_create(file->f_comm);
    access.error = MPI_ERR_NO_MEM;
    if (NULL != access.staging) {
        const struct smipc_mpi_buffer host = smipc_staging_mirror(access.staging, device);
        access.buffer = host.address;
        /* Also for a read: one that meets the end of the file must leave the rest as it was, and
         * the status of a collective read does not say where that was. */
        smipc_staging_add_copy(access.staging, SMIPC_BEFORE, host, device);
        if (reads) {
            smipc_staging_add_copy(access.staging, SMIPC_AFTER, device, host);
        }
        access.error = smipc_staging_copy(access.staging, SMIPC_BEFORE);
    }
    return access;
}

/* `error` is Open MPI's, which it has raised already. */
static int conclude(struct access access, int error, const char *call)
{
    if (NULL != access.staging) {
        access.error = smipc_staging_conclude(access.staging, error);
    }
    if (MPI_SUCCESS != error || MPI_SUCCESS == access.error) {
        return error;
    }
    return SMIPC_RAISE(access.file, access.error, call);
}

static int conclude_on_completion(struct access access, int error, const char *call,
                                  MPI_Request *request)
{
    if (MPI_SUCCESS != error || NULL == access.staging) {
        return conclude(access, error, call);
    }
    *request = smipc_staging_to_request(access.staging, *request, OMPI_REQUEST_IO,
                                        (ompi_mpi_object_t){.file = access.file});
    return MPI_SUCCESS;
}

static int conclude_at_end(struct access access, struct access *record, int error, const char *call)
{
    if (MPI_SUCCESS != error || NULL == record) {
        return conclude(access, error, call);
    }
    pthread_mutex_lock(&split_lock);
    *record = access;
    record->next = split_accesses;
    split_accesses = record;
    pthread_mutex_unlock(&split_lock);
    return MPI_SUCCESS;
}

static struct access *allocate_record(struct access *access)
{
    if (NULL == access->staging) {
        return NULL;
    }
    struct access *record = smipc_staging_allocate(access->staging, sizeof(*record));
    access->error = access->staging->error;
    return record;
}

static struct access take_split_access(MPI_File file, const void *buffer)
{
    struct access access = {.file = file, .buffer = (void *)buffer};
    pthread_mutex_lock(&split_lock);
    for (struct access **link = &split_accesses; NULL != *link; link = &(*link)->next) {
        if ((*link)->file == file) {
            access = **link;
            *link = access.next;
            break;
        }
    }
    pthread_mutex_unlock(&split_lock);
    return access;
}

/* MPI declares the buffer of a write const. */
#define PREPARE prepare(file, buffer, count, type, _Generic(buffer, void * : true, default : false))

#define DEFINE_BLOCKING(name, parameters, arguments)                                               \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        const struct access access = PREPARE;                                                      \
        buffer = access.buffer;                                                                    \
        count = MPI_SUCCESS == access.error ? count : 0;                                           \
        return conclude(access, real arguments, "MPI_" #name);                                     \
    }

#define DEFINE_NONBLOCKING(name, parameters, arguments)                                            \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        const struct access access = PREPARE;                                                      \
        buffer = access.buffer;                                                                    \
        count = MPI_SUCCESS == access.error ? count : 0;                                           \
        return conclude_on_completion(access, real arguments, "MPI_" #name, request);              \
    }

#define DEFINE_BEGIN(name, parameters, arguments)                                                  \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        struct access access = PREPARE;                                                            \
        struct access *record = allocate_record(&access);                                          \
        buffer = access.buffer;                                                                    \
        count = MPI_SUCCESS == access.error ? count : 0;                                           \
        return conclude_at_end(access, record, real arguments, "MPI_" #name);                      \
    }

#define DEFINE_END(name, parameters, arguments)                                                    \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        const struct access access = take_split_access(file, buffer);                              \
        buffer = access.buffer;                                                                    \
        return conclude(access, real arguments, "MPI_" #name);                                     \
    }

SMIPC_IN_EACH_WIDTH(SMIPC_BLOCKING_FILE_CALLS, DEFINE_BLOCKING)
SMIPC_IN_EACH_WIDTH(SMIPC_NONBLOCKING_FILE_CALLS, DEFINE_NONBLOCKING)
SMIPC_IN_EACH_WIDTH(SMIPC_BEGIN_FILE_CALLS, DEFINE_BEGIN)
SMIPC_END_FILE_CALLS(DEFINE_END)
