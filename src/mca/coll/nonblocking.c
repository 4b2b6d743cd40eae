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

#include "mca/patches/libnbc.h"
#include "mca/services.h"

enum state {
    WITH_TEAM,
    QUEUED,
    COPYING_IN,
    ANNOUNCING, /* a failure */
    BENEATH
};

struct request {
    struct smipc_polled polled;
    struct smipc_coll_call given; /* with the arguments that have been kept */
    struct smipc_coll_call call;  /* as it goes beneath */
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
    request->call.id.start += is_persistent(request) ? 1 : 0;
    if (NULL != request->team) {
        collective->abstains = request->abstains;
        smipc_team_begin(request->team, request->abstains ? collective
                                                          : smipc_coll_look_at_memory(
                                                                &request->given, &request->plan));
    }
}

static void copy_in(struct request *request)
{
    struct smipc_coll_call *call = &request->call;

    call->has_bad_buffer = smipc_coll_has_bad_buffer(&request->given);
    if (!is_persistent(request)) {
        request->communicates = smipc_coll_stage(call, &request->staging, &request->is_staged);
    } else {
        request->staging->error = MPI_SUCCESS; /* any is of an earlier start */
    }
    if (request->is_staged && !call->has_bad_buffer) {
        smipc_coll_count_staged(call, smipc_collective_outcome(&request->plan.collective));
    }
    smipc_staging_note(request->staging, call->has_bad_buffer ? MPI_ERR_BUFFER : MPI_SUCCESS);
    smipc_staging_post(request->staging, SMIPC_BEFORE);
}

static void start_beneath(struct request *request)
{
    struct smipc_staging *staging = request->staging;

    if (request->communicates && !is_persistent(request)) {
        smipc_staging_note(staging, smipc_coll_run_beneath(&request->call, &staging->operation));
    } else if (request->communicates && OMPI_REQUEST_NOOP != staging->operation->req_type) {
        smipc_staging_note(staging, staging->operation->req_start(1, &staging->operation));
    }
    pass_turn(request);
    request->state = BENEATH;
}

static bool advance_beneath(struct request *request, ompi_status_public_t *status)
{
    if (QUEUED == request->state && is_its_turn(request)) {
        copy_in(request);
        request->state = COPYING_IN;
    }
    if (COPYING_IN == request->state && smipc_staging_has_copied(request->staging, SMIPC_BEFORE)) {
        if (MPI_SUCCESS != smipc_staging_finish(request->staging, SMIPC_BEFORE) &&
            request->communicates) {
            smipc_coll_announce_failure(&request->call);
            request->state = ANNOUNCING;
        } else {
            start_beneath(request);
        }
    }
    if (ANNOUNCING == request->state &&
        smipc_notices_are_answered(&request->call.module->notices)) {
        start_beneath(request);
    }
    if (BENEATH != request->state || !smipc_staging_advance(request->staging, status)) {
        return false;
    }
    status->MPI_ERROR = smipc_coll_add_peers_error(&request->call, status->MPI_ERROR);
    smipc_coll_lend_type_arrays(&request->given, &request->polled.request);
    return true;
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
    return advance_beneath(request, status);
}

static void destroy(struct smipc_polled *polled)
{
    struct request *request = (struct request *)polled;
    ompi_communicator_t *comm = request->call.module->comm;

    if (NULL != request->staging) {
        smipc_staging_destroy(request->staging);
    }
    if (NULL != request->team && is_persistent(request)) {
        SMIPC_LOCKED(smipc_team_destroy(request->team));
    }
    smipc_coll_release_arguments(&request->given);
    free(request);
    OBJ_RELEASE(comm);
}

static struct request *create(const struct smipc_coll_call *call, smipc_team_t *team, bool abstains)
{
    ompi_communicator_t *comm = call->module->comm;
    const size_t peers = abstains ? 0 : (size_t)ompi_comm_size(comm);
    struct request *request = smipc_allocate(sizeof(*request) + peers * sizeof(smipc_exchange_t));

    *request =
        (struct request){.given = *call,
                         .team = team,
                         .abstains = abstains,
                         .plan.collective = {.with = request->with, .outcome = SMIPC_UNSUITABLE}};
    OBJ_RETAIN(comm);
    smipc_coll_keep_arguments(&request->given);
    request->call = request->given;
    if (!abstains) {
        smipc_coll_describe(call, &request->plan);
    }
    return request;
}

static int set_up_beneath(struct request *request)
{
    request->call.has_bad_buffer = smipc_coll_has_bad_buffer(&request->given);
    request->communicates =
        smipc_coll_stage(&request->call, &request->staging, &request->is_staged);
    return request->communicates
               ? smipc_coll_run_beneath(&request->call, &request->staging->operation)
               : request->staging->error;
}

/* The program gets the request of the module beneath, so smipc does not see the call end. */
static int pass_on(const struct smipc_coll_call *call, ompi_request_t **result)
{
    /* Another rank's failure can spoil only a result. */
    if (smipc_coll_has_data(&call->receive)) {
        smipc_waive_failure(&call->module->notices, &call->id);
    }

    const int error = smipc_coll_run_beneath(call, result);

    if (MPI_SUCCESS == error) {
        smipc_libnbc_retain_comm(*result);
    }
    return error;
}

int smipc_coll_run_request(struct smipc_coll_call *call, ompi_request_t **result)
{
    static const struct smipc_polled_kind kind = {start, advance, destroy};
    struct smipc_coll_module *module = call->module;
    const bool persistent = SMIPC_COLL_PERSISTENT == call->form;

    call->id = (smipc_call_id_t){.form = call->form,
                                 .number = persistent ? ++module->persistent_calls
                                                      : ++module->nonblocking_calls};

    const bool is_for_team = smipc_coll_is_for_team(call);
    const bool abstains = !is_for_team || smipc_coll_abstains(call);
    const bool is_declined =
        abstains && is_for_team && SMIPC_WITHIN_NODE == module->teams->locality;
    smipc_team_t *team = is_for_team && !is_declined ? smipc_coll_team_for(call) : NULL;

    if (is_declined) {
        smipc_coll_abstain(call);
    }
    if (NULL == team && (persistent || module->serving == module->next_ticket) &&
        !smipc_coll_has_gpu_memory(call) && !smipc_coll_needs_rewrite(call) &&
        !smipc_coll_must_keep_arguments(call)) {
        return pass_on(call, result);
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
