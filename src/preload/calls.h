/*
 * The calls that libsmipc_preload.so intercepts, each as X(name, (parameters), (arguments)).
 *
 * The preloaded library cannot link libmpi, so the work is done by handlers in smipc_calls.so,
 * which it loads once pml/smipc runs. A handler takes the library's own function as `real`.
 */
#ifndef SMIPC_PRELOAD_CALLS_H
#define SMIPC_PRELOAD_CALLS_H

#include "mca/coll/version.h"

#define SMIPC_UNWRAP(...) __VA_ARGS__

#define SMIPC_REPLACE_CALL(X, name, Result)                                                        \
    X(name,                                                                                        \
      (void *buffer, int count, MPI_Datatype type, int destination, int send_tag, int source,      \
       int receive_tag, MPI_Comm comm, Result result),                                             \
      (buffer, count, type, destination, send_tag, source, receive_tag, comm, result))

#if SMIPC_HAVE_ISENDRECV
#define SMIPC_NONBLOCKING_REPLACE_CALL(X) SMIPC_REPLACE_CALL(X, Isendrecv_replace, MPI_Request *)
#else
#define SMIPC_NONBLOCKING_REPLACE_CALL(X)
#endif

#define SMIPC_BUFFER_CALLS(X)                                                                      \
    SMIPC_REPLACE_CALL(X, Sendrecv_replace, MPI_Status *)                                          \
    SMIPC_NONBLOCKING_REPLACE_CALL(X)                                                              \
    X(Pack,                                                                                        \
      (const void *buffer, int count, MPI_Datatype type, void *packed, int size, int *position,    \
       MPI_Comm comm),                                                                             \
      (buffer, count, type, packed, size, position, comm))                                         \
    X(Unpack,                                                                                      \
      (const void *packed, int size, int *position, void *buffer, int count, MPI_Datatype type,    \
       MPI_Comm comm),                                                                             \
      (packed, size, position, buffer, count, type, comm))                                         \
    X(Pack_external,                                                                               \
      (const char *format, const void *buffer, int count, MPI_Datatype type, void *packed,         \
       MPI_Aint size, MPI_Aint *position),                                                         \
      (format, buffer, count, type, packed, size, position))                                       \
    X(Unpack_external,                                                                             \
      (const char *format, const void *packed, MPI_Aint size, MPI_Aint *position, void *buffer,    \
       int count, MPI_Datatype type),                                                              \
      (format, packed, size, position, buffer, count, type))                                       \
    X(Buffer_attach, (void *buffer, int size), (buffer, size))                                     \
    X(Buffer_detach, (void *buffer, int *size), (buffer, size))

/* The ways to read or write a file. `...` is the parameter that takes the result, if any. */
#define SMIPC_FILE_CALL(X, name, Buffer, result, ...)                                              \
    X(name, (MPI_File file, Buffer buffer, int count, MPI_Datatype type, ##__VA_ARGS__),           \
      (file, buffer, count, type SMIPC_UNWRAP result))
#define SMIPC_FILE_CALL_AT(X, name, Buffer, result, ...)                                           \
    X(name,                                                                                        \
      (MPI_File file, MPI_Offset offset, Buffer buffer, int count, MPI_Datatype type,              \
       ##__VA_ARGS__),                                                                             \
      (file, offset, buffer, count, type SMIPC_UNWRAP result))

#define SMIPC_BLOCKING_FILE_CALLS(X, verb, Buffer)                                                 \
    SMIPC_FILE_CALL(X, File_##verb, Buffer, (, status), MPI_Status *status)                        \
    SMIPC_FILE_CALL(X, File_##verb##_all, Buffer, (, status), MPI_Status *status)                  \
    SMIPC_FILE_CALL(X, File_##verb##_shared, Buffer, (, status), MPI_Status *status)               \
    SMIPC_FILE_CALL(X, File_##verb##_ordered, Buffer, (, status), MPI_Status *status)              \
    SMIPC_FILE_CALL_AT(X, File_##verb##_at, Buffer, (, status), MPI_Status *status)                \
    SMIPC_FILE_CALL_AT(X, File_##verb##_at_all, Buffer, (, status), MPI_Status *status)

#define SMIPC_NONBLOCKING_FILE_CALLS(X, verb, Buffer)                                              \
    SMIPC_FILE_CALL(X, File_i##verb, Buffer, (, request), MPI_Request *request)                    \
    SMIPC_FILE_CALL(X, File_i##verb##_all, Buffer, (, request), MPI_Request *request)              \
    SMIPC_FILE_CALL(X, File_i##verb##_shared, Buffer, (, request), MPI_Request *request)           \
    SMIPC_FILE_CALL_AT(X, File_i##verb##_at, Buffer, (, request), MPI_Request *request)            \
    SMIPC_FILE_CALL_AT(X, File_i##verb##_at_all, Buffer, (, request), MPI_Request *request)

#define SMIPC_BEGIN_FILE_CALLS(X, verb, Buffer)                                                    \
    SMIPC_FILE_CALL(X, File_##verb##_all_begin, Buffer, ())                                        \
    SMIPC_FILE_CALL(X, File_##verb##_ordered_begin, Buffer, ())                                    \
    SMIPC_FILE_CALL_AT(X, File_##verb##_at_all_begin, Buffer, ())

#define SMIPC_END_FILE_CALL(X, name, Buffer)                                                       \
    X(name, (MPI_File file, Buffer buffer, MPI_Status * status), (file, buffer, status))
#define SMIPC_END_FILE_CALLS(X, verb, Buffer)                                                      \
    SMIPC_END_FILE_CALL(X, File_##verb##_all_end, Buffer)                                          \
    SMIPC_END_FILE_CALL(X, File_##verb##_ordered_end, Buffer)                                      \
    SMIPC_END_FILE_CALL(X, File_##verb##_at_all_end, Buffer)

#define SMIPC_READ_AND_WRITE(CALLS, X) CALLS(X, read, void *) CALLS(X, write, const void *)

#define SMIPC_CALLS(X)                                                                             \
    SMIPC_BUFFER_CALLS(X)                                                                          \
    SMIPC_READ_AND_WRITE(SMIPC_BLOCKING_FILE_CALLS, X)                                             \
    SMIPC_READ_AND_WRITE(SMIPC_NONBLOCKING_FILE_CALLS, X)                                          \
    SMIPC_READ_AND_WRITE(SMIPC_BEGIN_FILE_CALLS, X)                                                \
    SMIPC_READ_AND_WRITE(SMIPC_END_FILE_CALLS, X)

#define SMIPC_HANDLER(name, parameters)                                                            \
    int smipc_handle_##name(__typeof__(PMPI_##name) *real, SMIPC_UNWRAP parameters)
#define SMIPC_DECLARE_HANDLER(name, parameters, arguments)                                         \
    __attribute__((visibility("default"))) SMIPC_HANDLER(name, parameters);

SMIPC_CALLS(SMIPC_DECLARE_HANDLER)

#endif
