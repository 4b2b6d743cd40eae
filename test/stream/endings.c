/* Jobs that end while rank 0's stream waits for a message that rank 1 never sends. Two ranks, on
 * the fake driver under MPS; each test needs a job of its own. */
#include "config.h"

#include "stream/common.h"

#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STATUS = 42,
    /* The fake driver makes at most 12 in half a millisecond, so these outlast the quick kernel. */
    PAUSES = 200,
    GLIBC_SIGNAL = 33 /* its own, which a thread cannot block */
};

static lane_t lane;
static test_buffer_t buffer;
static volatile sig_atomic_t signals_handled;
static void (*replaced_handler)(int number);

static void say(const char *text)
{
    printf("%s\n", text);
    CHECK_EQ(fflush(stdout), 0);
}

static _Noreturn void stay(void)
{
    for (;;) {
        pause();
    }
}

static void await_polling(void)
{
    const uint64_t before = FAKE(fakecuda_kernel_pauses);

    while (FAKE(fakecuda_kernel_pauses) < before + PAUSES) {
        usleep(1000);
    }
}

/* The fake driver does a stream's work in the thread that waits for it, which a signal handler
 * would hold up. */
static void *await_release(void *context)
{
    sigset_t all;

    sigfillset(&all);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, &all, NULL), 0);
    CU(cuCtxSetCurrent, context);
    if (CU_TRY(cuStreamSynchronize, lane.cuda) == CUDA_SUCCESS) {
        say("the stream was released");
    }
    return NULL;
}

static void open_lane(void)
{
    lane = lane_open();
    buffer = lane_buffer(0, test_number_option("size", SMALL), 0);
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_ARE_FATAL);
    gpu_barrier();
}

static void receive_in_vain(void)
{
    pthread_t thread;

    MPIX_Recv_enqueue(buffer.data, (int)buffer.size, MPI_BYTE, 1, 0, lane.comm, MPI_STATUS_IGNORE);
    CHECK_EQ(pthread_create(&thread, NULL, await_release, gpu_current_context()), 0);
    await_polling();
}

/* Returns only on rank 0, whose kernel is then polling. */
static void get_stuck(void)
{
    open_lane();
    if (test_rank == 1) {
        stay();
    }
    receive_in_vain();
    say("the stream waits");
}

static void exits(void)
{
    get_stuck();
    exit(STATUS);
}

static void synchronize(void)
{
    lane_sync(&lane);
    say("the stream was released");
}

static void exit_handler_waits(void)
{
    test_cuda_context();
    CHECK_EQ(atexit(synchronize), 0);
    exits();
}

static void aborts(void)
{
    get_stuck();
    MPI_Abort(MPI_COMM_WORLD, STATUS);
}

static void makes_fatal_error(void)
{
    get_stuck();
    MPI_Send(NULL, 0, MPI_BYTE, test_ranks, 0, MPI_COMM_WORLD);
}

static void gets_signal(void)
{
    const int number = (int)test_number_option("signal", SIGTERM);

    /* A shell may have started the tests with it ignored. */
    CHECK(number == SIGKILL || signal(number, SIG_DFL) != SIG_ERR);
    get_stuck();
    CHECK_EQ(raise(number), 0);
    FAIL("the signal did not end the process");
}

static void is_cancelled(void)
{
    get_stuck();
    stay();
}

static void count_signal(int number)
{
    (void)number;
    signals_handled++;
}

static void pass_signal_on(int number)
{
    signals_handled++;
    if (replaced_handler != SIG_DFL && replaced_handler != SIG_IGN) {
        replaced_handler(number);
    }
}

/* None of these ends the process, so none may touch its stream. */
static void outlives_signals_and_children(void)
{
    int status = 0;

    CHECK(signal(SIGTERM, count_signal) != SIG_ERR);
    CHECK(signal(SIGUSR1, SIG_IGN) != SIG_ERR);
    open_lane();
    replaced_handler = signal(SIGUSR2, pass_signal_on);
    if (test_rank == 1) {
        test_buffer_fill(&buffer, 1, buffer.size);
        gpu_signal_await();
        MPIX_Send_enqueue(buffer.data, (int)buffer.size, MPI_BYTE, 0, 0, lane.comm);
    } else {
        MPIX_Recv_enqueue(buffer.data, (int)buffer.size, MPI_BYTE, 1, 0, lane.comm,
                          MPI_STATUS_IGNORE);
        await_polling();
        CHECK(raise(SIGTERM) == 0 && raise(SIGUSR1) == 0 && raise(SIGUSR2) == 0);
        CHECK_EQ(signals_handled, 2);

        const pid_t child = fork();

        if (child == 0) {
            _exit(raise(SIGALRM));
        }
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM);
        await_polling();
        gpu_signal_raise();
    }
    lane_sync(&lane);
    test_buffer_expect(&buffer, 1, buffer.size);
    lane_close(&lane);
}

static void exchange_and_finalize(void)
{
    test_buffer_t in = lane_buffer(0, buffer.size, 0);

    lane_shift(&lane, &buffer, &in, buffer.size, 0);
    lane_sync(&lane);
    test_buffer_expect(&in, lane_seed(lane.previous, 0), buffer.size);
    test_finalize();
}

static void exit_handler_uses_the_stream(void)
{
    test_cuda_context();
    CHECK_EQ(atexit(exchange_and_finalize), 0);
    open_lane();
    test_buffer_fill(&buffer, lane_seed(test_rank, 0), buffer.size);
    exit(EXIT_SUCCESS);
}

static void bounce_small_messages(void)
{
    for (int i = 0; i < 50; i++) {
        gpu_pass(&buffer, buffer.size, i % 2);
    }
}

static void expect_no_waiting_kernel(void)
{
    const unsigned long long before = test_counter("waiter_launches");

    bounce_small_messages();
    CHECK_EQ(test_counter("waiter_launches"), before);
    test_finalize();
}

/* The kernel of ordinary messages ends by itself, so it is enough that none follows it. */
static void no_waiting_kernel_after_exit(void)
{
    test_cuda_context();
    CHECK_EQ(atexit(expect_no_waiting_kernel), 0);
    buffer = lane_buffer(0, LARGE, 0);
    for (bool has_launched = false; !has_launched;) {
        bounce_small_messages();
        has_launched = test_counter("waiter_launches") != 0;
        MPI_Allreduce(MPI_IN_PLACE, &has_launched, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    }
    exit(EXIT_SUCCESS);
}

static pid_t find_watchdog(void)
{
    DIR *threads = opendir("/proc/self/task");
    pid_t found = 0;

    CHECK(threads != NULL);
    for (const struct dirent *each = readdir(threads); each != NULL; each = readdir(threads)) {
        char text[PATH_MAX];

        snprintf(text, sizeof(text), "/proc/self/task/%s/comm", each->d_name);

        FILE *file = fopen(text, "re");

        if (file != NULL) {
            if (fgets(text, sizeof(text), file) != NULL && strcmp(text, "smipc-watchdog\n") == 0) {
                found = (pid_t)strtol(each->d_name, NULL, 10);
            }
            CHECK_EQ(fclose(file), 0);
        }
    }
    CHECK_EQ(closedir(threads), 0);
    CHECK(found != 0);
    return found;
}

static void end_thread(int number)
{
    (void)number;
    syscall(SYS_exit, 0); /* NOLINT(bugprone-signal-handler,cert-sig30-c): a bare system call */
}

/* To the peers and to the kernels this looks like a SIGKILL, but the launcher sees nothing. glibc
 * refuses a handler for its own signal, so that is copied by hand. */
static void kill_watchdog(void)
{
    uint64_t action[8];

    CHECK(signal(SIGURG, end_thread) != SIG_ERR);
    CHECK_EQ(syscall(SYS_rt_sigaction, SIGURG, NULL, action, sizeof(uint64_t)), 0);
    CHECK_EQ(syscall(SYS_rt_sigaction, GLIBC_SIGNAL, action, NULL, sizeof(uint64_t)), 0);
    CHECK_EQ(tgkill(getpid(), find_watchdog(), GLIBC_SIGNAL), 0);
}

static void peer_dies(void)
{
    open_lane();
    if (test_rank == 0) {
        receive_in_vain();
        gpu_signal_raise();
    } else {
        gpu_signal_await();
        kill_watchdog();
    }
    stay();
}

/* A real kernel outlives a SIGKILL, and the fake driver's would not. */
static void kernel_outlives_its_process(void)
{
    get_stuck();
    kill_watchdog();
    for (uint64_t pauses = 0;
         pauses != FAKE(fakecuda_kernel_pauses) || FAKE(fakecuda_polling_blocks) != 0;) {
        pauses = FAKE(fakecuda_kernel_pauses);
        usleep(100000);
    }
    say("the kernel has ended");
    _exit(STATUS);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(exits),
        TEST(exit_handler_waits),
        TEST(aborts),
        TEST(makes_fatal_error),
        TEST(gets_signal),
        TEST(is_cancelled),
        TEST(outlives_signals_and_children),
        TEST(exit_handler_uses_the_stream),
        TEST(no_waiting_kernel_after_exit),
        TEST(peer_dies),
        TEST(kernel_outlives_its_process),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
