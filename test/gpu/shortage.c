/* While descriptors are short, VMM and pool memory goes through the bounce buffer. Afterwards the
 * same memory is mapped. */
#include "config.h"

#include "gpu/common.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Far below 1024, so that the user's other jobs are not held up by this one's descriptors. */
    LOW_LIMIT = 200,
    BATCH = 16,
    MANY_MESSAGES = 10000
};

static int taken[LOW_LIMIT];
static int taken_count;

static bool put_in_flight(int socket)
{
    const int descriptors[BATCH] = {STDIN_FILENO}; /* all of them */
    char byte = 0;
    struct iovec text = {&byte, 1};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(descriptors))] = {0};
    const struct msghdr message = {.msg_iov = &text,
                                   .msg_iovlen = 1,
                                   .msg_control = control,
                                   .msg_controllen = sizeof(control)};

    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(descriptors)),
                                                .cmsg_level = SOL_SOCKET,
                                                .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), descriptors, sizeof(descriptors));
    return sendmsg(socket, &message, MSG_DONTWAIT) == 1;
}

static void set_limit(rlim_t descriptors)
{
    struct rlimit limit;

    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = descriptors;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/* The limit then drops further, since some of those in flight may be another job's. */
static void fill_a_socket(void)
{
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, taken), 0);
    taken_count = 2;
    set_limit(2 * (rlim_t)LOW_LIMIT);
    while (put_in_flight(taken[0])) {
    }
    if (errno != ETOOMANYREFS) {
        test_skip("needs a kernel that limits this user's descriptors in flight");
    }
    set_limit(LOW_LIMIT);
}

static void take_all_descriptors(void)
{
    set_limit(LOW_LIMIT);
    while ((taken[taken_count] = dup(STDERR_FILENO)) >= 0) {
        taken_count++;
    }
}

static bool goes_by_ipc(const test_buffer_t *buffer)
{
    const unsigned long long before = test_counter("ipc_messages");

    gpu_pass(buffer, buffer->size, 0);
    return test_counter("ipc_messages") != before;
}

/* The receiver's memory cannot be shared, so it has to map the sender's. */
static void run_short(int rank, void (*begin_shortage)(void))
{
    static const test_memory_t kinds[] = {TEST_VMM_FD, TEST_POOL_FD};

    gpu_round_trip(TEST_POOL, LARGE);
    for (size_t i = 0; i < TEST_COUNT(kinds); i++) {
        test_buffer_t buffer = test_buffer_alloc(test_rank == 0 ? kinds[i] : TEST_POOL, LARGE, 0);
        const unsigned long long fallbacks = test_counter_sum("fallback_ipc_open");

        test_describe("%s memory", test_memory_name(kinds[i]));
        if (test_rank == rank) {
            begin_shortage();
        }
        gpu_barrier();
        for (int use = 0; use < 2 * MANY_USES; use++) {
            CHECK(!goes_by_ipc(&buffer));
        }
        CHECK(test_counter_sum("fallback_ipc_open") > fallbacks);
        while (taken_count > 0) {
            CHECK_EQ(close(taken[--taken_count]), 0);
        }
        for (int message = 0; !goes_by_ipc(&buffer); message++) {
            CHECK_MSG(message < MANY_MESSAGES, "the memory is still not mapped");
        }
        test_buffer_free(&buffer);
    }
}

static void too_many_in_flight(void)
{
    run_short(0, fill_a_socket);
}

static void the_sender_has_none_left(void)
{
    run_short(0, take_all_descriptors);
}

static void the_receiver_has_none_left(void)
{
    run_short(1, take_all_descriptors);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(too_many_in_flight),
        TEST(the_sender_has_none_left),
        TEST(the_receiver_has_none_left),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
