/* The choice of path for a blocking call. */
#include "config.h"

#include "mca/coll/direct.h"

#include "engine/housekeeping.h"
#include "gpu/ipc.h"
#include "mca/coll/arithmetic.h"
#include "mca/services.h"

#include "opal/runtime/opal_progress.h"

/* Every rank comes here in the same call. Ranks that differed would hang in an exchange. */
static int compare_large_size(struct smipc_coll_module *module)
{
    struct smipc_coll_teams *teams = smipc_coll_teams_of(module);
    size_t first = smipc_coll_large_size;

    if (teams->has_compared_sizes || !module->within_node) {
        return MPI_SUCCESS;
    }
    teams->has_compared_sizes = true;
    smipc_coll_await_turn(module);

    const int error = module->beneath.coll_bcast(&first, sizeof(first), MPI_BYTE, 0, module->comm,
                                                 module->beneath.coll_bcast_module);

    if (MPI_SUCCESS == error && first != smipc_coll_large_size) {
        smipc_fatal("different-large-size", smipc_coll_large_size, first);
    }
    return error;
}

int smipc_coll_barrier(struct smipc_coll_module *module)
{
    smipc_release_freed_memory((smipc_comm_t *)module->comm->c_pml_comm);
    if (SMIPC_WITHIN_NODE != smipc_coll_teams_of(module)->locality) {
        return smipc_coll_barrier_beneath(module);
    }
    smipc_team_barrier(smipc_coll_team_of_series(module, SMIPC_SERIES_BLOCKING));
    return MPI_SUCCESS;
}

static smipc_outcome_t try_team(const struct smipc_coll_call *call, smipc_status_t *status)
{
    if (!smipc_coll_is_for_team(call)) {
        return SMIPC_UNSUITABLE;
    }

    struct smipc_coll_teams *teams = call->module->teams;
    struct smipc_coll_plan plan;

    plan.collective.abstains = smipc_coll_abstains(call);
    if (plan.collective.abstains && SMIPC_WITHIN_NODE == teams->locality) {
        smipc_coll_abstain(call);
        call->module->plain_team = NULL == call->module->han ? smipc_coll_team_for(call) : NULL;
        return SMIPC_DECLINED;
    }
    if (!plan.collective.abstains) {
        if (NULL == teams->with) {
            teams->with =
                smipc_allocate((size_t)ompi_comm_size(call->module->comm) * sizeof(*teams->with));
        }
        plan.collective.with = teams->with;
        smipc_coll_describe(call, &plan);
        smipc_coll_look_at_memory(call, &plan);
    }
    smipc_team_run(smipc_coll_team_for(call), &plan.collective);
    *status = plan.collective.status;
    return smipc_collective_outcome(&plan.collective);
}

static smipc_outcome_t try_reduce_local(const struct smipc_coll_call *call, smipc_status_t *status)
{
    smipc_arithmetic_t arithmetic;
    smipc_buffer_t in;
    smipc_buffer_t inout;

    if (!smipc_coll_is_on_device(&call->send) || !smipc_coll_is_on_device(&call->receive) ||
        !smipc_find_arithmetic(call->op, call->send.type, &arithmetic)) {
        return SMIPC_DECLINED;
    }
    smipc_services.describe(&in, call->send.base, call->send.count, call->send.type);
    smipc_services.describe(&inout, call->receive.base, call->send.count, call->send.type);
    return smipc_reduce_local(&arithmetic, &in, &inout, status) ? SMIPC_DONE : SMIPC_UNSUITABLE;
}

static int communicate(const struct smipc_coll_call *call)
{
    return smipc_coll_is_exchange(call) ? smipc_coll_exchange(call)
                                        : smipc_coll_run_beneath(call, NULL);
}

static int run_staged(struct smipc_coll_call *call, smipc_outcome_t outcome)
{
    struct smipc_staging *staging = NULL;
    bool is_staged = false;
    const bool communicates = smipc_coll_stage(call, &staging, &is_staged);

    smipc_staging_note(staging, call->has_bad_buffer ? MPI_ERR_BUFFER : MPI_SUCCESS);

    int error = smipc_staging_copy(staging, SMIPC_BEFORE);

    if (is_staged) {
        smipc_coll_count_staged(call, outcome);
    }
    if (communicates && MPI_SUCCESS == error) {
        error = communicate(call);
    } else if (communicates && SMIPC_COLL_REDUCE_LOCAL != call->kind) {
        smipc_coll_announce_failure(call);
        while (!smipc_notices_are_answered(&call->module->notices)) {
            opal_progress();
        }
        smipc_staging_note(staging, communicate(call));
    }
    return smipc_staging_conclude(staging, error);
}

static int run_blocking(struct smipc_coll_call *call)
{
    const bool is_local = SMIPC_COLL_REDUCE_LOCAL == call->kind;
    smipc_status_t status = SMIPC_OK;

    /* Any number of threads may be in MPI_Reduce_local, which no other rank needs to name. */
    call->id.number = is_local ? 0 : ++call->module->blocking_calls;

    const smipc_outcome_t outcome =
        is_local ? try_reduce_local(call, &status) : try_team(call, &status);

    if (SMIPC_DONE == outcome) {
        return smipc_services.error_code(status);
    }

    const int error =
        smipc_coll_has_exchange_form(call) ? compare_large_size(call->module) : MPI_SUCCESS;

    if (MPI_SUCCESS != error) {
        return error;
    }
    call->has_bad_buffer = smipc_coll_has_gpu_memory(call) && smipc_coll_has_bad_buffer(call);

    const bool goes_as_it_is =
        !smipc_coll_needs_rewrite(call) || (smipc_coll_is_exchange(call) && !call->has_bad_buffer);

    return smipc_coll_add_peers_error(call, goes_as_it_is ? communicate(call)
                                                          : run_staged(call, outcome));
}

/* Does every other rank of the call need data from this one? */
static bool holds_up_peers(const struct smipc_coll_call *call)
{
    const bool sends_to_all =
        SMIPC_COLL_ALLREDUCE == call->kind || SMIPC_COLL_ALLGATHER == call->kind ||
        SMIPC_COLL_ALLTOALL == call->kind || SMIPC_COLL_BCAST == call->kind ||
        SMIPC_COLL_SCATTER == call->kind || SMIPC_COLL_REDUCE_SCATTER_BLOCK == call->kind;
    const struct smipc_coll_buffer *data =
        call->in_place && 0 == call->send.blocks ? &call->receive : &call->send;

    return sends_to_all && !OMPI_COMM_IS_INTER(call->module->comm) && 0 != data->blocks &&
           0 != data->count && 0 != data->type->super.size;
}

int smipc_coll_run_blocking(struct smipc_coll_call *call)
{
    smipc_wait_begin();
    if (smipc_gpu_may_have_freed() && SMIPC_COLL_REDUCE_LOCAL != call->kind) {
        smipc_release_needed_memory((smipc_comm_t *)call->module->comm->c_pml_comm,
                                    holds_up_peers(call));
    }
    return smipc_wait_end(run_blocking(call));
}
