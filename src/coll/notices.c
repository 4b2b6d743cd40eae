#include "config.h"

#include "coll/notices.h"

/* An answer is the notice sent back. With the flag SMIPC_FAILED it asks for another try. */
typedef struct notice {
    smipc_header_t header;
    uint32_t context; /* the sender's */
    int64_t sender;   /* its rank */
    smipc_call_id_t call;
} notice_t;

static uint8_t notice_type;
static uint8_t answer_type;
static smipc_map_t by_context;

static void transmit(smipc_peer_t *peer, notice_t notice, uint8_t type, uint8_t flags)
{
    notice.header = (smipc_header_t){type, flags, sizeof(notice)};
    smipc_peer_send(peer, &notice.header, NULL);
}

/* Returns the count of notices if there is none for the call. */
static size_t find(const smipc_notices_t *notices, const smipc_call_id_t *call)
{
    size_t index = 0;

    while (index < notices->count && memcmp(&notices->failed[index], call, sizeof(*call)) != 0) {
        index++;
    }
    return index;
}

void smipc_notices_check_waiver(const smipc_notices_t *notices, const smipc_call_id_t *call)
{
    for (size_t i = 0; i < notices->count; i++) {
        if (notices->failed[i].form == call->form && notices->failed[i].number == call->number) {
            smipc_fatal("peer-input-lost");
        }
    }
}

/* A later waiver in the same place may have replaced the call's own. */
static bool may_be_waived(const smipc_notices_t *notices, const smipc_call_id_t *call)
{
    return atomic_load(&notices->waived[call->form][call->number % SMIPC_WAIVER_DEPTH]) >=
           call->number;
}

static void record(smipc_notices_t *notices, const smipc_call_id_t *call)
{
    const size_t count = notices->count;

    if (find(notices, call) == count) {
        notices->failed = smipc_reallocate(notices->failed, (count + 1) * sizeof(*call));
        notices->failed[count] = *call;
        atomic_store(&notices->count, count + 1);
    }
    if (may_be_waived(notices, call)) {
        smipc_fatal("peer-input-lost");
    }
}

static void on_notice(const smipc_arrival_t *arrival)
{
    smipc_peer_t *peer = smipc_peer_of(arrival);
    notice_t notice;

    memcpy(&notice, arrival->header, sizeof(notice));

    smipc_comm_t *comm = smipc_comm_meant_by(peer, notice.context);
    smipc_notices_t *notices = smipc_map_find(&by_context, comm->context);
    /* This rank may have finished the call and freed the communicator, and given its context to
     * another. Or it may be about to choose the collective modules of a new one. */
    const bool concerns_comm = comm->communicator != NULL && notice.sender < comm->size &&
                               smipc_comm_peer(comm, (int)notice.sender) == peer;

    if (concerns_comm && notices != NULL) {
        record(notices, &notice.call);
    }
    transmit(peer, notice, answer_type, concerns_comm && notices == NULL ? SMIPC_FAILED : 0);
}

static void on_answer(const smipc_arrival_t *arrival)
{
    notice_t notice;

    memcpy(&notice, arrival->header, sizeof(notice));
    if ((notice.header.flags & SMIPC_FAILED) != 0) {
        transmit(smipc_peer_of(arrival), notice, notice_type, 0);
        return;
    }

    smipc_notices_t *notices = smipc_map_find(&by_context, notice.context);

    SMIPC_ASSERT(notices != NULL && notices->unanswered > 0);
    atomic_fetch_sub(&notices->unanswered, 1);
}

void smipc_notices_start(void)
{
    notice_type = smipc_am_register(on_notice);
    answer_type = smipc_am_register(on_answer);
}

void smipc_notices_stop(void)
{
    smipc_map_clear(&by_context, NULL);
}

void smipc_notices_open(smipc_notices_t *notices, smipc_comm_t *comm, int rank)
{
    *notices = (smipc_notices_t){.comm = comm, .context = comm->context, .rank = rank};
    *smipc_map_insert(&by_context, notices->context) = notices;
}

/* The communicator may have outlived the engine. */
void smipc_notices_close(smipc_notices_t *notices)
{
    if (smipc_map_find(&by_context, notices->context) == notices) {
        smipc_map_take(&by_context, notices->context);
    }
    free(notices->failed);
}

void smipc_notices_send(smipc_notices_t *notices, const smipc_call_id_t *call)
{
    const notice_t notice = {.context = notices->context, .sender = notices->rank, .call = *call};

    atomic_fetch_add(&notices->unanswered, (size_t)notices->comm->size - 1);
    for (int rank = 0; rank < notices->comm->size; rank++) {
        if (rank != notices->rank) {
            transmit(smipc_comm_addressee(notices->comm, rank), notice, notice_type, 0);
        }
    }
}

bool smipc_notices_take(smipc_notices_t *notices, const smipc_call_id_t *call)
{
    const size_t count = notices->count;
    const size_t index = find(notices, call);

    if (index == count) {
        return false;
    }
    notices->failed[index] = notices->failed[count - 1];
    atomic_store(&notices->count, count - 1);
    return true;
}
