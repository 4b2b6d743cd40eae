#include "config.h"

#include "tools/bench/peer_choice.h"

#include "tools/bench/gpu.h"
#include "tools/bench/payload.h"

#include <string.h>

enum {
    GRANULE = 2 << 20 /* of the GPU's mappings */
};

const struct smipc_peer *smipc_peer_named(const char *name)
{
    const struct smipc_peer *const peers[] = {smipc_peer_nccl, smipc_peer_nccl_window,
                                              smipc_peer_nvshmem};
    for (size_t i = 0; i < sizeof(peers) / sizeof(peers[0]); i++) {
        if (peers[i] != NULL && strcmp(peers[i]->name, name) == 0) {
            return peers[i];
        }
    }
    return NULL;
}

static bool is_alltoall(const struct smipc_test *test)
{
    return test == &smipc_test_alltoall_enqueue || test == &smipc_test_alltoall_graph;
}

bool smipc_peer_runs(const struct smipc_peer *peer, const struct smipc_point *point)
{
    const struct smipc_test *test = point->test;
    if (point->memory[0] != SMIPC_MEMORY_DEVICE || point->memory[1] != SMIPC_MEMORY_DEVICE) {
        return false;
    }
    if (test == &smipc_test_allreduce_enqueue || test == &smipc_test_allreduce_graph) {
        return peer->allreduce != NULL;
    }
    if (is_alltoall(test)) {
        return peer->alltoall != NULL;
    }
    if (test == &smipc_test_latency_kernel) {
        return peer->rally != NULL;
    }
    return test == &smipc_test_latency_enqueue || test == &smipc_test_latency_graph;
}

/* Registering memory is slow and collective, so one allocation serves all the points. */
void smipc_peer_start(const struct smipc_options *options, int ranks)
{
    size_t largest = 0;
    for (size_t i = 0; i < options->point_count; i++) {
        const struct smipc_point *point = &options->points[i];
        const size_t bytes = point->bytes * (point->test == &smipc_test_latency_kernel ? 2 : 1);
        const size_t size = is_alltoall(point->test) ? point->bytes * (size_t)ranks
                                                     : smipc_payload_slots(1, bytes).pitch;
        largest = size > largest ? size : largest;
    }
    const size_t half = (largest + GRANULE - 1) / GRANULE * GRANULE;
    const bool gpu_is_shared = options->device >= 0 || ranks > smipc_gpu->count();
    smipc_buffer_use_arena(options->peer->start(2 * half, gpu_is_shared), half);
}
