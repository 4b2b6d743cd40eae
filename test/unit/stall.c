/* A send that waits only for credit is noticed, whenever its receiver happens to look. */
#include "config.h"

#include "lane/table.h"
#include "p2p/stall.h"
#include "unit/loopback.h"
#include "unit/unit.h"
#include "util/tuning.h"

#include <string.h>

enum {
    LENGTH = 100,
    CALLS_FOR_A_LOOK = 1000
};

static size_t warnings;

static void count_warning(const char *topic, va_list arguments)
{
    (void)arguments;
    CHECK_MSG(strcmp(topic, "limit-raised") == 0, "the warning %s", topic);
    warnings++;
}

/* The receiver takes one message at a time, and has the time to look after each. */
static void progress_slowly(void)
{
    smipc_lanes_progress();
    for (int i = 0; i < CALLS_FOR_A_LOOK; i++) {
        smipc_stall_progress();
    }
    smipc_progress();
}

static void send_without_credit(bool is_probed)
{
    operation_t send;
    operation_t receive;
    smipc_probed_t probe = {.source = SMIPC_ANY, .tag = SMIPC_ANY};

    test_describe("probed: %d", is_probed);
    loopback_start(false);

    smipc_comm_t *comm = loopback_open(0);

    smipc_comm_peer(comm, 0)->credit = 0;
    operation_prepare_send(&send, LENGTH, false, 1);
    smipc_send(&send.request, &(smipc_destination_t){comm, 0, 0, 0}, false);
    while (is_probed && !SMIPC_LOCKED(smipc_p2p_probe(comm, &probe, true))) {
        smipc_lanes_progress();
    }
    for (int turn = 0; turn < 100 && !send.is_complete; turn++) {
        progress_slowly();
    }
    CHECK_MSG(send.is_complete, "the send is stuck");
    operation_prepare_receive(&receive, LENGTH, false, 0, 0);
    if (is_probed) {
        smipc_receive_probed(&receive.request, probe.message);
    } else {
        smipc_receive(&receive.request, comm);
    }
    operation_finish_receive(&receive, LENGTH, 1);
    operation_finish_send(&send);
    loopback_stop();
}

void test_stall(void)
{
    const smipc_reporter_t reporter = smipc_reporter;
    const smipc_tuning_t tuning = smipc_tuning;

    smipc_reporter.show = count_warning;
    smipc_tuning.poll_batch = 1;
    smipc_tuning.stall_timeout = 0;
    send_without_credit(false);
    send_without_credit(true);
    CHECK_EQ(warnings, 1);
    smipc_tuning = tuning;
    smipc_reporter = reporter;
}
