#include "config.h"

#include "stream/notices.h"

#include "p2p/receive.h"
#include "p2p/send.h"
#include "util/background.h"

/* A message without data, on its way out or awaited. */
typedef struct smipc_notice {
    smipc_request_t request;
    smipc_stream_comm_t *comm;
} notice_t;

static notice_t *create(smipc_stream_comm_t *comm, void (*done)(smipc_request_t *request))
{
    notice_t *notice = smipc_allocate_zeroed(sizeof(*notice));

    notice->request.buffer = smipc_host_buffer(notice, 0);
    notice->request.done = done;
    notice->comm = comm;
    comm->notices++;
    return notice;
}

static void destroy(notice_t *notice)
{
    notice->comm->notices--;
    free(notice);
}

static void note_received(smipc_request_t *request)
{
    notice_t *notice = ucs_container_of(request, notice_t, request);

    if (!request->is_cancelled) {
        smipc_watch_fail(notice->comm->stream->watch, SMIPC_FAILURE_PEER);
    }
    notice->comm->awaited_notice = NULL;
    destroy(notice);
}

static void note_sent(smipc_request_t *request)
{
    smipc_background_release();
    destroy(ucs_container_of(request, notice_t, request));
}

void smipc_stream_notices_listen(smipc_stream_comm_t *comm)
{
    if (comm->awaited_notice == NULL && comm->port_count < comm->comm->size) {
        comm->awaited_notice = create(comm, note_received);
        smipc_p2p_receive_internal(&comm->awaited_notice->request, comm->comm, SMIPC_ANY,
                                   comm->peers[comm->rank].notice_tag);
    }
}

static void send_notices(smipc_stream_comm_t *comm)
{
    for (int rank = 0; rank < comm->comm->size; rank++) {
        const smipc_stream_peer_t *peer = &comm->peers[rank];

        if (peer->place == SMIPC_NO_PLACE && peer->notice_tag != 0) {
            smipc_background_hold();
            smipc_p2p_send_internal(
                &create(comm, note_sent)->request,
                &(smipc_destination_t){comm->comm, rank, comm->rank, peer->notice_tag});
        }
    }
}

/* The launcher tells of a process that ends. */
void smipc_stream_notices_send(smipc_stream_t *stream)
{
    const smipc_failure_t failure = smipc_watch_failure(stream->watch);
    smipc_stream_comm_t *comm = NULL;

    if (failure == SMIPC_FAILURE_NONE || failure == SMIPC_FAILURE_ENDING) {
        return;
    }
    ucs_list_for_each(comm, &stream->comms, link)
    {
        if (!comm->has_sent_notices) {
            comm->has_sent_notices = true;
            send_notices(comm);
        }
    }
}

bool smipc_stream_notices_drop(smipc_stream_comm_t *comm)
{
    if (comm->awaited_notice != NULL) {
        smipc_p2p_cancel(&comm->awaited_notice->request);
    }
    return comm->notices == 0;
}
