/*
 * Converts arguments between Open MPI's own ABI and the standard one, with Open MPI's converters.
 *
 * A kind of argument K has the C type C_K. OWN_K takes a value of the standard ABI, and STANDARD_K
 * gives one. Open MPI's abi.h appends _ABI_INTERNAL to the standard's types and constants, and
 * declares the MPI functions as libmpi_abi has them.
 */
#ifndef SMIPC_API_STANDARD_ARGUMENTS_H
#define SMIPC_API_STANDARD_ARGUMENTS_H

#define OMPI_NO_MPI_PROTOTYPES

#include "ompi_config.h"

#include "api/smipc.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mpi/c/abi.h"
#include "ompi/mpi/c/abi_converters.h"

#define own_error ompi_convert_abi_error_intern_error
#define standard_error ompi_convert_intern_error_abi_error

#define C_SEND const void *
#define OWN_SEND(x) ompi_convert_abi_buffer_intern_buffer((void *)(x))
#define STANDARD_SEND(x) ompi_convert_buffer_to_standard((void *)(x))
#define C_RECEIVE void *
#define OWN_RECEIVE(x) ompi_convert_abi_buffer_intern_buffer(x)
#define STANDARD_RECEIVE(x) ompi_convert_buffer_to_standard(x)
#define C_COMM MPI_Comm
#define OWN_COMM(x) ompi_convert_abi_comm_intern_comm((MPI_Comm_ABI_INTERNAL)(x))
#define STANDARD_COMM(x) ompi_convert_comm_ompi_to_standard(x)
#define C_TYPE MPI_Datatype
#define OWN_TYPE(x) ompi_convert_abi_datatype_intern_datatype((MPI_Datatype_ABI_INTERNAL)(x))
#define STANDARD_TYPE(x) ompi_convert_datatype_ompi_to_standard(x)
#define C_OP MPI_Op
#define OWN_OP(x) ompi_convert_abi_op_intern_op((MPI_Op_ABI_INTERNAL)(x))
#define STANDARD_OP(x) ompi_convert_op_ompi_to_standard(x)
#define C_INFO MPI_Info
#define OWN_INFO(x) ompi_convert_abi_info_intern_info((MPI_Info_ABI_INTERNAL)(x))
#define STANDARD_INFO(x) ompi_convert_info_ompi_to_standard(x)
#define C_PEER int
#define OWN_PEER(x) ompi_convert_abi_source_intern_source(x)
#define STANDARD_PEER(x) ompi_convert_source_ompi_to_standard(x)
#define C_TAG int
#define OWN_TAG(x) ompi_convert_abi_tag_intern_tag(x)
#define STANDARD_TAG(x) ompi_convert_tag_ompi_to_standard(x)
#define C_REQUEST MPI_Request
#define OWN_REQUEST(x) ompi_convert_abi_request_intern_request((MPI_Request_ABI_INTERNAL)(x))
#define C_HANDLER MPI_Errhandler
#define STANDARD_HANDLER(x) ompi_convert_intern_errorhandler_abi_errorhandler(x)

/* The handle of a new object is its address in both ABIs. */
#define C_NEW_COMM MPI_Comm *
#define STANDARD_NEW_COMM(x) ((MPI_Comm_ABI_INTERNAL *)(x))
#define C_NEW_REQUEST MPI_Request *
#define OWN_NEW_REQUEST(x) (x)
#define STANDARD_NEW_REQUEST(x) ((MPI_Request_ABI_INTERNAL *)(x))

/* MPIX_Stream_recv hands its status to MPI_Recv untouched, so it stays in the standard's form. */
#define C_STATUS MPI_Status *
#define OWN_STATUS(x) (x)
#define STANDARD_STATUS(x) ((MPI_Status_ABI_INTERNAL *)(x))

/* The rest are the same in both. */
#define C_INT int
#define OWN_INT(x) (x)
#define STANDARD_INT(x) (x)
#define C_INTS const int *
#define OWN_INTS(x) (x)
#define C_INT_RESULTS int *
#define STANDARD_INT_RESULTS(x) (x)
#define C_TEXT const char *
#define OWN_TEXT(x) (x)
#define STANDARD_TEXT(x) (x)
#define C_TEXT_RESULT char *
#define STANDARD_TEXT_RESULT(x) (x)
#define C_POINTER void *
#define STANDARD_POINTER(x) (x)
#define C_STREAM MPIX_Stream
#define OWN_STREAM(x) (x)
#define C_STREAMS MPIX_Stream *
#define OWN_STREAMS(x) (x)
#define C_PREQUESTS MPIX_Prequest *
#define OWN_PREQUESTS(x) (x)

#define PARAMETER(kind, name) C_##kind name
#define OWN_ARGUMENT(kind, name) OWN_##kind(name)
#define STANDARD_ARGUMENT(kind, name) STANDARD_##kind(name)

/* X(kind, name) for each of up to nine kinds, with commas between them. */
#define FOR_EACH(X, ...)                                                                           \
    TENTH(__VA_ARGS__, EACH_9, EACH_8, EACH_7, EACH_6, EACH_5, EACH_4, EACH_3, EACH_2, EACH_1, )   \
    (X, __VA_ARGS__)
#define TENTH(a, b, c, d, e, f, g, h, i, tenth, ...) tenth
#define EACH_1(X, kind) X(kind, a1)
#define EACH_2(X, kind, ...) X(kind, a2), EACH_1(X, __VA_ARGS__)
#define EACH_3(X, kind, ...) X(kind, a3), EACH_2(X, __VA_ARGS__)
#define EACH_4(X, kind, ...) X(kind, a4), EACH_3(X, __VA_ARGS__)
#define EACH_5(X, kind, ...) X(kind, a5), EACH_4(X, __VA_ARGS__)
#define EACH_6(X, kind, ...) X(kind, a6), EACH_5(X, __VA_ARGS__)
#define EACH_7(X, kind, ...) X(kind, a7), EACH_6(X, __VA_ARGS__)
#define EACH_8(X, kind, ...) X(kind, a8), EACH_7(X, __VA_ARGS__)
#define EACH_9(X, kind, ...) X(kind, a9), EACH_8(X, __VA_ARGS__)

#endif
