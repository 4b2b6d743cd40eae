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
    struct iovec text[2];
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(SMIPC_FD_LIMIT * sizeof(int))];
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

    if (connection >= 0 && connect(connection, (const struct sockaddr *)&address, length) != 0) {
        smipc_require(close(connection) == 0, "close");
        return -1;
    }
    return connection;
}

bool smipc_fd_passing_can_reach(const smipc_fd_address_t *fd_address)
{
    const int connection = own_socket >= 0 ? connect_to(fd_address) : -1;

    smipc_require(own_socket < 0 || connection >= 0 || (errno != EMFILE && errno != ENFILE),
                  "socket");
    smipc_require(connection < 0 || close(connection) == 0, "close");
    return connection >= 0;
}

static void prepare(datagram_t *datagram, const smipc_fd_bundle_t *bundle)
{
    *datagram = (datagram_t){
        .text = {{datagram->secret, sizeof(datagram->secret)},
                 {(void *)&bundle->label, sizeof(bundle->label)}},
        .header = {.msg_iov = datagram->text,
                   .msg_iovlen = 2,
                   .msg_control = datagram->control,
                   .msg_controllen = sizeof(datagram->control)},
    };
}

bool smipc_fd_try_send(const smipc_fd_address_t *fd_address, const smipc_fd_bundle_t *bundle)
{
    const size_t size = bundle->count * sizeof(int);
    const int connection = connect_to(fd_address);
    datagram_t datagram;
    struct cmsghdr *control = (struct cmsghdr *)datagram.control;

    if (connection < 0) {
        return false;
    }
    prepare(&datagram, bundle);
    memcpy(datagram.secret, fd_address->secret, sizeof(datagram.secret));
    datagram.header.msg_controllen = CMSG_SPACE(size);
    *control = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(control), bundle->descriptor, size);

    const bool is_sent = sendmsg(connection, &datagram.header, MSG_DONTWAIT) >= 0;
    const int error = errno;

    smipc_require(close(connection) == 0, "close");
    errno = error;
    return is_sent;
}

void smipc_fd_send(const smipc_fd_address_t *fd_address, int descriptor)
{
    const smipc_fd_bundle_t bundle = {.count = 1, .descriptor = {descriptor}};
    /* Descriptors in flight count against RLIMIT_NOFILE until earlier ranks have fetched them. */
    const uint64_t deadline = smipc_now() + smipc_tuning.fd_passing_timeout;

    while (!smipc_fd_try_send(fd_address, &bundle)) {
        smipc_require((errno == EAGAIN || errno == ETOOMANYREFS) && smipc_now() < deadline,
                      "sendmsg");
        sched_yield();
    }
}

void smipc_fd_bundle_close(smipc_fd_bundle_t *bundle)
{
    while (bundle->count > 0) {
        smipc_require(close(bundle->descriptor[--bundle->count]) == 0, "close");
    }
}

static bool receive(const smipc_fd_address_t *own, smipc_fd_bundle_t *bundle, int flags)
{
    for (;;) {
        datagram_t datagram;

        prepare(&datagram, bundle);
        if (recvmsg(own_socket, &datagram.header, MSG_CMSG_CLOEXEC | flags) < 0) {
            if (errno == EAGAIN) {
                return false;
            }
            smipc_require(errno == EINTR, "recvmsg");
            continue;
        }

        const struct cmsghdr *control = CMSG_FIRSTHDR(&datagram.header);

        bundle->count = 0;
        if (control != NULL && control->cmsg_type == SCM_RIGHTS) {
            bundle->count = (control->cmsg_len - CMSG_LEN(0)) / sizeof(int);
            memcpy(bundle->descriptor, CMSG_DATA(control), bundle->count * sizeof(int));
        }
        if (memcmp(datagram.secret, own->secret, sizeof(datagram.secret)) == 0) {
            return true;
        }
        smipc_fd_bundle_close(bundle);
    }
}

bool smipc_fd_try_receive(const smipc_fd_address_t *own, smipc_fd_bundle_t *bundle)
{
    return receive(own, bundle, MSG_DONTWAIT);
}

int smipc_fd_receive(const smipc_fd_address_t *own)
{
    smipc_fd_bundle_t bundle = {0};
    const bool has_come = receive(own, &bundle, 0);

    errno = EMFILE; /* why the kernel drops a descriptor */
    smipc_require(has_come && bundle.count == 1, "recvmsg");
    return bundle.descriptor[0];
}
