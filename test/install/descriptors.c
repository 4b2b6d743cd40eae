/* The passing of descriptors, with this process at both ends. It takes another user's part by
 * changing its effective uid; its socket stays that of the user who opened it. */
#include "config.h"

#include "shm/fd_passing.h"
#include "support/check.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    OTHER_USER = 54321,
    SUBJECT = 77,
    FEW_DESCRIPTORS = 32
};

static smipc_fd_address_t address;

static void become(uid_t user)
{
    if (getuid() != 0 || seteuid(user) != 0) {
        test_skip("needs root, to take a second uid");
    }
}

static bool send_to(const smipc_fd_address_t *to)
{
    const smipc_fd_parcel_t parcel = {.label.subject = SUBJECT, .descriptor = STDOUT_FILENO};

    return smipc_fd_try_send(to, &parcel);
}

/* How many descriptors have come, or -1 if no parcel has. */
static int receive(void)
{
    smipc_fd_parcel_t parcel;

    if (!smipc_fd_try_receive(&address, &parcel)) {
        return -1;
    }

    const int count = parcel.descriptor >= 0 ? 1 : 0;

    CHECK_EQ(parcel.label.subject, SUBJECT);
    smipc_fd_close(&parcel.descriptor);
    return count;
}

/* After each test: nothing is left over, and the socket still works. */
static void check_delivery(void)
{
    pid_t owner = 0;

    CHECK_EQ(receive(), -1);
    CHECK(smipc_fd_passing_can_reach(&address, &owner));
    CHECK_EQ(owner, getpid());
    CHECK(send_to(&address));
    CHECK_EQ(receive(), 1);
}

static void test_other_receiver(void)
{
    pid_t owner = 0;

    become(OTHER_USER);
    CHECK(!smipc_fd_passing_can_reach(&address, &owner));
    CHECK(!send_to(&address));
    CHECK_EQ(errno, EACCES);
    become(0);
}

/* The sender even has the secret. */
static void test_other_sender(void)
{
    CHECK(send_to(&address));
    become(OTHER_USER);
    CHECK_EQ(receive(), -1);
    become(0);
}

static void test_wrong_secret(void)
{
    smipc_fd_address_t guessed = address;

    guessed.secret[1]++;
    CHECK(send_to(&guessed));
    CHECK_EQ(receive(), -1);
}

/* As on a node with more ranks than net.core.somaxconn. */
static void test_full_backlog(void)
{
    pid_t owner = 0;

    do {
        CHECK(smipc_fd_passing_can_reach(&address, &owner));
    } while (owner != 0);
    CHECK(!send_to(&address));
    CHECK_EQ(errno, EAGAIN);
}

/* The label must come all the same: the receiver of GPU memory waits for it. */
static void test_no_descriptors_left(void)
{
    struct rlimit limit;
    int taken[FEW_DESCRIPTORS];
    int count = 0;

    CHECK(send_to(&address) && send_to(&address));
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FEW_DESCRIPTORS, limit.rlim_max}) == 0);
    for (int i = 0; i < 2; i++) {
        while ((taken[count] = dup(STDOUT_FILENO)) >= 0) {
            count++;
        }
        CHECK_EQ(receive(), 0);
    }
    while (count > 0) {
        CHECK(close(taken[--count]) == 0);
    }
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"other_receiver", test_other_receiver},
        {"other_sender", test_other_sender},
        {"wrong_secret", test_wrong_secret},
        {"full_backlog", test_full_backlog},
        {"no_descriptors_left", test_no_descriptors_left},
    };

    test_set_arguments(argc, argv);
    smipc_fd_passing_open(&address);
    test_run_selected(tests, TEST_COUNT(tests), check_delivery);
    smipc_fd_passing_close();
    return 0;
}
