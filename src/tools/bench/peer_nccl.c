/* NCCL as a peer, on cudaMalloc memory or on its own in a symmetric window. */
#include "config.h"

#include "tools/bench/peer.h"

#ifdef SMIPC_BENCH_NCCL

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/measure.h"

#include <nccl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define NCCL(name, ...) check(name(__VA_ARGS__), #name)

enum {
    PATIENCE_SECONDS = 10,
    ABORT_SECONDS = 3,
    SHARED_BLOCKS = 96 /* that the ranks of one GPU may keep polling together */
};

static ncclComm_t comm;
static cudaStream_t stream;

static void check(ncclResult_t result, const char *call)
{
    if (result != ncclSuccess) {
        smipc_fail("%s failed with '%s'; NCCL_DEBUG=WARN shows why", call,
                   ncclGetErrorString(result));
    }
}

static void set_environment(int ranks, bool gpu_is_shared)
{
    smipc_default_variable("NCCL_SOCKET_IFNAME", "lo");
    smipc_default_variable("NCCL_IB_DISABLE", "1");
    smipc_default_variable("NCCL_NET_PLUGIN", "none");
    smipc_default_variable("NCCL_RAS_ENABLE", "0");
    if (gpu_is_shared) {
        smipc_default_variable("NCCL_MULTI_RANK_GPU_ENABLE", "1");
    }
    /* The kernels wait for each other, so those of all ranks must fit on the GPU at once. */
    if (gpu_is_shared && ranks > 2) {
        char blocks[16];
        snprintf(blocks, sizeof(blocks), "%d", ranks < SHARED_BLOCKS ? SHARED_BLOCKS / ranks : 1);
        smipc_default_variable("NCCL_MAX_CTAS", blocks);
    }
}

static void connect_ranks(bool gpu_is_shared)
{
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    set_environment(ranks, gpu_is_shared);
    stream = smipc_gpu->share_stream();
    ncclUniqueId id = {{0}};
    if (rank == 0) {
        NCCL(ncclGetUniqueId, &id);
    }
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
    NCCL(ncclCommInitRank, &comm, ranks, id, rank);
}

static void *start_plain(size_t size, bool gpu_is_shared)
{
    connect_ranks(gpu_is_shared);
    return smipc_gpu->allocate(SMIPC_MEMORY_DEVICE, size);
}

static void *start_window(size_t size, bool gpu_is_shared)
{
    void *memory = NULL;
    ncclWindow_t window = NULL;
    connect_ranks(gpu_is_shared);
    NCCL(ncclMemAlloc, &memory, size);
    NCCL(ncclCommWindowRegister, comm, memory, size, &window, NCCL_WIN_COLL_SYMMETRIC);
    if (window == NULL) {
        smipc_fail("NCCL has no windows on these GPUs; use --peer nccl");
    }
    return memory;
}

static void describe(char *text, size_t size)
{
    int version = 0;
    NCCL(ncclGetVersion, &version);
    snprintf(text, size, "NCCL %d.%d.%d", version / 10000, version / 100 % 100, version % 100);
}

static void send_to_partner(const struct smipc_trial *trial)
{
    NCCL(ncclSend, trial->send.data, (size_t)trial->count, ncclChar, trial->partner, comm, stream);
}

static void receive_from_partner(const struct smipc_trial *trial)
{
    NCCL(ncclRecv, trial->receive.data, (size_t)trial->count, ncclChar, trial->partner, comm,
         stream);
}

static void allreduce(const struct smipc_trial *trial)
{
    static const ncclDataType_t types[SMIPC_TYPE_COUNT] = {ncclFloat,    ncclDouble, ncclFloat16,
                                                           ncclBfloat16, ncclInt8,   ncclUint8,
                                                           ncclInt32,    ncclInt64};
    static const ncclRedOp_t ops[] = {ncclSum, ncclProd, ncclMin, ncclMax};
    NCCL(ncclAllReduce, trial->send.data, trial->receive.data, (size_t)trial->count,
         types[trial->point->type], ops[trial->point->op], comm, stream);
}

static void alltoall(const struct smipc_trial *trial)
{
    NCCL(ncclAlltoAll, trial->send.data, trial->receive.data, (size_t)trial->count, ncclChar, comm,
         stream);
}

static void *abort_kernels(void *unused)
{
    const ncclResult_t result = ncclCommAbort(comm);
    if (result != ncclSuccess) {
        fprintf(stderr, "smipc-bench: ncclCommAbort failed with '%s'\n",
                ncclGetErrorString(result));
    }
    return unused;
}

/* NCCL's kernels poll for ever, and a process that exits meanwhile faults a GPU under MPS. The
 * abort ends them, but then waits for any graph to be destroyed, so it gets a thread of its own. */
static void synchronize(void)
{
    const double deadline = smipc_now() + PATIENCE_SECONDS;
    while (!smipc_gpu->is_idle()) {
        if (smipc_now() > deadline) {
            pthread_t thread;
            const int error = pthread_create(&thread, NULL, abort_kernels, NULL);
            sleep(ABORT_SECONDS);
            smipc_fail("NCCL's calls did not end in %d s%s; ranks that share a GPU need MPS",
                       PATIENCE_SECONDS, error == 0 ? "" : ", and could not be aborted");
        }
    }
}

#define NCCL_PEER                                                                                  \
    .describe = describe, .send = send_to_partner, .receive = receive_from_partner,                \
    .allreduce = allreduce, .alltoall = alltoall, .synchronize = synchronize

static const struct smipc_peer plain = {NCCL_PEER, .name = "nccl", .start = start_plain};
static const struct smipc_peer windowed = {NCCL_PEER, .name = "nccl-window", .start = start_window};

const struct smipc_peer *const smipc_peer_nccl = &plain;
const struct smipc_peer *const smipc_peer_nccl_window = &windowed;

#else

const struct smipc_peer *const smipc_peer_nccl = NULL;
const struct smipc_peer *const smipc_peer_nccl_window = NULL;

#endif
