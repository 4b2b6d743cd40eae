/* Small device messages where the CPU can reach device memory: through mock_gdrcopy.c, or through
 * the cuda_copy of a UCX that has one. Needs two ranks. */
#include "config.h"

#include "transfer/batch.h"

#include <dlfcn.h>
#include <signal.h>

enum {
    PAGE = 64 * KIB,
    SMALL = 24,
    ROUNDS = 24, /* more than the uses after which a page is mapped */
    BURST = 64
};

static unsigned long long cpu_copies(void)
{
    return test_counter("gdrcopy_copies");
}

static unsigned long long gpu_copies(void)
{
    return test_counter("kernel_launches") + test_counter("engine_copies") +
           test_counter("waiter_copies");
}

static unsigned pins(void)
{
    const unsigned *count = dlsym(RTLD_DEFAULT, "mock_gdrcopy_pins");

    CHECK(count != NULL);
    return *count;
}

static bool is_ucx_loaded(void)
{
    return dlopen("libuct.so.0", RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

/* There and back, with new bytes each way. */
static void ping_pong(const test_buffer_t *buffer, int rounds)
{
    static uint64_t seed;

    for (int turn = 0; turn < 2 * rounds; turn++) {
        seed++;
        if (turn % 2 == test_rank) {
            test_buffer_fill(buffer, seed, buffer->size);
            MPI_Send(buffer->data, (int)buffer->size, MPI_BYTE, right, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer->data, (int)buffer->size, MPI_BYTE, left, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            test_buffer_expect(buffer, seed, buffer->size);
        }
    }
}

/* A page is mapped only after some use. */
static void expect_cpu_alone(const test_buffer_t *buffer)
{
    const unsigned long long at_first = cpu_copies();

    ping_pong(buffer, 2);
    CHECK_EQ(cpu_copies(), at_first);
    ping_pong(buffer, ROUNDS);

    const unsigned long long by_cpu = cpu_copies();
    const unsigned long long by_gpu = gpu_copies();

    ping_pong(buffer, 3);
    CHECK_EQ(cpu_copies() - by_cpu, 2 * 3);
    CHECK_EQ(gpu_copies(), by_gpu);
}

/* Each allocation is likely to get the address of the one before. */
static void test_lone_messages(void)
{
    static const size_t sizes[] = {1, SMALL, SMALL, 301};

    for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
        test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, sizes[i], i);

        expect_cpu_alone(&buffer);
        test_buffer_free(&buffer);
    }
}

static void test_across_pages(void)
{
    test_buffer_t whole = test_buffer_alloc(TEST_DEVICE, 3 * PAGE, 0);
    const size_t offset = 2 * PAGE - (uintptr_t)whole.data % PAGE - 5;
    const unsigned long long before = cpu_copies();

    for (uint64_t round = 0; round < 2 * ROUNDS; round++) {
        const uint64_t sent[2] = {round * 0x0101010101010101U, ~round};
        uint64_t received[2] = {0};

        if (test_rank == 0) {
            test_buffer_write(&whole, offset, sent, sizeof(sent));
            MPI_Send(whole.data + offset, sizeof(sent), MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(whole.data + offset, sizeof(sent), MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            test_buffer_read(&whole, offset, received, sizeof(received));
            CHECK(received[0] == sent[0] && received[1] == sent[1]);
        }
        barrier();
    }
    CHECK(cpu_copies() > before);
    test_buffer_free(&whole);
}

/* One kernel makes a burst's copies sooner than the CPU reads them. */
static void test_bursts(void)
{
    batch_t batch = batch_create_uniform(SMALL, BURST);

    batch_transfer(&batch, RECEIVES_FIRST);

    const unsigned long long before = test_counter("ipc_messages");

    for (int round = 0; round < ROUNDS; round++) {
        batch_next_round(&batch);
        batch_transfer(&batch, RECEIVES_FIRST);
    }
    CHECK(test_counter("ipc_messages") - before > ROUNDS * BURST);
    batch_finish(&batch);
}

/* The mappings stay within gdrcopy_pages=2, and go with their memory. */
static void test_pins(void)
{
    test_buffer_t buffers[3];

    for (size_t i = 0; i < TEST_COUNT(buffers); i++) {
        buffers[i] = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
        expect_cpu_alone(&buffers[i]);
        CHECK_EQ(pins(), i == 0 ? 1 : 2);
    }
    for (size_t i = 0; i < TEST_COUNT(buffers); i++) {
        test_buffer_free(&buffers[i]);
    }
    CHECK_EQ(pins(), 0);
}

static void test_no_more_pins(void)
{
    test_buffer_t first = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
    test_buffer_t second = test_buffer_alloc(TEST_DEVICE, SMALL, 0);

    expect_cpu_alone(&first);

    const unsigned long long before = cpu_copies();

    ping_pong(&second, 2 * ROUNDS);
    CHECK_EQ(cpu_copies(), before);
    ping_pong(&first, 1);
    CHECK_EQ(cpu_copies(), before + 2);
    test_buffer_free(&first);
    test_buffer_free(&second);
}

/* With the option loads=0, UCX must stay unloaded too. Loading it leaves the signals alone. */
static void test_unused(void)
{
    const bool was_loaded = is_ucx_loaded();
    test_buffer_t buffer = test_buffer_alloc(source_memory, SMALL, 0);
    struct sigaction before;
    struct sigaction after;

    CHECK_EQ(sigaction(SIGSEGV, NULL, &before), 0);
    ping_pong(&buffer, ROUNDS);
    CHECK_EQ(cpu_copies(), 0);
    CHECK_EQ(is_ucx_loaded(), was_loaded || test_number_option("loads", 1) != 0);
    CHECK_EQ(sigaction(SIGSEGV, NULL, &after), 0);
    CHECK(after.sa_handler == before.sa_handler);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"lone_messages", test_lone_messages},
        {"across_pages", test_across_pages},
        {"bursts", test_bursts},
        {"pins", test_pins},
        {"no_more_pins", test_no_more_pins},
        {"unused", test_unused},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
