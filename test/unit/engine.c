/* The engine's protocols, one at a time, through the calls that the PML component makes. */
#include "config.h"

#include "unit/loopback.h"
#include "unit/unit.h"

enum {
    SOURCE = 3,
    TAG = 5,
    SMALL = 10 * LOOPBACK_BLOCK,
    LARGE = 50000 * LOOPBACK_BLOCK /* more than the ring holds */
};

static smipc_comm_t *comm;

static void settle(void)
{
    while (smipc_progress() != 0) {
    }
}

static void start_send(operation_t *send, size_t length, bool is_strided, bool is_synchronous,
                       uint64_t seed)
{
    operation_prepare_send(send, length, is_strided, seed);
    smipc_send(&send->request, &(smipc_destination_t){comm, 0, SOURCE, TAG}, is_synchronous);
}

static void start_receive(operation_t *receive, size_t capacity, bool is_strided)
{
    operation_prepare_receive(receive, capacity, is_strided, SMIPC_ANY, SMIPC_ANY);
    smipc_receive(&receive->request, comm);
}

/* A rendezvous is one copy between contiguous buffers, and otherwise pipelined. */
static void transfer(size_t length, size_t capacity, unsigned variant)
{
    const bool is_posted_first = (variant & 1) != 0;
    const bool is_synchronous = (variant & 2) != 0;
    const bool sends_strided = (variant & 4) != 0;
    const bool receives_strided = (variant & 8) != 0;
    operation_t send;
    operation_t receive;

    test_describe("%zu bytes into %zu, variant %u", length, capacity, variant);
    if (is_posted_first) {
        start_receive(&receive, capacity, receives_strided);
    }
    start_send(&send, length, sends_strided, is_synchronous, variant);
    if (!is_posted_first) {
        settle();
        CHECK_EQ(send.is_complete, length <= LOOPBACK_EAGER_LIMIT && !is_synchronous);
        start_receive(&receive, capacity, receives_strided);
    }
    operation_finish_receive(&receive, length, variant);
    operation_finish_send(&send);
    CHECK(receive.request.match.source == SOURCE && receive.request.match.tag == TAG);
}

static void every_protocol(void)
{
    static const size_t lengths[] = {
        0, 1, SMALL, LOOPBACK_EAGER_LIMIT, LOOPBACK_EAGER_LIMIT + 1, 10 * SMALL, LARGE};

    for (size_t i = 0; i < TEST_COUNT(lengths); i++) {
        for (unsigned variant = 0; variant < 16; variant++) {
            transfer(lengths[i], lengths[i] + LOOPBACK_BLOCK, variant);
            transfer(lengths[i], lengths[i] / 2, variant);
            transfer(lengths[i], 0, variant);
        }
    }
}

/* The sends fill first the ring and then the receiver's allowance, which must come back. */
static void backlog_keeps_order(void)
{
    const size_t count = 2 * LOOPBACK_UNEXPECTED_LIMIT / LOOPBACK_EAGER_LIMIT;
    operation_t *sends = test_calloc(count, sizeof(*sends));

    for (int round = 0; round < 2; round++) {
        size_t eager = 0;

        for (size_t i = 0; i < count; i++) {
            start_send(&sends[i], LOOPBACK_EAGER_LIMIT, false, false, i);
        }
        settle();
        for (size_t i = 0; i < count; i++) {
            eager += sends[i].is_complete;
        }
        CHECK(eager > count / 4 && eager <= count / 2);
        for (size_t i = 0; i < count; i++) {
            operation_t receive;

            start_receive(&receive, LOOPBACK_EAGER_LIMIT, false);
            operation_finish_receive(&receive, LOOPBACK_EAGER_LIMIT, i);
            operation_finish_send(&sends[i]);
        }
    }
    free(sends);
}

static void only_unmatched_receives_are_cancelled(void)
{
    operation_t send;
    operation_t cancelled;
    operation_t matched;

    start_receive(&cancelled, LARGE, false);
    start_receive(&matched, LARGE, true);
    SMIPC_LOCKED(smipc_p2p_cancel(&cancelled.request));
    start_send(&send, LARGE, false, false, 1);
    SMIPC_LOCKED(smipc_p2p_cancel(&send.request));
    smipc_progress();
    CHECK(!matched.is_complete);
    SMIPC_LOCKED(smipc_p2p_cancel(&matched.request));
    operation_finish_receive(&cancelled, 0, 0);
    operation_finish_receive(&matched, LARGE, 1);
    operation_finish_send(&send);
    CHECK(cancelled.request.is_cancelled);
    CHECK(!matched.request.is_cancelled && !send.request.is_cancelled);
}

static void a_probed_message_is_set_aside(size_t length)
{
    smipc_probed_t probe = {.source = SMIPC_ANY, .tag = SMIPC_ANY};
    operation_t sends[2];
    operation_t receive;

    CHECK(!SMIPC_LOCKED(smipc_p2p_probe(comm, &probe, false)));
    start_send(&sends[0], length, false, false, 0);
    start_send(&sends[1], 1, false, false, 1);
    settle();
    CHECK(!SMIPC_LOCKED(
        smipc_p2p_probe(comm, &(smipc_probed_t){.source = SOURCE, .tag = TAG + 1}, true)));
    for (int take = 0; take < 2; take++) {
        CHECK(SMIPC_LOCKED(smipc_p2p_probe(comm, &probe, take)));
        CHECK(probe.source == SOURCE && probe.tag == TAG && probe.length == length);
    }
    start_receive(&receive, length, false);
    operation_finish_receive(&receive, 1, 1);
    operation_prepare_receive(&receive, length, false, 0, 0);
    smipc_receive_probed(&receive.request, probe.message);
    operation_finish_receive(&receive, length, 0);
    operation_finish_send(&sends[0]);
    operation_finish_send(&sends[1]);
}

static void closing_releases_the_sender(void)
{
    operation_t send;

    start_send(&send, LARGE, false, true, 0);
    settle();
    smipc_comm_close(comm);
    operation_finish_send(&send);
    comm = loopback_open(0);
    CHECK(!SMIPC_LOCKED(
        smipc_p2p_probe(comm, &(smipc_probed_t){.source = SMIPC_ANY, .tag = SMIPC_ANY}, false)));
}

/* Messages are left in the matcher, the ring and the pending queue, for the leak checker to look
 * for. */
static void stop_with_unreceived_messages(void)
{
    const size_t count = LOOPBACK_UNEXPECTED_LIMIT / LOOPBACK_EAGER_LIMIT;
    operation_t *sends = test_calloc(count, sizeof(*sends));

    for (size_t i = 0; i < count; i++) {
        start_send(&sends[i], LOOPBACK_EAGER_LIMIT + (i % 8 == 0), false, false, i);
        if (i == 20) {
            settle();
        }
    }
    loopback_stop();
    CHECK(!smipc_is_active());
    CHECK_EQ(smipc_progress(), 0);
    for (size_t i = 0; i < count; i++) {
        free(sends[i].memory);
    }
    free(sends);
}

/* The second start must find nothing of the first. */
void test_engine(void)
{
    for (int is_threaded = 0; is_threaded < 2; is_threaded++) {
        loopback_start(is_threaded);
        comm = loopback_open(0);
        a_probed_message_is_set_aside(SMALL);
        a_probed_message_is_set_aside(LARGE);
        only_unmatched_receives_are_cancelled();
        closing_releases_the_sender();
        backlog_keeps_order();
        every_protocol();
        stop_with_unreceived_messages();
    }
}
