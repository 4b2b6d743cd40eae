/* What smipc makes of the program's frees, waits and captures, once it hears them. */
#include "config.h"

#include "gpu/common.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHARED (3 * MIB)

/* Each rank has a buffer, and rank 1 has mapped rank 0's. */
static test_buffer_t shared_buffer(void)
{
    const test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, SHARED, 0);

    gpu_barrier();
    gpu_pull(&buffer, SHARED, 0);
    return buffer;
}

/* A count of the mappings would include the peer's bounce buffer, which stays for a while. */
static unsigned long long mapped_bytes(void)
{
    return test_counter("import_bytes");
}

static void every_kind_is_heard(void)
{
    gpu_round_trip(TEST_DEVICE, LARGE);
    CHECK_EQ(test_counter("fallback_no_hooks"), test_number_option("missing", 0));
}

/* A bit for each signal that libucs handles. */
static unsigned signals_of_ucx(void)
{
    struct sigaction action;
    Dl_info owner = {0};
    unsigned signals = 0;

    for (int number = SIGHUP; number <= SIGSEGV; number++) {
        CHECK_EQ(sigaction(number, NULL, &action), 0);
        if (dladdr((void *)action.sa_handler, &owner) != 0 &&
            strstr(owner.dli_fname, "libucs") != NULL) {
            signals |= 1U << number;
        }
    }
    return signals;
}

/* Where libmpi itself links UCX, as Debian 13's does, it has taken some before main. */
static unsigned taken_at_start;

static void signals_stay_the_programs(void)
{
    CHECK_EQ(signals_of_ucx() & ~taken_at_start, 0);
}

/* On rank 0. A few bytes of the result are sent from. */
static test_buffer_t most_of_the_gpu(size_t available)
{
    test_buffer_t buffer = {.kind = TEST_DEVICE, .size = LARGE, .context = test_cuda_context()};
    CUdeviceptr address = 0;

    CU(cuMemAlloc, &address, test_rank == 0 ? available / 10 * 6 : SHARED);
    buffer.base = gpu_pointer(address);
    buffer.data = buffer.base + TEST_GUARD_SIZE;
    return buffer;
}

static void run_collective(int which)
{
    int values[2] = {0};
    int results[2] = {0};

    switch (which) {
    case 0:
        MPI_Allreduce(values, results, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        break;
    case 1:
        MPI_Bcast(values, 1, MPI_INT, 0, MPI_COMM_WORLD);
        break;
    case 2:
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, results, 1, MPI_INT, MPI_COMM_WORLD);
        break;
    default:
        MPI_Scatter(values, 1, MPI_INT, results, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

/* Rank 1 comes late, so rank 0 would be gone before rank 1 has unmapped anything. */
static void any_collective_returns_freed_memory(void)
{
    gpu_round_trip(TEST_DEVICE, LARGE);
    gpu_barrier();

    const size_t available = gpu_free_memory();

    for (int which = 0; which <= 4; which++) {
        test_describe("collective %d", which);
        test_buffer_t buffer = most_of_the_gpu(available);

        gpu_pull(&buffer, LARGE, 0);
        test_buffer_free(&buffer);
        if (test_rank == 1) {
            usleep(20000);
        }
        run_collective(which);
    }
}

/* Rank 1 has left the gather, and stays outside MPI until rank 0 is through it too. */
static void a_peer_that_has_left_holds_up_nothing(void)
{
    test_buffer_t buffer = most_of_the_gpu(gpu_free_memory());
    const int own = test_rank + 1;
    int all[2] = {0};

    MPI_Gather(&own, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD);
    gpu_pull(&buffer, LARGE, 0);
    if (test_rank == 0) {
        gpu_signal_await();
        test_buffer_free(&buffer);
        MPI_Gather(&own, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD);
        CHECK_EQ(all[1], 2);
        gpu_signal_raise();
    } else {
        MPI_Gather(&own, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD);
        gpu_signal_raise();
        gpu_signal_await();
        test_buffer_free(&buffer);
    }
}

static void poll_once(void)
{
    int found = 0;

    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

/* The rank that frees makes no MPI call until its peer has unmapped the memory. */
static void a_free_is_announced_at_once(void)
{
    test_buffer_t buffer = shared_buffer();

    if (test_rank == 0) {
        gpu_signal_await();
        test_buffer_free(&buffer);
        gpu_signal_await();
    } else {
        const unsigned long long before = mapped_bytes();

        CHECK(before >= SHARED);
        gpu_signal_raise();
        while (mapped_bytes() > before - SHARED) {
            poll_once();
        }
        gpu_signal_raise();
        test_buffer_free(&buffer);
    }
}

/* Rank 1 is busy whenever it is in MPI, and idle only within its own waits. */
static void a_context_wait_closes_stale_mappings(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t buffer = shared_buffer();

    if (test_rank == 0) {
        gpu_signal_await();
        test_buffer_free(&buffer);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        return;
    }
    gpu_spinner_start(&spinner, false);
    gpu_signal_raise();
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    const unsigned long long before = mapped_bytes();

    CHECK(before >= SHARED);
    gpu_spinner_stop(&spinner);
    while (mapped_bytes() > before - SHARED) {
        CU(cuCtxSynchronize);
    }
    test_buffer_free(&buffer);
}

/* Neither rank makes an MPI call from the free until the mapping is closed. */
static void memory_comes_back_outside_mpi(void)
{
    test_buffer_t buffer = shared_buffer();

    if (test_rank == 0) {
        gpu_signal_await();
        test_buffer_free(&buffer);
        gpu_signal_await();
        return;
    }

    const unsigned long long before = mapped_bytes();

    CHECK(before >= SHARED);
    gpu_signal_raise();
    while (mapped_bytes() > before - SHARED) {
        CU(cuCtxSynchronize);
    }
    gpu_signal_raise();
    test_buffer_free(&buffer);
}

/* The handle travels outside MPI, as NCCL's do, so rank 1 cannot have been told of the free. */
static void the_program_opens_a_handle_at_a_stale_address(void)
{
    test_buffer_t buffer = shared_buffer();
    static const char path[] = "handle";
    CUipcMemHandle handle;
    CUdeviceptr opened = 0;

    if (test_rank == 0) {
        gpu_signal_await();
        test_buffer_free(&buffer);
        buffer = test_buffer_alloc(TEST_DEVICE, SHARED, 0);
        CU(cuIpcGetMemHandle, &handle, (uintptr_t)buffer.base);

        FILE *file = fopen(path, "we");

        CHECK(file != NULL && fwrite(&handle, sizeof(handle), 1, file) == 1 && fclose(file) == 0);
        gpu_signal_raise();
    } else {
        gpu_signal_raise();
        gpu_signal_await();

        FILE *file = fopen(path, "re");

        CHECK(file != NULL && fread(&handle, sizeof(handle), 1, file) == 1 && fclose(file) == 0);
        CHECK_EQ(unlink(path), 0);
        CU(cuIpcOpenMemHandle, &opened, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
        CU(cuIpcCloseMemHandle, opened);
    }
    gpu_barrier();
    gpu_pull(&buffer, SHARED, 0);
    test_buffer_free(&buffer);
}

static void a_barrier_does_not_search(void)
{
    test_buffer_t buffer = shared_buffer();
    const uint64_t before = FAKE(fakecuda_library_calls, "cuPointerGetAttributes");

    for (int i = 0; i < 100; i++) {
        gpu_barrier();
    }
    CHECK(FAKE(fakecuda_library_calls, "cuPointerGetAttributes") - before < 10);
    test_buffer_free(&buffer);
}

/* No MPI call finds the context idle. The last has a kernel on the default stream beside it. */
static void pool_memory_overlaps_after_a_context_wait(void)
{
    gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t buffer = test_buffer_alloc(TEST_POOL, LARGE, 0);
    unsigned flags = 0;

    for (int round = 0; round < 3; round++) {
        const uint64_t seed = gpu_prepare(&buffer, 0);

        spinner.stream = round < 2 ? spinner.stream : NULL;
        gpu_spinner_start(&spinner, false);

        MPI_Request request = gpu_start(&buffer, GPU_CONTIGUOUS, 0);

        MPI_Wait(&request, MPI_STATUS_IGNORE);
        gpu_spinner_stop(&spinner);
        test_buffer_expect(&buffer, seed, LARGE);
        while ((flags & CU_CTX_SYNC_MEMOPS) == 0) {
            CU(cuCtxSynchronize);
            CU(cuCtxGetFlags, &flags);
        }
    }
    test_buffer_free(&buffer);
}

typedef struct launcher {
    gpu_spinner_t spinner;
    CUcontext context;
} launcher_t;

static void *launch_later(void *argument)
{
    const launcher_t *launcher = argument;

    CU(cuCtxSetCurrent, launcher->context);
    usleep(20000);
    gpu_spinner_start(&launcher->spinner, false);
    gpu_signal_raise();
    return NULL;
}

/* Rank 1 has seen its context idle and stays in MPI, while another thread launches a kernel that
 * waits for the message. A mapping goes stale just before that message. */
static void another_thread_launches_during_a_wait(void)
{
    launcher_t launcher = {gpu_spinner_create(), test_cuda_context()};
    test_buffer_t buffer = shared_buffer();
    test_buffer_t first = test_buffer_alloc(TEST_DEVICE, SHARED, 0);
    pthread_t thread;

    gpu_pull(&first, SHARED, 0);
    if (test_rank == 0) {
        gpu_signal_await();
        test_buffer_free(&first);
        gpu_signal_await();
        test_buffer_free(&buffer);
        usleep(20000);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        return;
    }
    gpu_signal_raise();
    while (mapped_bytes() > 2 * SHARED) {
        poll_once();
    }
    CHECK_EQ(pthread_create(&thread, NULL, launch_later, &launcher), 0);
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    gpu_spinner_stop(&launcher.spinner);
    test_buffer_free(&first);
    test_buffer_free(&buffer);
}

/* A stream waits for a word that the host sets only after the barrier, as an enqueued receive
 * does. */
static void a_barrier_passes_a_waiting_stream(void)
{
    test_buffer_t buffer = shared_buffer();
    test_buffer_t word = test_buffer_alloc(TEST_PINNED, sizeof(uint32_t), 0);
    CUstream stream = NULL;

    if (test_rank == 0) {
        gpu_signal_await();
        test_buffer_free(&buffer);
        gpu_barrier();
    } else {
        *(uint32_t *)word.data = 0;
        CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
        CU(cuStreamWaitValue32, stream, (uintptr_t)word.data, 1, CU_STREAM_WAIT_VALUE_EQ);
        gpu_signal_raise();
        gpu_barrier();
        CHECK_EQ(CU_TRY(cuStreamQuery, stream), CUDA_ERROR_NOT_READY);
        __atomic_store_n((uint32_t *)word.data, 1, __ATOMIC_RELEASE);
        CU(cuStreamSynchronize, stream);
        CU(cuStreamDestroy, stream);
        test_buffer_free(&buffer);
    }
    test_buffer_free(&word);
}

/* The child passes through the hooks, and must leave the parent's rings alone. Only the fake driver
 * works in a child. */
static void a_child_frees_in_peace(void)
{
    test_buffer_t buffer = shared_buffer();
    int status = 0;

    gpu_barrier();

    const unsigned long long revoked = test_counter_sum("import_revocations");

    if (test_rank == 0) {
        CU(cuCtxSynchronize);

        const pid_t child = fork();

        if (child == 0) {
            alarm(10);
            _exit((int)CU_TRY(cuMemFree, (uintptr_t)buffer.base));
        }
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
    }
    gpu_barrier();
    gpu_pull(&buffer, SHARED, 0);
    CHECK_EQ(test_counter_sum("import_revocations"), revoked);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(every_kind_is_heard),
        TEST(signals_stay_the_programs),
        TEST(any_collective_returns_freed_memory),
        TEST(a_peer_that_has_left_holds_up_nothing),
        TEST(a_free_is_announced_at_once),
        TEST(a_context_wait_closes_stale_mappings),
        TEST(memory_comes_back_outside_mpi),
        TEST(the_program_opens_a_handle_at_a_stale_address),
        TEST(a_barrier_does_not_search),
        TEST(pool_memory_overlaps_after_a_context_wait),
        TEST(another_thread_launches_during_a_wait),
        TEST(a_barrier_passes_a_waiting_stream),
        TEST(a_child_frees_in_peace),
    };

    taken_at_start = signals_of_ucx();
    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
