/* The MPI functions that smipc's calls use, in the form of Open MPI's own ABI and hidden in this
 * library. Each converts its arguments and calls libmpi_abi's. This library does not link with that
 * one, so a function that is missing here fails the build. */
#include "config.h"

#ifdef SMIPC_HAVE_STANDARD_ABI

#include "api/standard/arguments.h"

#include "mca/bindings.h"
#include "util/base.h"

static void *find(_Atomic(void *) *known, const char *name)
{
    if (*known == NULL) {
        void *library = smipc_bindings_open(SMIPC_STANDARD_BINDINGS);

        *known = library != NULL ? dlsym(library, name) : NULL;
    }
    if (*known == NULL) {
        fputs("smipc: libsmipc_api_abi is for MPI's standard ABI, but this process has not loaded "
              "libmpi_abi. Build it with mpicc_abi, or link with `pkg-config --libs smipc`.\n",
              stderr);
        exit(EXIT_FAILURE);
    }
    return *known;
}

/* libmpi_abi's function, with its own prototype. */
#define STANDARD(name)                                                                             \
    ({                                                                                             \
        static _Atomic(void *) known;                                                              \
        (__typeof__(PMPI_##name) *)find(&known, "PMPI_" #name);                                    \
    })

/* abi.h has taken the name in C, so only the symbol has it. */
#define HIDDEN(name, ...)                                                                          \
    int smipc_own_##name(__VA_ARGS__) __asm__("PMPI_" #name);                                      \
    int smipc_own_##name(__VA_ARGS__)

#define FORWARD(name, ...)                                                                         \
    HIDDEN(name, FOR_EACH(PARAMETER, __VA_ARGS__))                                                 \
    {                                                                                              \
        return own_error(STANDARD(name)(FOR_EACH(STANDARD_ARGUMENT, __VA_ARGS__)));                \
    }

FORWARD(Allgather, SEND, INT, TYPE, RECEIVE, INT, TYPE, COMM)
FORWARD(Allreduce, SEND, RECEIVE, INT, TYPE, OP, COMM)
FORWARD(Alltoall, SEND, INT, TYPE, RECEIVE, INT, TYPE, COMM)
FORWARD(Cartdim_get, COMM, INT_RESULTS)
FORWARD(Comm_dup, COMM, NEW_COMM)
FORWARD(Comm_set_errhandler, COMM, HANDLER)
FORWARD(Comm_split, COMM, INT, INT, NEW_COMM)
FORWARD(Dist_graph_neighbors, COMM, INT, INT_RESULTS, INT_RESULTS, INT, INT_RESULTS, INT_RESULTS)
FORWARD(Dist_graph_neighbors_count, COMM, INT_RESULTS, INT_RESULTS, INT_RESULTS)
FORWARD(Finalized, INT_RESULTS)
FORWARD(Graph_neighbors, COMM, INT, INT, INT_RESULTS)
FORWARD(Graph_neighbors_count, COMM, INT, INT_RESULTS)
FORWARD(Info_get, INFO, TEXT, INT, TEXT_RESULT, INT_RESULTS)
FORWARD(Info_set, INFO, TEXT, TEXT)
FORWARD(Initialized, INT_RESULTS)
FORWARD(Irecv, RECEIVE, INT, TYPE, PEER, TAG, COMM, NEW_REQUEST)
FORWARD(Isend, SEND, INT, TYPE, PEER, TAG, COMM, NEW_REQUEST)
FORWARD(Recv, RECEIVE, INT, TYPE, PEER, TAG, COMM, STATUS)
FORWARD(Send, SEND, INT, TYPE, PEER, TAG, COMM)

/* smipc only keeps its keys and gives them back, so they stay those of the standard ABI. */
FORWARD(Comm_delete_attr, COMM, INT)
FORWARD(Comm_free_keyval, INT_RESULTS)
FORWARD(Comm_get_attr, COMM, INT, POINTER, INT_RESULTS)
FORWARD(Comm_set_attr, COMM, INT, POINTER)

/* The callbacks read only communicators that are not predefined, whose handles need no change. */
HIDDEN(Comm_create_keyval, MPI_Comm_copy_attr_function *on_copy,
       MPI_Comm_delete_attr_function *on_delete, int *key, void *state)
{
    return own_error(STANDARD(Comm_create_keyval)(
        (MPI_Comm_copy_attr_function_ABI_INTERNAL *)on_copy,
        (MPI_Comm_delete_attr_function_ABI_INTERNAL *)on_delete, key, state));
}

HIDDEN(Comm_free, MPI_Comm *comm)
{
    MPI_Comm_ABI_INTERNAL standard = STANDARD_COMM(*comm);
    const int error = STANDARD(Comm_free)(&standard);

    *comm = OWN_COMM(standard);
    return own_error(error);
}

HIDDEN(Cart_shift, MPI_Comm comm, int direction, int distance, int *source, int *target)
{
    const int error =
        STANDARD(Cart_shift)(STANDARD_COMM(comm), direction, distance, source, target);

    *source = OWN_PEER(*source);
    *target = OWN_PEER(*target);
    return own_error(error);
}

#endif
