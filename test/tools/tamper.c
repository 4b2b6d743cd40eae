/*
 * Preloaded into smipc-bench, makes MPI misbehave as TAMPER says:
 *   flip     changes the first byte of each message
 *   overrun  changes the byte after each message
 *   gap      changes the byte after the first 8-byte piece of each derived type
 *   lose     delivers the warm-up's messages, and none of the timed ones
 *   shift    takes one early enqueued send from 8 bytes further on
 *   halve    leaves out the second half of each enqueued send and collective, and of each
 *            one-sided access
 *   clock    gives the program a clock that advances 1 ms with each message it receives
 *   hiccup   the same, but 10 ms with every 50th, and 100 ms more with every 400th
 *   cold     the same as clock, but 100 ms more with the first and with the fourth
 *   threads  prints the thread level in force at MPI_Finalize
 */
#include "config.h"

#include "api/smipc_stream.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#if OMPI_MAJOR_VERSION >= 5
#define ALLREDUCE_INIT(prefix) prefix##_Allreduce_init
#else
#include <mpi-ext.h>
#define ALLREDUCE_INIT(prefix) prefix##X_Allreduce_init
#endif

enum {
    MAX_PENDING = 256,
    SHIFTED_SEND = 7,
    SCRATCH_SIZE = 1 << 20
};

/* A measurement has three barriers: before the warm-up, before the samples, and at its end. */
enum {
    BARRIERS_PER_MEASUREMENT = 3,
    BARRIERS_BEFORE_SAMPLES = 2
};

static int barriers;
static long received;
static unsigned char *victims[MAX_PENDING];
static int victim_count;

static bool mode_is(const char *mode)
{
    const char *chosen = getenv("TAMPER");
    return chosen != NULL && strcmp(chosen, mode) == 0;
}

/* Notes a receive, and returns the place where its data goes. */
static void *intercept(void *buffer, int count, MPI_Datatype type)
{
    static double scratch[SCRATCH_SIZE / sizeof(double)];
    if (count == 0) {
        return buffer;
    }
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    int size = 0;
    PMPI_Type_get_extent(type, &lower, &extent);
    PMPI_Type_size(type, &size);
    received++;
    unsigned char *bytes = buffer;
    if (mode_is("flip")) {
        victims[victim_count++] = bytes;
    } else if (mode_is("overrun")) {
        victims[victim_count++] = bytes + count * extent;
    } else if (mode_is("gap") && extent > size) {
        victims[victim_count++] = bytes + 8;
    }
    const bool timed = barriers % BARRIERS_PER_MEASUREMENT == BARRIERS_BEFORE_SAMPLES;
    return mode_is("lose") && timed ? scratch : buffer;
}

static bool is_rank(int rank, MPI_Comm comm)
{
    int own = 0;
    PMPI_Comm_rank(comm, &own);
    return own == rank;
}

static int strike(int status)
{
    while (victim_count > 0) {
        ++*victims[--victim_count];
    }
    return status;
}

int MPI_Finalize(void)
{
    int level = 0;
    PMPI_Query_thread(&level);
    if (mode_is("threads")) {
        printf("thread level %s\n", level == MPI_THREAD_SINGLE     ? "single"
                                    : level == MPI_THREAD_FUNNELED ? "funneled"
                                    : level == MPI_THREAD_MULTIPLE ? "multiple"
                                                                   : "serialized");
    }
    return PMPI_Finalize();
}

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    return strike(
        PMPI_Recv(intercept(buf, count, datatype), count, datatype, source, tag, comm, status));
}

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    return PMPI_Irecv(intercept(buf, count, datatype), count, datatype, source, tag, comm, request);
}

int MPI_Waitall(int count, MPI_Request array_of_requests[], MPI_Status *array_of_statuses)
{
    return strike(PMPI_Waitall(count, array_of_requests, array_of_statuses));
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    /* The benchmark's own bookkeeping is in place. */
    void *target = sendbuf == MPI_IN_PLACE ? recvbuf : intercept(recvbuf, count, datatype);
    return strike(PMPI_Allreduce(sendbuf, target, count, datatype, op, comm));
}

int MPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    return PMPI_Iallreduce(sendbuf, intercept(recvbuf, count, datatype), count, datatype, op, comm,
                           request);
}

/* The benchmark has one persistent request at a time. */
static struct {
    void *buffer;
    int count;
    MPI_Datatype datatype;
} persistent;

int ALLREDUCE_INIT(MPI)(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype,
                        MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    persistent.buffer = recvbuf;
    persistent.count = count;
    persistent.datatype = datatype;
    return ALLREDUCE_INIT(PMPI)(sendbuf, recvbuf, count, datatype, op, comm, info, request);
}

int MPI_Start(MPI_Request *request)
{
    void *target = intercept(persistent.buffer, persistent.count, persistent.datatype);
    return target == persistent.buffer ? PMPI_Start(request) : MPI_SUCCESS;
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    return strike(PMPI_Wait(request, status));
}

int MPI_Alltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    void *target = intercept(recvbuf, recvcount, recvtype);
    return strike(PMPI_Alltoall(sendbuf, sendcount, sendtype, target, recvcount, recvtype, comm));
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    void *target = is_rank(root, comm) ? buffer : intercept(buffer, count, datatype);
    return strike(PMPI_Bcast(target, count, datatype, root, comm));
}

int MPI_Reduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
               int root, MPI_Comm comm)
{
    void *target = is_rank(root, comm) ? intercept(recvbuf, count, datatype) : recvbuf;
    return strike(PMPI_Reduce(sendbuf, target, count, datatype, op, root, comm));
}

int MPI_Allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    void *target = intercept(recvbuf, recvcount, recvtype);
    return strike(PMPI_Allgather(sendbuf, sendcount, sendtype, target, recvcount, recvtype, comm));
}

int MPI_Reduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount,
                             MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    void *target = intercept(recvbuf, recvcount, datatype);
    return strike(PMPI_Reduce_scatter_block(sendbuf, target, recvcount, datatype, op, comm));
}

#define ENQUEUED(name) ((__typeof__(name) *)find_enqueued(#name))

/* The benchmark has loaded the library for the calls that are not here. */
static void *find_enqueued(const char *name)
{
    void *library = dlopen("libsmipc_api.so.0", RTLD_NOW | RTLD_NOLOAD);
    void *call = library != NULL ? dlsym(library, name) : NULL;
    if (call == NULL) {
        abort();
    }
    return call;
}

static int halved(int count)
{
    return mode_is("halve") ? count / 2 : count;
}

int MPI_Put(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
            int target_rank, MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype,
            MPI_Win win)
{
    return PMPI_Put(origin_addr, halved(origin_count), origin_datatype, target_rank, target_disp,
                    halved(target_count), target_datatype, win);
}

int MPI_Get(void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
            MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    return PMPI_Get(origin_addr, halved(origin_count), origin_datatype, target_rank, target_disp,
                    halved(target_count), target_datatype, win);
}

int MPI_Accumulate(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                   int target_rank, MPI_Aint target_disp, int target_count,
                   MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    return PMPI_Accumulate(origin_addr, halved(origin_count), origin_datatype, target_rank,
                           target_disp, halved(target_count), target_datatype, op, win);
}

int MPIX_Send_enqueue(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm)
{
    return ENQUEUED(MPIX_Send_enqueue)(buf, halved(count), datatype, dest, tag, comm);
}

int MPIX_Allreduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype,
                           MPI_Op op, MPI_Comm comm)
{
    received++;
    return ENQUEUED(MPIX_Allreduce_enqueue)(sendbuf, recvbuf, halved(count), datatype, op, comm);
}

int MPIX_Alltoall_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                          int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return ENQUEUED(MPIX_Alltoall_enqueue)(sendbuf, halved(sendcount), sendtype, recvbuf,
                                           halved(recvcount), recvtype, comm);
}

int MPIX_Isend_enqueue(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                       MPI_Comm comm, MPI_Request *request)
{
    static int sends;
    const size_t shift = mode_is("shift") && ++sends == SHIFTED_SEND ? 8 : 0;
    return ENQUEUED(MPIX_Isend_enqueue)((const char *)buf + shift, halved(count), datatype, dest,
                                        tag, comm, request);
}

static bool is_in_program(const void *address)
{
    Dl_info caller;
    Dl_info program;
    return dladdr(address, &caller) != 0 && dladdr((void *)getauxval(AT_ENTRY), &program) != 0 &&
           caller.dli_fbase == program.dli_fbase;
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    const bool hiccups = mode_is("hiccup");
    const bool is_cold = mode_is("cold");
    if ((hiccups || is_cold || mode_is("clock")) && is_in_program(__builtin_return_address(0))) {
        const long ms = received + (hiccups ? received / 50 * 9 + received / 400 * 100 : 0) +
                        (is_cold ? (received >= 1) * 100 + (received >= 4) * 100 : 0);
        *tp = (struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
        return 0;
    }
    return (int)syscall(SYS_clock_gettime, clock_id, tp);
}
