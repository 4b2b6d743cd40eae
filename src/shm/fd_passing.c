#include "config.h"

#include "shm/fd_passing.h"

#include "util/tuning.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct datagram {
    uint64_t secret[2];
    struct iovec text;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} datagram_t;

static int own_socket = -1;

static socklen_t address_of(const smipc_fd_address_t *fd_address, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};

    const int length =
        snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
                 "smipc-%016" PRIx64 "%016" PRIx64, fd_address->name[0], fd_address->name[1]);

    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

void smipc_fd_passing_open(smipc_fd_address_t *fd_address)
{
    struct sockaddr_un address;

    smipc_require(getrandom(fd_address, sizeof(*fd_address), 0) == sizeof(*fd_address),
                  "getrandom");

    const socklen_t length = address_of(fd_address, &address);

    own_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    smipc_require(own_socket >= 0 || errno != EMFILE, "socket");
    if (own_socket >= 0 && bind(own_socket, (const struct sockaddr *)&address, length) != 0) {
        smipc_fd_passing_close();
    }
}

void smipc_fd_passing_close(void)
{
    if (own_socket >= 0) {
        smipc_require(close(own_socket) == 0, "close");
        own_socket = -1;
    }
}

/* A socket that is connected to the socket, or -1. */
static int connect_to(const smipc_fd_address_t *fd_address)
{
    struct sockaddr_un address;
    const socklen_t length = address_of(fd_address, &address);
    const int connection = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    smipc_require(connection >= 0, "socket");
    if (connect(connection, (const struct sockaddr *)&address, length) != 0) {
        smipc_require(close(connection) == 0, "close");
        return -1;
    }
    return connection;
}

bool smipc_fd_passing_can_reach(const smipc_fd_address_t *fd_address)
{
    const int connection = own_socket >= 0 ? connect_to(fd_address) : -1;

    smipc_require(connection < 0 || close(connection) == 0, "close");
    return connection >= 0;
}

static void prepare(datagram_t *datagram)
{
    *datagram = (datagram_t){
        .text = {datagram->secret, sizeof(datagram->secret)},
        .header = {.msg_iov = &datagram->text,
                   .msg_iovlen = 1,
                   .msg_control = datagram->control,
                   .msg_controllen = sizeof(datagram->control)},
    };
}

void smipc_fd_send(const smipc_fd_address_t *fd_address, int descriptor)
{
    const int connection = connect_to(fd_address);
    struct cmsghdr *control = NULL;
    datagram_t datagram;

    smipc_require(connection >= 0, "connect");
    prepare(&datagram);
    memcpy(datagram.secret, fd_address->secret, sizeof(datagram.secret));
    control = (struct cmsghdr *)datagram.control;
    *control = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(control), &descriptor, sizeof(int));

    /* Descriptors in flight count against RLIMIT_NOFILE until earlier ranks have fetched them. */
    const uint64_t deadline = smipc_now() + smipc_tuning.fd_passing_timeout;

    while (sendmsg(connection, &datagram.header, 0) < 0) {
        smipc_require(errno == EINTR || (errno == ETOOMANYREFS && smipc_now() < deadline),
                      "sendmsg");
        sched_yield();
    }
    smipc_require(close(connection) == 0, "close");
}

int smipc_fd_receive(const smipc_fd_address_t *own)
{
    for (;;) {
        int descriptor = -1;
        datagram_t datagram;

        prepare(&datagram);
        if (recvmsg(own_socket, &datagram.header, MSG_CMSG_CLOEXEC) < 0) {
            smipc_require(errno == EINTR, "recvmsg");
            continue;
        }

        const struct cmsghdr *control = CMSG_FIRSTHDR(&datagram.header);

        if (control != NULL && control->cmsg_type == SCM_RIGHTS) {
            memcpy(&descriptor, CMSG_DATA(control), sizeof(int));
        }
        if (memcmp(datagram.secret, own->secret, sizeof(datagram.secret)) == 0) {
            errno = EMFILE; /* why the kernel drops a descriptor */
            smipc_require(descriptor >= 0, "recvmsg");
            return descriptor;
        }
        smipc_require(descriptor < 0 || close(descriptor) == 0, "close");
    }
}
