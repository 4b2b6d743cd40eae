/*
 * The calls that libsmipc_preload.so intercepts, each as X(name, (parameters), (arguments)).
 *
 * The preloaded library cannot link libmpi, so the work is done by handlers in smipc_calls.so,
 * which it loads once pml/smipc runs. A handler takes the library's own function as `real`.
 */
#ifndef SMIPC_PRELOAD_CALLS_H
#define SMIPC_PRELOAD_CALLS_H

#include "mca/compat_mpi.h"

#define SMIPC_UNWRAP(...) __VA_ARGS__

/* CALLS in each width that Open MPI has. It is given the suffix of the names, the type of a count,
 * and the type of a size that is an MPI_Aint in the plain form. */
#define SMIPC_IN_EACH_WIDTH(CALLS, X)                                                              \
    CALLS(X, , int, MPI_Aint) SMIPC_WITH_LARGE_COUNTS(CALLS(X, _c, MPI_Count, MPI_Count))

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types */
#define SMIPC_REPLACE_CALL(X, name, Count, Result)                                                 \
    X(name,                                                                                        \
      (void *buffer, Count count, MPI_Datatype type, int destination, int send_tag, int source,    \
       int receive_tag, MPI_Comm comm, Result result),                                             \
      (buffer, count, type, destination, send_tag, source, receive_tag, comm, result))
#define SMIPC_BLOCKING_REPLACE_CALLS(X, suffix, Count, Size)                                       \
    SMIPC_REPLACE_CALL(X, Sendrecv_replace##suffix, Count, MPI_Status *)
#define SMIPC_NONBLOCKING_REPLACE_CALLS(X, suffix, Count, Size)                                    \
    SMIPC_WITH_ISENDRECV(SMIPC_REPLACE_CALL(X, Isendrecv_replace##suffix, Count, MPI_Request *))

#define SMIPC_PACK_CALLS(X, suffix, Count, Size)                                                   \
    X(Pack##suffix,                                                                                \
      (const void *buffer, Count count, MPI_Datatype type, void *packed, Count size,               \
       Count *position, MPI_Comm comm),                                                            \
      (buffer, count, type, packed, size, position, comm))                                         \
    X(Unpack##suffix,                                                                              \
      (const void *packed, Count size, Count *position, void *buffer, Count count,                 \
       MPI_Datatype type, MPI_Comm comm),                                                          \
      (packed, size, position, buffer, count, type, comm))
#define SMIPC_EXTERNAL_PACK_CALLS(X, suffix, Count, Size)                                          \
    X(Pack_external##suffix,                                                                       \
      (const char *format, const void *buffer, Count count, MPI_Datatype type, void *packed,       \
       Size size, Size *position),                                                                 \
      (format, buffer, count, type, packed, size, position))                                       \
    X(Unpack_external##suffix,                                                                     \
      (const char *format, const void *packed, Size size, Size *position, void *buffer,            \
       Count count, MPI_Datatype type),                                                            \
      (format, packed, size, position, buffer, count, type))

/* `verb` is attach or detach, and `Length` the type of the last parameter. */
#define SMIPC_BSEND_CALLS(X, verb, suffix, Length)                                                 \
    X(Buffer_##verb##suffix, (void *buffer, Length size), (buffer, size))                          \
    SMIPC_WITH_OWNED_BUFFERS(                                                                      \
        X(Comm_##verb##_buffer##suffix, (MPI_Comm comm, void *buffer, Length size),                \
          (comm, buffer, size))                                                                    \
            X(Session_##verb##_buffer##suffix, (MPI_Session session, void *buffer, Length size),   \
              (session, buffer, size)))
#define SMIPC_ATTACH_CALLS(X, suffix, Count, Size) SMIPC_BSEND_CALLS(X, attach, suffix, Count)
#define SMIPC_DETACH_CALLS(X, suffix, Count, Size) SMIPC_BSEND_CALLS(X, detach, suffix, Count *)

/* The ways to read or write a file. `...` is the parameter that takes the result, if any. */
#define SMIPC_FILE_CALL(X, name, Buffer, Count, result, ...)                                       \
    X(name, (MPI_File file, Buffer buffer, Count count, MPI_Datatype type, ##__VA_ARGS__),         \
      (file, buffer, count, type SMIPC_UNWRAP result))
#define SMIPC_FILE_CALL_AT(X, name, Buffer, Count, result, ...)                                    \
    X(name,                                                                                        \
      (MPI_File file, MPI_Offset offset, Buffer buffer, Count count, MPI_Datatype type,            \
       ##__VA_ARGS__),                                                                             \
      (file, offset, buffer, count, type SMIPC_UNWRAP result))
/* NOLINTEND(bugprone-macro-parentheses) */

#define SMIPC_BLOCKING_ACCESSES(X, verb, Buffer, suffix, Count)                                    \
    SMIPC_FILE_CALL(X, File_##verb##suffix, Buffer, Count, (, status), MPI_Status *status)         \
    SMIPC_FILE_CALL(X, File_##verb##_all##suffix, Buffer, Count, (, status), MPI_Status *status)   \
    SMIPC_FILE_CALL(X, File_##verb##_shared##suffix, Buffer, Count, (, status),                    \
                    MPI_Status *status)                                                            \
    SMIPC_FILE_CALL(X, File_##verb##_ordered##suffix, Buffer, Count, (, status),                   \
                    MPI_Status *status)                                                            \
    SMIPC_FILE_CALL_AT(X, File_##verb##_at##suffix, Buffer, Count, (, status), MPI_Status *status) \
    SMIPC_FILE_CALL_AT(X, File_##verb##_at_all##suffix, Buffer, Count, (, status),                 \
                       MPI_Status *status)

#define SMIPC_NONBLOCKING_ACCESSES(X, verb, Buffer, suffix, Count)                                 \
    SMIPC_FILE_CALL(X, File_i##verb##suffix, Buffer, Count, (, request), MPI_Request *request)     \
    SMIPC_FILE_CALL(X, File_i##verb##_all##suffix, Buffer, Count, (, request),                     \
                    MPI_Request *request)                                                          \
    SMIPC_FILE_CALL(X, File_i##verb##_shared##suffix, Buffer, Count, (, request),                  \
                    MPI_Request *request)                                                          \
    SMIPC_FILE_CALL_AT(X, File_i##verb##_at##suffix, Buffer, Count, (, request),                   \
                       MPI_Request *request)                                                       \
    SMIPC_FILE_CALL_AT(X, File_i##verb##_at_all##suffix, Buffer, Count, (, request),               \
                       MPI_Request *request)

#define SMIPC_BEGIN_ACCESSES(X, verb, Buffer, suffix, Count)                                       \
    SMIPC_FILE_CALL(X, File_##verb##_all_begin##suffix, Buffer, Count, ())                         \
    SMIPC_FILE_CALL(X, File_##verb##_ordered_begin##suffix, Buffer, Count, ())                     \
    SMIPC_FILE_CALL_AT(X, File_##verb##_at_all_begin##suffix, Buffer, Count, ())

#define SMIPC_READ_AND_WRITE(ACCESSES, X, suffix, Count)                                           \
    ACCESSES(X, read, void *, suffix, Count) ACCESSES(X, write, const void *, suffix, Count)
#define SMIPC_BLOCKING_FILE_CALLS(X, suffix, Count, Size)                                          \
    SMIPC_READ_AND_WRITE(SMIPC_BLOCKING_ACCESSES, X, suffix, Count)
#define SMIPC_NONBLOCKING_FILE_CALLS(X, suffix, Count, Size)                                       \
    SMIPC_READ_AND_WRITE(SMIPC_NONBLOCKING_ACCESSES, X, suffix, Count)
#define SMIPC_BEGIN_FILE_CALLS(X, suffix, Count, Size)                                             \
    SMIPC_READ_AND_WRITE(SMIPC_BEGIN_ACCESSES, X, suffix, Count)

/* These take no count. */
#define SMIPC_END_FILE_CALL(X, name, Buffer)                                                       \
    X(name, (MPI_File file, Buffer buffer, MPI_Status * status), (file, buffer, status))
#define SMIPC_END_ACCESSES(X, verb, Buffer)                                                        \
    SMIPC_END_FILE_CALL(X, File_##verb##_all_end, Buffer)                                          \
    SMIPC_END_FILE_CALL(X, File_##verb##_ordered_end, Buffer)                                      \
    SMIPC_END_FILE_CALL(X, File_##verb##_at_all_end, Buffer)
#define SMIPC_END_FILE_CALLS(X)                                                                    \
    SMIPC_END_ACCESSES(X, read, void *) SMIPC_END_ACCESSES(X, write, const void *)

#define SMIPC_CALLS(X)                                                                             \
    SMIPC_IN_EACH_WIDTH(SMIPC_BLOCKING_REPLACE_CALLS, X)                                           \
    SMIPC_IN_EACH_WIDTH(SMIPC_NONBLOCKING_REPLACE_CALLS, X)                                        \
    SMIPC_IN_EACH_WIDTH(SMIPC_PACK_CALLS, X)                                                       \
    SMIPC_IN_EACH_WIDTH(SMIPC_EXTERNAL_PACK_CALLS, X)                                              \
    SMIPC_IN_EACH_WIDTH(SMIPC_ATTACH_CALLS, X)                                                     \
    SMIPC_IN_EACH_WIDTH(SMIPC_DETACH_CALLS, X)                                                     \
    SMIPC_IN_EACH_WIDTH(SMIPC_BLOCKING_FILE_CALLS, X)                                              \
    SMIPC_IN_EACH_WIDTH(SMIPC_NONBLOCKING_FILE_CALLS, X)                                           \
    SMIPC_IN_EACH_WIDTH(SMIPC_BEGIN_FILE_CALLS, X)                                                 \
    SMIPC_END_FILE_CALLS(X)

#define SMIPC_HANDLER(name, parameters)                                                            \
    int smipc_handle_##name(__typeof__(PMPI_##name) *real, SMIPC_UNWRAP parameters)
#define SMIPC_DECLARE_HANDLER(name, parameters, arguments)                                         \
    __attribute__((visibility("default"))) SMIPC_HANDLER(name, parameters);

SMIPC_CALLS(SMIPC_DECLARE_HANDLER)

#endif
