#include "config.h"

#include "mca/calls/file.h"

#include "mca/coll/staging.h"

#include <pthread.h>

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
static struct access prepare(MPI_File file, const void *buffer, size_t count, MPI_Datatype type,
                             bool reads)
{
    struct access access = {.file = file, .buffer = (void *)buffer};
    const struct smipc_mpi_buffer device = {(void *)buffer, count, type};
    if (!smipc_mpi_buffer_is_on_device(device)) {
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

/* `error` is that of the module beneath. The MPI function raises what this returns. */
static int conclude(struct access access, int error)
{
    if (NULL != access.staging) {
        access.error = smipc_staging_conclude(access.staging, error);
    }
    return MPI_SUCCESS != error ? error : access.error;
}

static int conclude_on_completion(struct access access, int error, MPI_Request *request)
{
    if (MPI_SUCCESS != error || NULL == access.staging) {
        return conclude(access, error);
    }
    *request = smipc_staging_to_request(access.staging, *request, OMPI_REQUEST_IO,
                                        (ompi_mpi_object_t){.file = access.file});
    return MPI_SUCCESS;
}

static int conclude_at_end(struct access access, struct access *record, int error)
{
    if (MPI_SUCCESS != error || NULL == record) {
        return conclude(access, error);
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

/* The module's functions that move data, each as X(name, (parameters), (arguments)). */
/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types */
#define UNWRAP(...) __VA_ARGS__
/* `...` is the parameter that takes the result, if any, and `result` its name behind a comma. */
#define AT_POINTER(X, name, Buffer, result, ...)                                                   \
    X(name,                                                                                        \
      (MPI_File file, Buffer buffer, smipc_io_count_t count, MPI_Datatype type, ##__VA_ARGS__),    \
      (file, buffer, count, type UNWRAP result))
#define AT_OFFSET(X, name, Buffer, result, ...)                                                    \
    X(name,                                                                                        \
      (MPI_File file, MPI_Offset offset, Buffer buffer, smipc_io_count_t count, MPI_Datatype type, \
       ##__VA_ARGS__),                                                                             \
      (file, offset, buffer, count, type UNWRAP result))
#define END(X, name, Buffer)                                                                       \
    X(name, (MPI_File file, Buffer buffer, MPI_Status * status), (file, buffer, status))
/* NOLINTEND(bugprone-macro-parentheses) */

#define BLOCKING_CALLS(X, verb, Buffer)                                                            \
    AT_POINTER(X, verb, Buffer, (, status), MPI_Status *status)                                    \
    AT_POINTER(X, verb##_all, Buffer, (, status), MPI_Status *status)                              \
    AT_POINTER(X, verb##_shared, Buffer, (, status), MPI_Status *status)                           \
    AT_POINTER(X, verb##_ordered, Buffer, (, status), MPI_Status *status)                          \
    AT_OFFSET(X, verb##_at, Buffer, (, status), MPI_Status *status)                                \
    AT_OFFSET(X, verb##_at_all, Buffer, (, status), MPI_Status *status)

#define NONBLOCKING_CALLS(X, verb, Buffer)                                                         \
    AT_POINTER(X, i##verb, Buffer, (, request), MPI_Request *request)                              \
    AT_POINTER(X, i##verb##_all, Buffer, (, request), MPI_Request *request)                        \
    AT_POINTER(X, i##verb##_shared, Buffer, (, request), MPI_Request *request)                     \
    AT_OFFSET(X, i##verb##_at, Buffer, (, request), MPI_Request *request)                          \
    AT_OFFSET(X, i##verb##_at_all, Buffer, (, request), MPI_Request *request)

#define BEGIN_CALLS(X, verb, Buffer)                                                               \
    AT_POINTER(X, verb##_all_begin, Buffer, ())                                                    \
    AT_POINTER(X, verb##_ordered_begin, Buffer, ())                                                \
    AT_OFFSET(X, verb##_at_all_begin, Buffer, ())

#define END_CALLS(X, verb, Buffer)                                                                 \
    END(X, verb##_all_end, Buffer)                                                                 \
    END(X, verb##_ordered_end, Buffer)                                                             \
    END(X, verb##_at_all_end, Buffer)

#define READ_AND_WRITE(CALLS, X) CALLS(X, read, void *) CALLS(X, write, const void *)

#define BENEATH(name) smipc_io_module_beneath(file)->io_module_file_##name

/* MPI declares the buffer of a write const. */
#define PREPARE                                                                                    \
    prepare(file, buffer, (size_t)count, type, _Generic(buffer, void * : true, default : false))

/* NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own */
#define DEFINE_BLOCKING(name, parameters, arguments)                                               \
    static int file_##name parameters                                                              \
    {                                                                                              \
        const struct access access = PREPARE;                                                      \
        buffer = access.buffer;                                                                    \
        count = MPI_SUCCESS == access.error ? count : 0;                                           \
        return conclude(access, BENEATH(name) arguments);                                          \
    }

#define DEFINE_NONBLOCKING(name, parameters, arguments)                                            \
    static int file_##name parameters                                                              \
    {                                                                                              \
        const struct access access = PREPARE;                                                      \
        buffer = access.buffer;                                                                    \
        count = MPI_SUCCESS == access.error ? count : 0;                                           \
        return conclude_on_completion(access, BENEATH(name) arguments, request);                   \
    }

#define DEFINE_BEGIN(name, parameters, arguments)                                                  \
    static int file_##name parameters                                                              \
    {                                                                                              \
        struct access access = PREPARE;                                                            \
        struct access *record = allocate_record(&access);                                          \
        buffer = access.buffer;                                                                    \
        count = MPI_SUCCESS == access.error ? count : 0;                                           \
        return conclude_at_end(access, record, BENEATH(name) arguments);                           \
    }

#define DEFINE_END(name, parameters, arguments)                                                    \
    static int file_##name parameters                                                              \
    {                                                                                              \
        const struct access access = take_split_access(file, buffer);                              \
        buffer = access.buffer;                                                                    \
        return conclude(access, BENEATH(name) arguments);                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

READ_AND_WRITE(BLOCKING_CALLS, DEFINE_BLOCKING)
READ_AND_WRITE(NONBLOCKING_CALLS, DEFINE_NONBLOCKING)
READ_AND_WRITE(BEGIN_CALLS, DEFINE_BEGIN)
READ_AND_WRITE(END_CALLS, DEFINE_END)

/* A function that the module lacks stays NULL, which Open MPI reports as unsupported. */
#define INSTALL(name, parameters, arguments)                                                       \
    module->io_module_file_##name = NULL != module->io_module_file_##name ? file_##name : NULL;

void smipc_file_calls_install(smipc_io_module_t *module)
{
    READ_AND_WRITE(BLOCKING_CALLS, INSTALL)
    READ_AND_WRITE(NONBLOCKING_CALLS, INSTALL)
    READ_AND_WRITE(BEGIN_CALLS, INSTALL)
    READ_AND_WRITE(END_CALLS, INSTALL)
}
