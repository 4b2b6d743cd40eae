#include "config.h"

#include "shm/handoff.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct letter {
    uint64_t secret[2];
    struct iovec text;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} letter_t;

static int own_socket = -1;

static socklen_t address_of(const smipc_mailbox_t *mailbox, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};

    const int length =
        snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
                 "smipc-%016" PRIx64 "%016" PRIx64, mailbox->name[0], mailbox->name[1]);

    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

void smipc_handoff_open(smipc_mailbox_t *mailbox)
{
    struct sockaddr_un address;

    smipc_require(getrandom(mailbox, sizeof(*mailbox), 0) == sizeof(*mailbox), "getrandom");

    const socklen_t length = address_of(mailbox, &address);

    own_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    smipc_require(own_socket >= 0 || errno != EMFILE, "socket");
    if (own_socket >= 0 && bind(own_socket, (const struct sockaddr *)&address, length) != 0) {
        smipc_handoff_close();
    }
}

void smipc_handoff_close(void)
{
    if (own_socket >= 0) {
        smipc_require(close(own_socket) == 0, "close");
        own_socket = -1;
    }
}

/* A socket that is connected to the mailbox, or -1. */
static int connect_to(const smipc_mailbox_t *mailbox)
{
    struct sockaddr_un address;
    const socklen_t length = address_of(mailbox, &address);
    const int connection = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    smipc_require(connection >= 0, "socket");
    if (connect(connection, (const struct sockaddr *)&address, length) != 0) {
        smipc_require(close(connection) == 0, "close");
        return -1;
    }
    return connection;
}

bool smipc_handoff_can_reach(const smipc_mailbox_t *mailbox)
{
    const int connection = own_socket >= 0 ? connect_to(mailbox) : -1;

    smipc_require(connection < 0 || close(connection) == 0, "close");
    return connection >= 0;
}

static void prepare(letter_t *letter)
{
    *letter = (letter_t){
        .text = {letter->secret, sizeof(letter->secret)},
        .header = {.msg_iov = &letter->text,
                   .msg_iovlen = 1,
                   .msg_control = letter->control,
                   .msg_controllen = sizeof(letter->control)},
    };
}

void smipc_handoff_send(const smipc_mailbox_t *mailbox, int descriptor)
{
    const int connection = connect_to(mailbox);
    struct cmsghdr *control = NULL;
    letter_t letter;

    smipc_require(connection >= 0, "connect");
    prepare(&letter);
    memcpy(letter.secret, mailbox->secret, sizeof(letter.secret));
    control = (struct cmsghdr *)letter.control;
    *control = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(control), &descriptor, sizeof(int));

    /* Descriptors in flight count against RLIMIT_NOFILE until earlier ranks have fetched them. */
    const uint64_t deadline = smipc_now() + 60ULL * SMIPC_SECOND;

    while (sendmsg(connection, &letter.header, 0) < 0) {
        smipc_require(errno == EINTR || (errno == ETOOMANYREFS && smipc_now() < deadline),
                      "sendmsg");
        sched_yield();
    }
    smipc_require(close(connection) == 0, "close");
}

int smipc_handoff_receive(const smipc_mailbox_t *own)
{
    for (;;) {
        int descriptor = -1;
        letter_t letter;

        prepare(&letter);
        if (recvmsg(own_socket, &letter.header, MSG_CMSG_CLOEXEC) < 0) {
            smipc_require(errno == EINTR, "recvmsg");
            continue;
        }

        const struct cmsghdr *control = CMSG_FIRSTHDR(&letter.header);

        if (control != NULL && control->cmsg_type == SCM_RIGHTS) {
            memcpy(&descriptor, CMSG_DATA(control), sizeof(int));
        }
        if (memcmp(letter.secret, own->secret, sizeof(letter.secret)) == 0) {
            errno = EMFILE; /* why the kernel drops a descriptor */
            smipc_require(descriptor >= 0, "recvmsg");
            return descriptor;
        }
        smipc_require(descriptor < 0 || close(descriptor) == 0, "close");
    }
}
