/* Which calls are put to a team, and the account of those that are staged after all. */
#include "config.h"

#include "mca/coll/direct.h"

#include "mca/coll/arithmetic.h"

static smipc_comm_t *engine_comm(const struct smipc_coll_module *module)
{
    return (smipc_comm_t *)module->comm->c_pml_comm;
}

/* Looking up a rank of another node would connect to it. */
static smipc_locality_t find_locality(const struct smipc_coll_module *module)
{
    if (!SMIPC_HAVE_CUDA || OMPI_COMM_IS_INTER(module->comm) || 1 == ompi_comm_size(module->comm)) {
        return SMIPC_NO_TEAM;
    }
    return module->within_node ? SMIPC_LOCKED(smipc_team_locality(engine_comm(module)))
                               : SMIPC_ACROSS_NODES;
}

/* The progress of an MPI_Comm_idup, in another thread, may come here too. */
struct smipc_coll_teams *smipc_coll_teams_of(struct smipc_coll_module *module)
{
    struct smipc_coll_teams *teams = __atomic_load_n(&module->teams, __ATOMIC_ACQUIRE);

    if (NULL == teams) {
        struct smipc_coll_teams *created = smipc_allocate_zeroed(sizeof(*created));

        created->locality = find_locality(module);
        if (__atomic_compare_exchange_n(&module->teams, &teams, created, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {
            return created;
        }
        free(created);
    }
    return teams;
}

static smipc_team_t *join(struct smipc_coll_module *module, uint32_t series, smipc_team_t *roll)
{
    return SMIPC_LOCKED(smipc_team_create(engine_comm(module), ompi_comm_rank(module->comm),
                                          module->teams->locality, series, roll));
}

smipc_team_t *smipc_coll_team_of_series(struct smipc_coll_module *module, uint32_t series)
{
    smipc_team_t **team = &smipc_coll_teams_of(module)->team[series];

    if (NULL == *team) {
        *team = join(module, series, NULL);
    }
    return *team;
}

void smipc_coll_leave_teams(struct smipc_coll_module *module)
{
    struct smipc_coll_teams *teams = module->teams;

    if (NULL == teams) {
        return;
    }
    for (int series = 0; series < SMIPC_SERIES_PERSISTENT; series++) {
        if (NULL != teams->team[series]) {
            SMIPC_LOCKED(smipc_team_destroy(teams->team[series]));
        }
    }
    free(teams->with);
    free(teams);
}

static bool has_arithmetic(const struct smipc_coll_call *call)
{
    smipc_arithmetic_t arithmetic;

    return NULL == call->op || smipc_find_arithmetic(call->op, call->send.type, &arithmetic);
}

/* The same on all ranks. 0 for a call that has no hierarchical form. */
static size_t size_across_nodes(const struct smipc_coll_call *call)
{
    switch (call->kind) {
    case SMIPC_COLL_BCAST:
        return smipc_mpi_buffer_size(smipc_coll_block(&call->send, 0));
    case SMIPC_COLL_ALLGATHER:
        return smipc_mpi_buffer_size(smipc_coll_block(&call->receive, 0)) *
               (size_t)call->receive.blocks;
    case SMIPC_COLL_ALLGATHERV:
        return smipc_coll_size(&call->receive);
    case SMIPC_COLL_REDUCE:
    case SMIPC_COLL_ALLREDUCE:
    case SMIPC_COLL_REDUCE_SCATTER:
    case SMIPC_COLL_REDUCE_SCATTER_BLOCK:
        return call->send.count * call->send.type->super.size;
    default:
        return 0;
    }
}

bool smipc_coll_is_for_team(const struct smipc_coll_call *call)
{
    if (SMIPC_COLL_ALLTOALLW == call->kind || call->kind >= SMIPC_COLL_REDUCE_LOCAL) {
        return false;
    }

    const smipc_locality_t locality = smipc_coll_teams_of(call->module)->locality;

    return SMIPC_WITHIN_NODE == locality ||
           (SMIPC_ACROSS_NODES == locality &&
            size_across_nodes(call) >= smipc_max(smipc_coll_across_size, 1) &&
            has_arithmetic(call));
}

static smipc_team_t *team_of_form(const struct smipc_coll_call *call)
{
    static const uint32_t series[] = {[SMIPC_COLL_BLOCKING] = SMIPC_SERIES_BLOCKING,
                                      [SMIPC_COLL_NONBLOCKING] = SMIPC_SERIES_NONBLOCKING,
                                      [SMIPC_COLL_PERSISTENT] = SMIPC_SERIES_ROLL};

    return smipc_coll_team_of_series(call->module, series[call->form]);
}

smipc_team_t *smipc_coll_team_for(const struct smipc_coll_call *call)
{
    if (SMIPC_COLL_PERSISTENT != call->form) {
        return team_of_form(call);
    }
    return join(call->module, SMIPC_SERIES_PERSISTENT + (uint32_t)(call->id.number - 1),
                SMIPC_WITHIN_NODE == call->module->teams->locality ? team_of_form(call) : NULL);
}

/* Only the non-blocking series can have calls under way, which the progress thread may advance. */
void smipc_coll_abstain(const struct smipc_coll_call *call)
{
    smipc_team_t *team = team_of_form(call);

    SMIPC_COLL_NONBLOCKING == call->form ? SMIPC_LOCKED(smipc_team_abstain(team))
                                         : smipc_team_abstain(team);
}

static bool is_on_device(const struct smipc_coll_call *call)
{
    return smipc_coll_is_on_device(&call->send) || smipc_coll_is_on_device(&call->receive);
}

bool smipc_coll_stage(struct smipc_coll_call *call, struct smipc_staging **staging, bool *is_staged)
{
    /* The rewrite may replace the operator. */
    call->lacks_arithmetic = !has_arithmetic(call);
    *staging = smipc_staging_create(call->module->comm);
    if (NULL == *staging) {
        smipc_staging_abandon_job();
    }
    *is_staged = is_on_device(call) && !call->has_bad_buffer;

    const bool communicates = !smipc_coll_needs_rewrite(call) || smipc_coll_rewrite(call, *staging);

    /* MPI_Reduce_local has nobody waiting, and can return its error. */
    if (communicates && MPI_SUCCESS != (*staging)->error && SMIPC_COLL_REDUCE_LOCAL != call->kind) {
        smipc_staging_abandon_job();
    }
    *is_staged =
        *is_staged && communicates && MPI_SUCCESS == (*staging)->error && !is_on_device(call);
    return communicates;
}

void smipc_coll_count_staged(const struct smipc_coll_call *call, smipc_outcome_t outcome)
{
    const bool lacks_team = SMIPC_COLL_REDUCE_LOCAL != call->kind &&
                            SMIPC_NO_TEAM == smipc_coll_teams_of(call->module)->locality;

    smipc_count_staged(call->lacks_arithmetic      ? &smipc_counters.fallback_coll_operator
                       : lacks_team                ? &smipc_counters.fallback_coll_communicator
                       : SMIPC_DECLINED == outcome ? &smipc_counters.fallback_coll_host_memory
                                                   : &smipc_counters.fallback_coll_form,
                       smipc_max(smipc_coll_size(&call->send), smipc_coll_size(&call->receive)));
}
