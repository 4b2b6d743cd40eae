/* What the handlers in smipc_calls.so share. They leave bad arguments for Open MPI to report. */
#ifndef SMIPC_PRELOAD_HANDLER_H
#define SMIPC_PRELOAD_HANDLER_H

#include "mca/coll/staging.h"
#include "preload/calls.h"

#include "ompi/errhandler/errhandler.h"

/* The data that a call's arguments describe; none if they are invalid. */
static inline struct smipc_mpi_buffer smipc_user_buffer(const void *buffer, MPI_Count count,
                                                        MPI_Datatype type)
{
    const bool valid =
        count > 0 && NULL != type && MPI_DATATYPE_NULL != type && ompi_datatype_is_committed(type);
    return (struct smipc_mpi_buffer){(void *)buffer, valid ? (size_t)count : 0, type};
}

static inline bool smipc_user_data_is_on_device(const void *buffer, MPI_Count count,
                                                MPI_Datatype type)
{
    return smipc_mpi_buffer_is_on_device(smipc_user_buffer(buffer, count, type));
}

static inline int smipc_raise(ompi_errhandler_t *handler, void *object, int object_type, int error,
                              const char *call)
{
    if (MPI_SUCCESS == error) {
        return MPI_SUCCESS;
    }
    return ompi_errhandler_invoke(handler, object, object_type, ompi_errcode_get_mpi_code(error),
                                  call);
}

/* Hands an error, if it is one, to the handler of a communicator, file or window. */
#define SMIPC_RAISE(object, error, call)                                                           \
    smipc_raise((object)->error_handler, object, (int)(object)->errhandler_type, error, call)

static inline int smipc_raise_without_handle(int error, const char *call)
{
    return SMIPC_INVOKE_WITHOUT_HANDLE(error, call);
}

#endif
