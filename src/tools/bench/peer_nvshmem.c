/* NVSHMEM as a peer: a kernel puts with a signal, and another waits for it. The library's own waits
 * on a stream are not used, since in a graph they hang where ranks share a GPU. */
#include "config.h"

#include "tools/bench/peer.h"

#ifdef SMIPC_BENCH_NVSHMEM

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/nvshmem_kernel.h"

#include <nvshmem_host.h>
#include <stdio.h>
#include <unistd.h>

static struct smipc_nvshmem_link partner_link;

static void check(const char *complaint, const char *what)
{
    if (complaint != NULL) {
        smipc_fail("NVSHMEM's %s failed with %s", what, complaint);
    }
}

static void *start(size_t size, bool gpu_is_shared)
{
    static MPI_Comm world;
    world = MPI_COMM_WORLD;
    smipc_default_variable("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "lo");
    smipc_default_variable("NVSHMEM_REMOTE_TRANSPORT", "none");
    smipc_default_variable("NVSHMEM_DISABLE_NCCL", "1");
    smipc_default_variable("NVSHMEM_DISABLE_NVLS", "1");
    /* Its proxy thread would spin on the rank's core, and has no part in transfers within a node.
     */
    smipc_default_variable("NVSHMEM_DISABLE_LOCAL_ONLY_PROXY", "1");
    if (gpu_is_shared) {
        smipc_default_variable("NVSHMEM_IGNORE_CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "1");
    }
    partner_link.stream = smipc_gpu->share_stream();
    check(smipc_nvshmem_init(&world), "start");

    char *memory = nvshmem_malloc(size + sizeof(uint64_t));
    if (memory == NULL) {
        smipc_fail("NVSHMEM has no %zu bytes; use smaller sizes, or raise NVSHMEM_SYMMETRIC_SIZE",
                   size);
    }
    partner_link.signal = (uint64_t *)(memory + size);
    smipc_gpu->set(partner_link.signal, 0, sizeof(uint64_t));
    partner_link.gave_up = smipc_gpu->allocate(SMIPC_MEMORY_PINNED, sizeof(uint32_t));
    *partner_link.gave_up = 0;
    return memory;
}

static void describe(char *text, size_t size)
{
    int major = 0;
    int minor = 0;
    int patch = 0;
    nvshmemx_vendor_get_version_info(&major, &minor, &patch);
    snprintf(text, size, "NVSHMEM %d.%d.%d", major, minor, patch);
}

/* The buffers are symmetric, so this rank's receive buffer also names the partner's. */
static void send_to_partner(const struct smipc_trial *trial)
{
    check(smipc_nvshmem_put(&partner_link, trial->receive.data, trial->send.data,
                            (size_t)trial->count, trial->partner),
          "put");
}

static void receive_from_partner(const struct smipc_trial *trial)
{
    check(smipc_nvshmem_wait(&partner_link, (size_t)trial->count), "wait");
}

static void rally(const struct smipc_trial *trial)
{
    check(smipc_nvshmem_rally(&partner_link, trial->receive.data, trial->send.data,
                              (size_t)trial->count, trial->partner, trial->rounds, trial->leads),
          "ping-pong");
}

static void synchronize(void)
{
    smipc_gpu->synchronize();
    if (*partner_link.gave_up != 0) {
        /* Under MPS, the GPU would fault if the job ended before the other ranks had given up. */
        sleep(SMIPC_NVSHMEM_PATIENCE_SECONDS + 1);
        smipc_fail("NVSHMEM's signal did not come in %d s; ranks that share a GPU need MPS",
                   SMIPC_NVSHMEM_PATIENCE_SECONDS);
    }
}

static const struct smipc_peer nvshmem = {
    .name = "nvshmem",
    .start = start,
    .describe = describe,
    .send = send_to_partner,
    .receive = receive_from_partner,
    .rally = rally,
    .synchronize = synchronize,
};

const struct smipc_peer *const smipc_peer_nvshmem = &nvshmem;

#else

const struct smipc_peer *const smipc_peer_nvshmem = NULL;

#endif
