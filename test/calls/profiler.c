/* A PMPI profiler that prints each call it sees, also of the functions that smipc uses itself. */
#include "config.h"

#include <mpi.h>
#include <stdio.h>

static void note(const char *call)
{
    int rank = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (0 == rank) {
        printf("profiler: %s\n", call);
        fflush(stdout);
    }
}

#define PROFILE(name, parameters, arguments)                                                       \
    int MPI_##name parameters                                                                      \
    {                                                                                              \
        note(#name);                                                                               \
        return PMPI_##name arguments;                                                              \
    }

PROFILE(Sendrecv_replace,
        (void *buf, int count, MPI_Datatype datatype, int dest, int sendtag, int source,
         int recvtag, MPI_Comm comm, MPI_Status *status),
        (buf, count, datatype, dest, sendtag, source, recvtag, comm, status))
PROFILE(Pack,
        (const void *inbuf, int incount, MPI_Datatype datatype, void *outbuf, int outsize,
         int *position, MPI_Comm comm),
        (inbuf, incount, datatype, outbuf, outsize, position, comm))
PROFILE(File_write_at,
        (MPI_File fh, MPI_Offset offset, const void *buf, int count, MPI_Datatype datatype,
         MPI_Status *status),
        (fh, offset, buf, count, datatype, status))
PROFILE(Sendrecv,
        (const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
         void *recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag,
         MPI_Comm comm, MPI_Status *status),
        (sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype, source, recvtag,
         comm, status))
PROFILE(Wait, (MPI_Request * request, MPI_Status *status), (request, status))

/* Open MPI's Fortran bindings skip MPI_X, so a profiler wraps them too. */
void pmpi_pack_(void *data, MPI_Fint *count, MPI_Fint *type, void *packed, MPI_Fint *size,
                MPI_Fint *position, MPI_Fint *comm, MPI_Fint *error) __attribute__((weak));
__typeof__(pmpi_pack_) mpi_pack_;

void mpi_pack_(void *data, MPI_Fint *count, MPI_Fint *type, void *packed, MPI_Fint *size,
               MPI_Fint *position, MPI_Fint *comm, MPI_Fint *error)
{
    note("Fortran Pack");
    pmpi_pack_(data, count, type, packed, size, position, comm, error);
}
