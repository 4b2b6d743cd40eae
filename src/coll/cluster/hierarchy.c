#include "config.h"

#include "coll/cluster/hierarchy.h"

#include "coll/algorithms/table.h"
#include "coll/choice.h"
#include "coll/cluster/round.h"
#include "coll/node/direct.h"
#include "gpu/scratch.h"
#include "util/tuning.h"

enum {
    DEPTH = 2 /* rounds under way: one keeps the network busy while the node serves the other */
};

_Static_assert((int)DEPTH < (int)SMIPC_SERIES_TAGS, "each has a tag, and the survey another");

/* What a round starts next. */
typedef enum phase {
    PREPARE,
    COLLECT,
    EXCHANGE,
    SPREAD,
    CONCLUDE,
    RETIRE
} phase_t;

typedef struct flight {
    smipc_round_t round;
    phase_t phase;
    int next_step;
} flight_t;

struct smipc_hierarchy {
    uint32_t series;
    smipc_topology_t topology;
    smipc_direct_t *node; /* NULL if a node has too many ranks */
    const smipc_cluster_steps_t *steps;
    smipc_scratch_t scratch;
    uint64_t rounds;
    /* How many rounds have got to each phase. */
    uint64_t collected;
    uint64_t exchanged;
    uint64_t spread;
    uint64_t retired;
    flight_t flights[DEPTH];
};

smipc_hierarchy_t *smipc_hierarchy_create(smipc_comm_t *comm, int rank, uint32_t series)
{
    smipc_hierarchy_t *hierarchy = smipc_allocate_zeroed(sizeof(*hierarchy));

    hierarchy->series = series;
    for (int i = 0; i < DEPTH; i++) {
        smipc_round_t *round = &hierarchy->flights[i].round;

        round->topology = &hierarchy->topology;
        smipc_collective_reach(&round->node, SMIPC_DONE);
        smipc_coll_step_init(&round->step, comm, rank, series, i);
    }
    return hierarchy;
}

void smipc_hierarchy_destroy(smipc_hierarchy_t *hierarchy)
{
    if (hierarchy->node != NULL) {
        smipc_direct_destroy(hierarchy->node);
    }
    smipc_topology_destroy(&hierarchy->topology);
    free(hierarchy);
}

bool smipc_hierarchy_has_topology(const smipc_hierarchy_t *hierarchy)
{
    return hierarchy->topology.nodes != 0;
}

void smipc_hierarchy_set_topology(smipc_hierarchy_t *hierarchy, const smipc_name_t *names,
                                  bool overlaps)
{
    const smipc_coll_step_t *step = &hierarchy->flights[0].round.step;
    smipc_topology_t *topology = &hierarchy->topology;

    smipc_topology_init(topology, names, step->comm->size, step->rank);
    if (topology->largest <= SMIPC_TEAM_LIMIT) {
        const int *ranks = &topology->ranks[topology->starts[topology->node]];
        const int size = smipc_node_size(topology, topology->node);

        hierarchy->node =
            smipc_direct_create(smipc_series_name(step->comm, hierarchy->series, ranks, size),
                                topology->index, size, overlaps, NULL);
    }
}

static bool is_suitable(const smipc_collective_t *collective)
{
    for (int side = 0; side < SMIPC_SIDES; side++) {
        const smipc_buffer_t *buffer = &collective->buffer[side];

        if (collective->pattern == SMIPC_REDUCTION
                ? !smipc_is_operand(buffer, &collective->arithmetic)
                : buffer->length != 0 && buffer->layout != NULL) {
            return false;
        }
    }
    return (smipc_settings.lanes & SMIPC_ALLOW_IPC) != 0 &&
           smipc_collective_context(collective) != NULL;
}

static uint64_t length_of(const smipc_collective_t *collective, int ranks)
{
    uint64_t total = 0;

    if (collective->pattern != SMIPC_GATHER) {
        const size_t sent = collective->buffer[SMIPC_SEND].length;

        return sent != 0 ? sent : collective->buffer[SMIPC_RECEIVE].length;
    }
    for (int rank = 0; rank < ranks; rank++) {
        total += collective->with[rank].side[SMIPC_RECEIVE].length;
    }
    return total;
}

bool smipc_hierarchy_reserve(smipc_hierarchy_t *hierarchy, smipc_collective_t *collective,
                             uint64_t *length, uint64_t *method)
{
    *length = length_of(collective, hierarchy->flights[0].round.step.comm->size);

    const size_t row =
        smipc_choose_algorithm(&(smipc_problem_t){collective->pattern, *length, NULL});
    const smipc_cluster_steps_t *steps = smipc_algorithms[row]->across_nodes;
    const size_t size = steps->scratch_size != NULL ? steps->scratch_size(collective) : 0;

    hierarchy->steps = steps;
    *method = row << 32 | smipc_tuning.coll_window;
    if (!is_suitable(collective) ||
        (size != 0 && !smipc_scratch_take(&hierarchy->scratch, smipc_collective_context(collective),
                                          DEPTH * size, SMIPC_SCRATCH_DEVICE))) {
        return false;
    }
    for (size_t i = 0; i < DEPTH; i++) {
        smipc_round_t *round = &hierarchy->flights[i].round;

        round->whole = collective;
        round->length = *length;
        round->index = i;
        round->scratch = smipc_buffer_part(&hierarchy->scratch.buffer, i * size, size);
        hierarchy->flights[i].phase = PREPARE;
    }
    return true;
}

void smipc_hierarchy_release(smipc_hierarchy_t *hierarchy)
{
    smipc_scratch_put(&hierarchy->scratch);
}

bool smipc_hierarchy_begin(smipc_hierarchy_t *hierarchy)
{
    hierarchy->rounds = hierarchy->steps->rounds(&hierarchy->flights[0].round);
    hierarchy->collected = hierarchy->exchanged = hierarchy->spread = hierarchy->retired = 0;
    return hierarchy->node != NULL;
}

bool smipc_hierarchy_is_done(const smipc_hierarchy_t *hierarchy)
{
    return hierarchy->retired == hierarchy->rounds;
}

static void take_status(smipc_round_t *round, smipc_status_t *status)
{
    round->whole->status = round->whole->status == SMIPC_OK ? *status : round->whole->status;
    *status = SMIPC_OK;
}

/* A failure goes with the data from then on, so it reaches every rank whose result it spoils. */
static bool is_at_rest(smipc_round_t *round)
{
    if (!smipc_collective_has_ended(&round->node) || atomic_load(&round->local.is_busy) ||
        !smipc_coll_step_finish(&round->step, &round->whole->status)) {
        return false;
    }
    take_status(round, &round->node.status);
    take_status(round, &round->local.copy.status);
    return true;
}

static void run_in_node(smipc_hierarchy_t *hierarchy, smipc_round_t *round,
                        bool (*describe)(smipc_round_t *round))
{
    round->node = (smipc_collective_t){.with = round->with, .outcome = SMIPC_DONE, .is_part = true};
    memset(round->with, 0, (size_t)smipc_round_node_size(round) * sizeof(*round->with));
    if (describe(round)) {
        round->node.status = round->whole->status;
        smipc_direct_start(hierarchy->node, &round->node);
    }
}

/* The node's ranks must start its collectives in one order: as many collections as there is room
 * for, and then the oldest round's spreading. */
static bool is_due(const smipc_hierarchy_t *hierarchy, const flight_t *flight)
{
    const uint64_t index = flight->round.index;

    switch (flight->phase) {
    case COLLECT:
        return index == hierarchy->collected;
    case EXCHANGE:
        return !hierarchy->steps->is_sequential || index == hierarchy->exchanged;
    case SPREAD:
        return index == hierarchy->spread &&
               hierarchy->collected == smipc_min(hierarchy->rounds, index + DEPTH);
    default:
        return index < hierarchy->rounds;
    }
}

static void take_next_step(smipc_hierarchy_t *hierarchy, flight_t *flight)
{
    const smipc_cluster_steps_t *steps = hierarchy->steps;
    smipc_round_t *round = &flight->round;
    void (*local_step)(smipc_round_t *) = NULL;

    switch (flight->phase) {
    case PREPARE:
        local_step = steps->prepare;
        flight->next_step = 0;
        break;
    case COLLECT:
        run_in_node(hierarchy, round, steps->collect);
        hierarchy->collected++;
        break;
    case EXCHANGE:
        if (hierarchy->topology.index < hierarchy->topology.smallest &&
            steps->exchange(round, flight->next_step++)) {
            return;
        }
        hierarchy->exchanged++;
        break;
    case SPREAD:
        run_in_node(hierarchy, round, steps->spread);
        hierarchy->spread++;
        break;
    case CONCLUDE:
        local_step = steps->conclude;
        break;
    case RETIRE:
        round->index += DEPTH;
        hierarchy->retired++;
        break;
    }
    if (local_step != NULL) {
        local_step(round);
    }
    flight->phase = flight->phase == RETIRE ? PREPARE : flight->phase + 1;
}

bool smipc_hierarchy_advance(smipc_hierarchy_t *hierarchy)
{
    bool has_acted = smipc_direct_progress(hierarchy->node) != 0;

    for (flight_t *flight = hierarchy->flights; flight < hierarchy->flights + DEPTH; flight++) {
        if (is_due(hierarchy, flight) && is_at_rest(&flight->round)) {
            take_next_step(hierarchy, flight);
            has_acted = true;
        }
    }
    return has_acted;
}
