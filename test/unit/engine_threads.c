/* Threads send, probe, cancel and receive at once, and complete each other's requests. */
#include "config.h"

#include "unit/loopback.h"
#include "unit/unit.h"

#include <sched.h>
#include <unistd.h>

enum {
    THREADS = 4,
    ROUNDS = 40,
    BATCH = 8,
    MESSAGES = ROUNDS * BATCH, /* from each thread */
    MOST_BLOCKS = 4000,
    LONGEST = MOST_BLOCKS * LOOPBACK_BLOCK
};

typedef enum {
    BY_RECEIVE,
    BY_MATCHED_PROBE,
    BY_CANCEL_AND_RETRY,
    METHODS
} method_t;

static smipc_comm_t *comm;
static atomic_bool is_received[THREADS][MESSAGES];

/* A message's source is its thread, and its tag its number. The rest follows from those. */
static uint64_t seed_of(int32_t source, int32_t tag)
{
    return unit_random().state + (uint64_t)source * MESSAGES + (uint64_t)tag;
}

static size_t length_of(uint64_t seed)
{
    return test_random_size(&(test_random_t){seed}, MOST_BLOCKS) * LOOPBACK_BLOCK;
}

static void start_send(operation_t *send, int32_t source, int32_t tag, test_random_t *random)
{
    const smipc_destination_t destination = {comm, 0, source, tag};
    const uint64_t seed = seed_of(source, tag);
    const uint64_t mode = test_random_below(random, 4);

    operation_prepare_send(send, length_of(seed), test_random_below(random, 2), seed);
    if (mode == 0 && smipc_try_send(&destination, &send->request.buffer)) {
        send->is_complete = true;
    } else {
        smipc_send(&send->request, &destination, mode == 1);
    }
}

static void receive_any(operation_t *receive, test_random_t *random)
{
    const method_t method = (method_t)test_random_below(random, METHODS);
    smipc_probed_t probe = {.source = SMIPC_ANY, .tag = SMIPC_ANY};

    operation_prepare_receive(receive, LONGEST, test_random_below(random, 2), SMIPC_ANY, SMIPC_ANY);
    if (method == BY_MATCHED_PROBE) {
        while (!SMIPC_LOCKED(smipc_p2p_probe(comm, &probe, true))) {
            loopback_progress();
        }
        CHECK_EQ(probe.length, length_of(seed_of(probe.source, probe.tag)));
        smipc_receive_probed(&receive->request, probe.message);
        operation_wait(receive);
        return;
    }
    do {
        receive->is_complete = false;
        smipc_receive(&receive->request, comm);
        if (method == BY_CANCEL_AND_RETRY) {
            loopback_progress();
            SMIPC_LOCKED(smipc_p2p_cancel(&receive->request));
        }
        operation_wait(receive);
    } while (receive->request.is_cancelled);
}

/* Each thread takes as many messages as it sends, so none is left waiting. */
static void exchange(size_t thread)
{
    test_random_t random = {unit_random().state + thread};
    int32_t next_tag[THREADS] = {0};

    for (int32_t round = 0; round < ROUNDS; round++) {
        smipc_comm_t *own = loopback_open(1 + (uint32_t)thread);
        operation_t sends[BATCH];

        for (int32_t i = 0; i < BATCH; i++) {
            start_send(&sends[i], (int32_t)thread, round * BATCH + i, &random);
        }
        for (size_t i = 0; i < BATCH; i++) {
            operation_t receive;

            receive_any(&receive, &random);

            const int32_t source = receive.request.match.source;
            const int32_t tag = receive.request.match.tag;
            const uint64_t seed = seed_of(source, tag);

            CHECK(source >= 0 && source < THREADS && tag >= next_tag[source] && tag < MESSAGES);
            next_tag[source] = tag + 1;
            /* Relaxed, or the test itself would order the threads for ThreadSanitizer. */
            CHECK(!atomic_exchange_explicit(&is_received[source][tag], true, memory_order_relaxed));
            operation_finish_receive(&receive, length_of(seed), seed);
        }
        for (size_t i = 0; i < BATCH; i++) {
            operation_finish_send(&sends[i]);
        }
        smipc_comm_close(own);
    }
}

static size_t guarded_count;

/* The yield lets the other thread in, if the lock does. */
static void *count_under_lock(void *unused)
{
    for (size_t i = 0; i < ROUNDS; i++) {
        smipc_lock();

        const size_t seen = guarded_count;

        if (i % BATCH == 0) {
            sched_yield();
        }
        guarded_count = seen + 1;
        smipc_unlock();
    }
    return unused;
}

/* The second thread comes while the main one is in the engine without the mutex. */
static void the_bias_ends_safely(void)
{
    pthread_t thread;

    smipc_lock_start();
    guarded_count = 0;
    smipc_lock();
    CHECK_EQ(pthread_create(&thread, NULL, count_under_lock, NULL), 0);
    while (!smipc_is_locking) {
        sched_yield();
    }
    usleep(100);
    CHECK_EQ(guarded_count, 0);
    smipc_unlock();
    count_under_lock(NULL);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_EQ(guarded_count, 2 * ROUNDS);
}

void test_engine_threads(void)
{
    loopback_start(true);
    for (size_t i = 0; i < BATCH; i++) {
        the_bias_ends_safely();
    }
    comm = loopback_open(0);
    unit_run_threads(THREADS, exchange);
    smipc_comm_close(comm);
    loopback_stop();
}
