/* A reduction across nodes in log2(nodes) steps. In each, two leaders swap their whole slices and
 * both add them, the lower node's first, so that they get the same bits. The nodes beyond the
 * greatest power of two hand their slices in beforehand, and get the totals afterwards. */
#include "config.h"

#include "coll/cluster/reduction.h"

#include "util/tuning.h"

static bool is_faster(const smipc_problem_t *problem)
{
    return problem->size <= smipc_tuning.coll_doubling_max;
}

static size_t scratch_size(const smipc_collective_t *whole)
{
    return smipc_reduction_scratch_size(whole, 1);
}

/* Each hop has two steps: its messages, and then the addition of what has come. */
static bool exchange(smipc_round_t *round, int step)
{
    const smipc_topology_t *topology = round->topology;
    const int node = topology->node;
    const int doublings = 31 - __builtin_clz((unsigned)topology->nodes);
    const int core = 1 << doublings;
    const int hop = step / 2;

    if (hop > doublings + 1) {
        return false;
    }

    const bool is_doubling = hop >= 1 && hop <= doublings;
    const int partner = node ^ (is_doubling ? 1 << (hop - 1) : core);

    if (partner >= topology->nodes || (is_doubling && node >= core)) {
        return true;
    }

    const int rank = smipc_rank_at(topology, partner - node, topology->index);
    const bool sends = is_doubling || (hop == 0) == (node >= core);
    const bool adds = is_doubling || (hop == 0 && node < core);
    const smipc_buffer_t slice = smipc_reduction_slice(round);
    const smipc_buffer_t arrival = smipc_reduction_arrival(round, slice.length);

    if (step % 2 == 0 && (adds || !sends)) {
        smipc_coll_step_receive(&round->step, rank, adds ? arrival : slice);
    }
    if (step % 2 == 0 && sends) {
        smipc_coll_step_send(&round->step, rank, slice, round->whole->status);
    }
    if (step % 2 != 0 && adds) {
        smipc_reduction_combine(round, node < partner ? &slice : &arrival,
                                node < partner ? &arrival : &slice, &slice);
    }
    return true;
}

const smipc_algorithm_t smipc_algorithm_recursive_doubling = {
    .name = "recursive_doubling",
    .patterns = SMIPC_PATTERN(SMIPC_REDUCTION),
    .is_faster = is_faster,
    .across_nodes =
        &(const smipc_cluster_steps_t){SMIPC_REDUCTION_STEPS, .scratch_size = scratch_size,
                                       .exchange = exchange},
};
