/* Each kind of invariant, broken in a child process, must end it with its message. */
#include "config.h"

#include "gpu/cuda/ipc/import_cache.h"
#include "p2p/credit.h"
#include "p2p/transfer.h"
#include "shm/ring.h"
#include "unit/unit.h"

#include <sys/wait.h>
#include <unistd.h>

enum {
    CAPACITY = 1024,
    ASSERTED = 42
};

static smipc_ring_end_t ring_end(void)
{
    static _Alignas(smipc_ring_t) char memory[sizeof(smipc_ring_t) + CAPACITY];

    return (smipc_ring_end_t){.ring = (smipc_ring_t *)memory, .capacity = CAPACITY};
}

static void overrun_ring(void)
{
    smipc_ring_end_t writer = ring_end();

    for (size_t i = 0; i < CAPACITY / SMIPC_CACHE_LINE; i++) {
        smipc_ring_commit(&writer, 1, &(smipc_ring_head_t){0});
    }
}

static void consume_unwritten_record(void)
{
    smipc_ring_end_t reader = ring_end();

    smipc_ring_consume(&reader, 1);
}

static void launch_without_claim(void)
{
    smipc_slot_t slot = {0};

    smipc_slot_advance(&slot, SMIPC_SLOT_LAUNCHED, SMIPC_PATH_IPC);
}

static void reopen_done_slot(void)
{
    smipc_slot_t slot = {0};

    smipc_slot_leave_open(&slot, SMIPC_SLOT_DONE, SMIPC_PATH_IPC);
    smipc_slot_advance(&slot, SMIPC_SLOT_OPEN, SMIPC_PATH_IPC);
}

static void release_completed_request(void)
{
    static smipc_request_t request;

    smipc_request_init(&request);
    smipc_request_release(&request, SMIPC_OK);
    smipc_request_release(&request, SMIPC_OK);
}

static void drop_unfinished_transfer(void)
{
    smipc_transfer_unreference(smipc_transfer_create(NULL, NULL, SMIPC_RECEIVER, 0));
}

static void release_unused_import(void)
{
    smipc_import_cache_t cache;

    smipc_import_cache_init(&cache, 1, 1);

    smipc_import_t *import = smipc_import_cache_add(&cache, &(smipc_import_t){0});

    smipc_import_cache_release(&cache, import);
    smipc_import_cache_release(&cache, import);
}

static bool grow(smipc_pool_t *pool, uint64_t *block)
{
    (void)pool;
    *block = 0;
    return true;
}

static void put_chunk_twice(void)
{
    smipc_pool_t pool = {.block_size = CAPACITY, .grow = grow};
    smipc_chunk_t *chunk = smipc_pool_get(&pool, 1);

    CHECK(smipc_pool_get(&pool, 1) != NULL);
    smipc_pool_put(chunk);
    smipc_pool_put(chunk);
}

static void refund_credit_never_taken(void)
{
    smipc_settings.has_hard_limit = true;
    smipc_credit_refund(&(smipc_peer_t){.credit = smipc_settings.unexpected_limit}, 1);
}

static void exit_if_asserted(const char *topic, va_list arguments)
{
    (void)arguments;
    _exit(strcmp(topic, "failed-assertion") == 0 ? ASSERTED : EXIT_FAILURE);
}

static bool count_evaluation(int *evaluations)
{
    return ++*evaluations > 0;
}

void test_assertions(void)
{
    static const test_entry_t faults[] = {
        {"overrun_ring", overrun_ring},
        {"consume_unwritten_record", consume_unwritten_record},
        {"launch_without_claim", launch_without_claim},
        {"reopen_done_slot", reopen_done_slot},
        {"release_completed_request", release_completed_request},
        {"drop_unfinished_transfer", drop_unfinished_transfer},
        {"release_unused_import", release_unused_import},
        {"put_chunk_twice", put_chunk_twice},
        {"refund_credit_never_taken", refund_credit_never_taken},
    };
    int evaluations = 0;

    /* All that there is to test in a release build. */
    SMIPC_ASSERT(count_evaluation(&evaluations));
    CHECK_EQ(evaluations, SMIPC_ENABLE_ASSERTIONS);

    for (size_t i = 0; SMIPC_ENABLE_ASSERTIONS && i < TEST_COUNT(faults); i++) {
        const pid_t child = fork();
        int status = 0;

        if (child == 0) {
            smipc_reporter.show = exit_if_asserted;
            faults[i].run();
            _exit(EXIT_SUCCESS);
        }
        test_describe("%s", faults[i].name);
        CHECK(child > 0 && waitpid(child, &status, 0) == child);
        CHECK(WIFEXITED(status) && WEXITSTATUS(status) == ASSERTED);
    }
}
