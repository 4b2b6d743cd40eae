/*
 * Non-blocking and persistent calls.
 *
 * A rank with GPU buffers learns only in the course of progress whether another has abstained, and
 * must then start the call beneath. The modules there match non-blocking calls by their order, so
 * every later one takes a ticket and waits until the earlier ones have been decided. Persistent
 * calls are set up beneath at once, and may start in any order.
 */
#include "config.h"

#include "mca/coll/direct.h"

#include "mca/services.h"

enum state {
    WITH_TEAM,
    QUEUED,
    COPYING_IN,
    BENEATH
};

struct request {
    struct smipc_polled polled;
    struct smipc_coll_call call;
    enum state state;
    bool has_ticket;
    uint64_t ticket;
    smipc_team_t *team; /* NULL if the call is put to none */
    bool abstains;
    struct smipc_coll_plan plan;
    struct smipc_staging *staging;
    bool communicates;
    bool is_staged;
    smipc_exchange_t with[];
};

static bool is_persistent(const struct request *request)
{
    return SMIPC_COLL_PERSISTENT == request->call.form;
}

static bool is_its_turn(const struct request *request)
{
    return !request->has_ticket || request->ticket == request->call.module->serving;
}

static void pass_turn(struct request *request)
{
    if (request->has_ticket) {
        request->has_ticket = false;
        request->call.module->serving++;
    }
}

static void start(struct smipc_polled *polled)
{
    struct request *request = (struct request *)polled;
    smipc_collective_t *collective = &request->plan.collective;

    request->state = NULL != request->team ? WITH_TEAM : QUEUED;
    if (NULL != request->team) {
        collective->abstains = request->abstains;
        smipc_team_begin(request->team, request->abstains
                                            ? collective
                                            : smipc_coll_look_at_memory(&request->plan));
    }
}

/* Other ranks would wait for ever for one that has lost its input. */
static void require_input(const struct request *request)
{
    if (MPI_SUCCESS != request->staging->error && request->communicates) {
        smipc_staging_abandon_job();
    }
}

static void copy_in(struct request *request)
{
    if (!is_persistent(request)) {
        request->communicates =
            smipc_coll_stage(&request->call, &request->staging, &request->is_staged);
    }
    if (request->is_staged) {
        smipc_coll_count_staged(&request->call,
                                smipc_collective_outcome(&request->plan.collective));
    }
    smipc_staging_post(request->staging, SMIPC_BEFORE);
}

static void start_beneath(struct request *request)
{
    struct smipc_staging *staging = request->staging;

    smipc_staging_finish(staging, SMIPC_BEFORE);
    require_input(request);
    if (request->communicates && !is_persistent(request)) {
        smipc_staging_note(staging, smipc_coll_run_beneath(&request->call, &staging->operation));
    } else if (request->communicates && OMPI_REQUEST_NOOP != staging->operation->req_type) {
        smipc_staging_note(staging, staging->operation->req_start(1, &staging->operation));
    }
    pass_turn(request);
}

static bool advance(struct smipc_polled *polled, ompi_status_public_t *status)
{
    struct request *request = (struct request *)polled;

    if (WITH_TEAM == request->state) {
        const smipc_outcome_t outcome = smipc_collective_outcome(&request->plan.collective);

        if (SMIPC_UNDECIDED == outcome || !is_its_turn(request)) {
            return false;
        }
        if (outcome <= SMIPC_DONE) {
            pass_turn(request);
        }
        if (SMIPC_DONE == outcome) {
            status->MPI_ERROR = smipc_services.error_code(request->plan.collective.status);
            return true;
        }
        request->state = SMIPC_UNDER_WAY == outcome ? WITH_TEAM : QUEUED;
    }
    if (QUEUED == request->state && is_its_turn(request)) {
        copy_in(request);
        request->state = COPYING_IN;
    }
    if (COPYING_IN == request->state && smipc_staging_has_copied(request->staging, SMIPC_BEFORE)) {
        start_beneath(request);
        request->state = BENEATH;
    }
    return BENEATH == request->state && smipc_staging_advance(request->staging, status);
}

static void destroy(struct smipc_polled *polled)
{
    struct request *request = (struct request *)polled;
    ompi_communicator_t *comm = request->call.module->comm;

    if (NULL != request->staging) {
        smipc_staging_destroy(request->staging);
    }
    if (NULL != request->team && is_persistent(request)) {
        smipc_team_leave(request->team);
    }
    free(request);
    OBJ_RELEASE(comm);
}

static struct request *create(const struct smipc_coll_call *call, smipc_team_t *team, bool abstains)
{
    ompi_communicator_t *comm = call->module->comm;
    const size_t peers = abstains ? 0 : (size_t)ompi_comm_size(comm);
    struct request *request = smipc_allocate(sizeof(*request) + peers * sizeof(smipc_exchange_t));

    *request =
        (struct request){.call = *call,
                         .team = team,
                         .abstains = abstains,
                         .plan.collective = {.with = request->with, .outcome = SMIPC_UNSUITABLE}};
    OBJ_RETAIN(comm);
    if (!abstains) {
        smipc_coll_describe(call, &request->plan);
    }
    return request;
}

static int set_up_beneath(struct request *request)
{
    request->communicates =
        smipc_coll_stage(&request->call, &request->staging, &request->is_staged);
    for (int side = 0; side < SMIPC_SIDES; side++) {
        if (0 != request->plan.stretch[side].count) {
            smipc_staging_retain(request->staging,
                                 (opal_object_t *)request->plan.stretch[side].type);
        }
    }
    require_input(request);
    return request->communicates
               ? smipc_coll_run_beneath(&request->call, &request->staging->operation)
               : request->staging->error;
}

int smipc_coll_run_request(struct smipc_coll_call *call, ompi_request_t **result)
{
    static const struct smipc_polled_kind kind = {start, advance, destroy};
    struct smipc_coll_module *module = call->module;
    const bool persistent = SMIPC_COLL_PERSISTENT == call->form;
    smipc_team_t *team = smipc_coll_team_for(call);
    const bool abstains = NULL == team || smipc_coll_abstains(call);
    const bool is_declined = abstains && NULL != team && SMIPC_WITHIN_NODE == module->teams->extent;

    if (is_declined) {
        persistent ? smipc_team_leave(team) : smipc_team_skip(team);
        team = NULL;
    }
    if (NULL == team && (persistent || module->serving == module->next_ticket) &&
        !smipc_coll_needs_rewrite(call)) {
        return smipc_coll_run_beneath(call, result);
    }

    struct request *request = create(call, team, abstains);
    const int error = persistent ? set_up_beneath(request) : MPI_SUCCESS;

    if (MPI_SUCCESS != error) {
        destroy(&request->polled);
        return error;
    }
    if (is_declined) {
        smipc_collective_reach(&request->plan.collective, SMIPC_DECLINED);
    }
    if (!persistent) {
        request->has_ticket = true;
        request->ticket = module->next_ticket++;
        start(&request->polled);
    }
    *result = smipc_polled_init(&request->polled, &kind, persistent, OMPI_REQUEST_COLL,
                                (ompi_mpi_object_t){.comm = module->comm});
    return MPI_SUCCESS;
}
