/* A broadcast within a node, in which the data leaves the root's GPU only once. In each round that
 * GPU writes a slice of the next part to each of the others, the forwarders, while those write
 * their slices of the last part to the remaining ranks. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/stages.h"

typedef struct roles {
    int root;
    int sender;          /* works for the root's GPU */
    uint64_t near;       /* the ranks on that GPU */
    uint64_t far;        /* and the others */
    uint64_t forwarders; /* some of those */
} roles_t;

static roles_t find_roles(const smipc_plan_t *plan)
{
    roles_t roles = {0};

    while (plan->args[roles.root]->longest != plan->longest) {
        roles.root++;
    }
    roles.sender = smipc_plan_leader_of(plan, roles.root);
    roles.near = smipc_plan_ranks_on(plan, plan->args[roles.root]->gpu);
    roles.far = smipc_plan_all(plan) & ~roles.near;
    roles.forwarders = smipc_plan_hubs(plan) & roles.far;
    return roles;
}

static bool applies(const smipc_problem_t *problem)
{
    const smipc_plan_t *plan = problem->plan;
    const roles_t roles = find_roles(plan);
    bool are_alike = plan->longest != 0;

    for (int rank = 0; rank < plan->size && are_alike; rank++) {
        are_alike = rank == roles.root ||
                    plan->args[rank]->with[roles.root].side[SMIPC_RECEIVE].length == plan->longest;
    }
    return are_alike && roles.forwarders != 0 && !smipc_plan_has_private(plan, SMIPC_SEND) &&
           !smipc_plan_has_private(plan, SMIPC_RECEIVE);
}

/* Otherwise the root's GPU sends a copy for each far rank, in one round. */
static bool is_faster(const smipc_problem_t *problem)
{
    const smipc_plan_t *plan = problem->plan;
    const uint64_t round_cost = smipc_round_cost(plan->has_pcie);

    if (problem->size * (uint64_t)plan->size <= round_cost) {
        return false;
    }

    const uint64_t parts = smipc_plan_best_parts(plan);

    return problem->size + problem->size / parts + parts * round_cost <
           problem->size * (uint64_t)__builtin_popcountll(find_roles(plan).far);
}

static void cut(smipc_plan_t *plan)
{
    plan->step = smipc_round_up(smipc_divide_up(plan->longest, smipc_plan_best_parts(plan)),
                                SMIPC_REDUCE_GRAIN);
    plan->rounds = smipc_divide_up(plan->longest, plan->step) + 1;
}

static uint64_t workers(const smipc_plan_t *plan)
{
    const roles_t roles = find_roles(plan);

    return roles.forwarders | smipc_rank_bit(roles.sender);
}

static smipc_partners_t partners(const smipc_work_t *work)
{
    const roles_t roles = find_roles(&work->plan);
    const uint64_t root = smipc_rank_bit(roles.root);

    return work->rank == roles.sender
               ? (smipc_partners_t){.side = {root, roles.forwarders | (roles.near & ~root)}}
               : (smipc_partners_t){.side = {0, roles.far}};
}

/* Where a rank has the byte at that offset of the data. */
static smipc_place_t place_in(const smipc_work_t *work, int root, int rank, uint64_t offset)
{
    const int side = rank == root ? SMIPC_SEND : SMIPC_RECEIVE;
    const int peer = rank == root ? (root + 1) % work->plan.size : root;

    return (smipc_place_t){&work->ranks[rank].buffer[side],
                           work->plan.args[rank]->with[peer].side[side].position + offset};
}

/* What this worker writes to a rank in a round. */
static smipc_piece_t piece_for(const smipc_work_t *work, const roles_t *roles, int to,
                               uint64_t round)
{
    const smipc_piece_t whole = {0, work->plan.longest};
    const smipc_piece_t nothing = {0, 0};

    if (work->rank != roles->sender) {
        return round != 0 && to != work->rank && smipc_ranks_include(roles->far, to)
                   ? smipc_share_of(smipc_piece_part(whole, work->plan.step, round - 1),
                                    roles->forwarders, work->rank)
                   : nothing;
    }

    const smipc_piece_t part = smipc_piece_part(whole, work->plan.step, round);

    if (smipc_ranks_include(roles->forwarders, to)) {
        return smipc_share_of(part, roles->forwarders, to);
    }
    return to != roles->root && smipc_ranks_include(roles->near, to) ? part : nothing;
}

static void move(smipc_work_t *work, uint64_t round)
{
    const roles_t roles = find_roles(&work->plan);
    const int from = work->rank == roles.sender ? roles.root : work->rank;

    for (int distance = 1; distance <= work->plan.size; distance++) {
        const int to = (work->rank + distance) % work->plan.size;
        const smipc_piece_t piece = piece_for(work, &roles, to, round);

        smipc_stages_copy_between(work, place_in(work, roles.root, from, piece.position),
                                  place_in(work, roles.root, to, piece.position), piece.length);
    }
}

const smipc_algorithm_t smipc_algorithm_forward = {
    .name = "forward",
    .patterns = SMIPC_PATTERN(SMIPC_BROADCAST),
    .applies = applies,
    .is_faster = is_faster,
    .within_node =
        &(const smipc_node_steps_t){
            .cut = cut, .workers = workers, .partners = partners, .move = move},
};
