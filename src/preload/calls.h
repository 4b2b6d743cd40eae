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

#define SMIPC_ORIGIN_PARAMETERS(Buffer) Buffer origin, int count, MPI_Datatype type
#define SMIPC_RESULT_PARAMETERS void *result, int result_count, MPI_Datatype result_type
#define SMIPC_TARGET_PARAMETERS                                                                    \
    int target, MPI_Aint displacement, int target_count, MPI_Datatype target_type
#define SMIPC_TARGET_ARGUMENTS target, displacement, target_count, target_type

/* A one-sided call and its variant that returns a request. */
#define SMIPC_WINDOW_CALL_PAIR(X, name, request_name, parameters, arguments)                       \
    X(name, (SMIPC_UNWRAP parameters, MPI_Win window), (SMIPC_UNWRAP arguments, window))           \
    X(request_name, (SMIPC_UNWRAP parameters, MPI_Win window, MPI_Request * request),              \
      (SMIPC_UNWRAP arguments, window, request))

#define SMIPC_ONE_BUFFER_WINDOW_CALLS(X)                                                           \
    SMIPC_WINDOW_CALL_PAIR(X, Put, Rput,                                                           \
                           (SMIPC_ORIGIN_PARAMETERS(const void *), SMIPC_TARGET_PARAMETERS),       \
                           (origin, count, type, SMIPC_TARGET_ARGUMENTS))                          \
    SMIPC_WINDOW_CALL_PAIR(X, Get, Rget,                                                           \
                           (SMIPC_ORIGIN_PARAMETERS(void *), SMIPC_TARGET_PARAMETERS),             \
                           (origin, count, type, SMIPC_TARGET_ARGUMENTS))                          \
    SMIPC_WINDOW_CALL_PAIR(                                                                        \
        X, Accumulate, Raccumulate,                                                                \
        (SMIPC_ORIGIN_PARAMETERS(const void *), SMIPC_TARGET_PARAMETERS, MPI_Op op),               \
        (origin, count, type, SMIPC_TARGET_ARGUMENTS, op))

#define SMIPC_TWO_BUFFER_WINDOW_CALLS(X)                                                           \
    SMIPC_WINDOW_CALL_PAIR(                                                                        \
        X, Get_accumulate, Rget_accumulate,                                                        \
        (SMIPC_ORIGIN_PARAMETERS(const void *), SMIPC_RESULT_PARAMETERS, SMIPC_TARGET_PARAMETERS,  \
         MPI_Op op),                                                                               \
        (origin, count, type, result, result_count, result_type, SMIPC_TARGET_ARGUMENTS, op))

#define SMIPC_OTHER_WINDOW_CALLS(X)                                                                \
    X(Fetch_and_op,                                                                                \
      (const void *origin, void *result, MPI_Datatype type, int target, MPI_Aint displacement,     \
       MPI_Op op, MPI_Win window),                                                                 \
      (origin, result, type, target, displacement, op, window))                                    \
    X(Compare_and_swap,                                                                            \
      (const void *origin, const void *compare, void *result, MPI_Datatype type, int target,       \
       MPI_Aint displacement, MPI_Win window),                                                     \
      (origin, compare, result, type, target, displacement, window))                               \
    X(Win_create,                                                                                  \
      (void *base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *window),        \
      (base, size, unit, info, comm, window))                                                      \
    X(Win_attach, (MPI_Win window, void *base, MPI_Aint size), (window, base, size))

#define SMIPC_CALLS(X)                                                                             \
    SMIPC_BUFFER_CALLS(X)                                                                          \
    SMIPC_READ_AND_WRITE(SMIPC_BLOCKING_FILE_CALLS, X)                                             \
    SMIPC_READ_AND_WRITE(SMIPC_NONBLOCKING_FILE_CALLS, X)                                          \
    SMIPC_READ_AND_WRITE(SMIPC_BEGIN_FILE_CALLS, X)                                                \
    SMIPC_READ_AND_WRITE(SMIPC_END_FILE_CALLS, X)                                                  \
    SMIPC_ONE_BUFFER_WINDOW_CALLS(X)                                                               \
    SMIPC_TWO_BUFFER_WINDOW_CALLS(X)                                                               \
    SMIPC_OTHER_WINDOW_CALLS(X)

#define SMIPC_HANDLER(name, parameters)                                                            \
    int smipc_handle_##name(__typeof__(PMPI_##name) *real, SMIPC_UNWRAP parameters)
#define SMIPC_DECLARE_HANDLER(name, parameters, arguments)                                         \
    __attribute__((visibility("default"))) SMIPC_HANDLER(name, parameters);

SMIPC_CALLS(SMIPC_DECLARE_HANDLER)

#endif
