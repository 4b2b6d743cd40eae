/* The calls that cannot take GPU memory raise an error, where Open MPI would crash. */
#include "config.h"

#include "preload/handler.h"

#include <stdatomic.h>

#include "ompi/win/win.h"

/* Says why once for each call, since MPI_ERR_BUFFER alone does not. */
static int explain(atomic_flag *explained, const char *call)
{
    if (!atomic_flag_test_and_set(explained)) {
        smipc_warn("one-sided", call);
    }
    return MPI_ERR_BUFFER;
}

#define REFUSE_ONE_SIDED(object, call)                                                             \
    static atomic_flag explained = ATOMIC_FLAG_INIT;                                               \
    return SMIPC_RAISE(object, explain(&explained, call), call)

/* Whether the call would touch the buffer and crash. */
static bool is_refused(const void *buffer, MPI_Aint count, MPI_Datatype type, int target,
                       MPI_Win window)
{
    return MPI_PROC_NULL != target && !ompi_win_invalid(window) &&
           smipc_user_data_is_on_device(buffer, count, type);
}

#define DEFINE_ONE_BUFFER(name, parameters, arguments)                                             \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        if (is_refused(origin, count, type, target, window)) {                                     \
            REFUSE_ONE_SIDED(window, "MPI_" #name);                                                \
        }                                                                                          \
        return real arguments;                                                                     \
    }

#define DEFINE_TWO_BUFFERS(name, parameters, arguments)                                            \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        if ((MPI_NO_OP != op && is_refused(origin, count, type, target, window)) ||                \
            is_refused(result, result_count, result_type, target, window)) {                       \
            REFUSE_ONE_SIDED(window, "MPI_" #name);                                                \
        }                                                                                          \
        return real arguments;                                                                     \
    }

SMIPC_ONE_BUFFER_WINDOW_CALLS(DEFINE_ONE_BUFFER)
SMIPC_TWO_BUFFER_WINDOW_CALLS(DEFINE_TWO_BUFFERS)

int smipc_handle_Fetch_and_op(__typeof__(PMPI_Fetch_and_op) *real, const void *origin, void *result,
                              MPI_Datatype type, int target, MPI_Aint displacement, MPI_Op op,
                              MPI_Win window)
{
    if ((MPI_NO_OP != op && is_refused(origin, 1, type, target, window)) ||
        is_refused(result, 1, type, target, window)) {
        REFUSE_ONE_SIDED(window, "MPI_Fetch_and_op");
    }
    return real(origin, result, type, target, displacement, op, window);
}

int smipc_handle_Compare_and_swap(__typeof__(PMPI_Compare_and_swap) *real, const void *origin,
                                  const void *compare, void *result, MPI_Datatype type, int target,
                                  MPI_Aint displacement, MPI_Win window)
{
    if (is_refused(origin, 1, type, target, window) ||
        is_refused(compare, 1, type, target, window) ||
        is_refused(result, 1, type, target, window)) {
        REFUSE_ONE_SIDED(window, "MPI_Compare_and_swap");
    }
    return real(origin, compare, result, type, target, displacement, window);
}

int smipc_handle_Win_create(__typeof__(PMPI_Win_create) *real, void *base, MPI_Aint size, int unit,
                            MPI_Info info, MPI_Comm comm, MPI_Win *window)
{
    if (!ompi_comm_invalid(comm) && NULL != window &&
        smipc_user_data_is_on_device(base, size, MPI_BYTE)) {
        *window = MPI_WIN_NULL;
        REFUSE_ONE_SIDED(comm, "MPI_Win_create");
    }
    return real(base, size, unit, info, comm, window);
}

int smipc_handle_Win_attach(__typeof__(PMPI_Win_attach) *real, MPI_Win window, void *base,
                            MPI_Aint size)
{
    if (is_refused(base, size, MPI_BYTE, 0, window)) {
        REFUSE_ONE_SIDED(window, "MPI_Win_attach");
    }
    return real(window, base, size);
}
