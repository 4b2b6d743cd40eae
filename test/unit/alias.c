/* Communicators with ids of 128 bits never get each other's messages. */
#include "config.h"

#include "unit/loopback.h"
#include "unit/unit.h"

enum {
    /* Among this many, any 31-bit hash of the ids would collide. */
    MANY = 200000,
    LENGTH = 8
};

static smipc_comm_t *open_long(uint64_t high, uint64_t low)
{
    static char communicator;

    return smipc_comm_open_long((smipc_long_id_t){high, low}, &communicator, 1);
}

static void send_on(smipc_comm_t *comm, uint64_t seed)
{
    operation_t send;

    operation_prepare_send(&send, LENGTH, false, seed);
    smipc_send(&send.request, &(smipc_destination_t){comm, 0, 0, 0}, false);
    operation_finish_send(&send);
}

static void receive_on(smipc_comm_t *comm, uint64_t seed)
{
    operation_t receive;

    operation_prepare_receive(&receive, LENGTH, false, SMIPC_ANY, SMIPC_ANY);
    smipc_receive(&receive.request, comm);
    operation_finish_receive(&receive, LENGTH, seed);
}

/* The ids are as Open MPI makes them: a number that counts down, and a few below each. */
static void many_at_once(void)
{
    smipc_comm_t **comms = test_calloc(MANY, sizeof(*comms));

    for (size_t i = 0; i < MANY; i++) {
        comms[i] = open_long(UINT32_MAX - i / 4, i % 4 << 24);
    }
    for (size_t i = 0; i < MANY; i += 101) {
        send_on(comms[i], i);
    }
    for (size_t i = MANY; i-- > 0;) {
        if (i % 101 == 0) {
            receive_on(comms[i], i);
        }
        smipc_comm_close(comms[i]);
    }
    free(comms);
}

/* The first message is still in the ring when its alias passes to another id. It then arrives for
 * a communicator that is not open, and whose alias here is not the sender's. */
static void an_alias_is_used_again(void)
{
    smipc_comm_t *first = open_long(1, 0);
    const uint32_t alias = first->context;
    const uint64_t digest = smipc_comm_digest(first);

    send_on(first, 1);
    smipc_comm_close(first);

    smipc_comm_t *second = open_long(1, 1);

    CHECK_EQ(second->context, alias);
    CHECK(smipc_comm_digest(second) != digest);
    send_on(second, 2);
    receive_on(second, 2);
    first = open_long(1, 0);
    CHECK(first->context != alias);
    CHECK_EQ(smipc_comm_digest(first), digest);
    receive_on(first, 1);
}

void test_alias(void)
{
    loopback_start(false);
    many_at_once();
    an_alias_is_used_again();
    loopback_stop();
}
