#include "config.h"

#include "shm/fd_passing.h"

#include "util/tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct packet {
    uint64_t secret[2];
    struct iovec text[2];
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} packet_t;

/* Not datagram sockets: those do not tell a sender who holds the other end. */
static const int socket_type = SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK;

static int own_socket = -1;
/* Holds a place for a connection, so that a process out of descriptors still gets the label. */
static int spare = -1;

void smipc_fd_close(int *descriptor)
{
    const int error = errno;

    smipc_require(*descriptor < 0 || close(*descriptor) == 0, "close");
    *descriptor = -1;
    errno = error;
}

/* Who made the other end listen or connect, as this process's namespaces number users and PIDs. */
static struct ucred peer_of(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    smipc_require(getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0, "getsockopt");
    return peer;
}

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

    own_socket = socket(AF_UNIX, socket_type, 0);
    smipc_require(own_socket >= 0 || errno != EMFILE, "socket");
    if (own_socket < 0 || bind(own_socket, (const struct sockaddr *)&address, length) != 0 ||
        listen(own_socket, SOMAXCONN) != 0) {
        smipc_fd_passing_close();
        return;
    }
    spare = fcntl(own_socket, F_DUPFD_CLOEXEC, 0);
    smipc_require(spare >= 0, "fcntl");
}

void smipc_fd_passing_close(void)
{
    smipc_fd_close(&spare);
    smipc_fd_close(&own_socket);
}

/* Closing alone would leave the receiver waiting if another thread has forked meanwhile. */
static void hang_up(int connection)
{
    const int error = errno;

    smipc_require(shutdown(connection, SHUT_WR) == 0 || errno == ENOTCONN, "shutdown");
    smipc_fd_close(&connection);
    errno = error;
}

/* A connection to the socket, or -1 with errno set: to EACCES if it is another user's. */
static int connect_to(const smipc_fd_address_t *fd_address)
{
    struct sockaddr_un address;
    const socklen_t length = address_of(fd_address, &address);
    int connection = socket(AF_UNIX, socket_type, 0);

    if (connection < 0 || connect(connection, (const struct sockaddr *)&address, length) != 0) {
        smipc_fd_close(&connection);
    } else if (peer_of(connection).uid != geteuid()) {
        smipc_fd_close(&connection);
        errno = EACCES;
    }
    return connection;
}

bool smipc_fd_passing_can_reach(const smipc_fd_address_t *fd_address, pid_t *owner)
{
    *owner = 0;
    if (own_socket < 0) {
        return false;
    }

    const int connection = connect_to(fd_address);

    if (connection < 0) {
        smipc_require(errno != EMFILE && errno != ENFILE, "socket");
        /* A full backlog. Two ranks could each wait for the other's; sending checks the user. */
        return errno == EAGAIN;
    }
    *owner = peer_of(connection).pid;
    hang_up(connection);
    return true;
}

static void prepare(packet_t *packet, const smipc_fd_parcel_t *parcel)
{
    *packet = (packet_t){
        .text = {{packet->secret, sizeof(packet->secret)},
                 {(void *)&parcel->label, sizeof(parcel->label)}},
        .header = {.msg_iov = packet->text,
                   .msg_iovlen = 2,
                   .msg_control = packet->control,
                   .msg_controllen = CMSG_LEN(sizeof(int))},
    };
}

bool smipc_fd_try_send(const smipc_fd_address_t *fd_address, const smipc_fd_parcel_t *parcel)
{
    const int connection = connect_to(fd_address);
    packet_t packet;
    struct cmsghdr *control = (struct cmsghdr *)packet.control;

    if (connection < 0) {
        return false;
    }
    prepare(&packet, parcel);
    memcpy(packet.secret, fd_address->secret, sizeof(packet.secret));
    *control = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(control), &parcel->descriptor, sizeof(int));

    const bool is_sent = sendmsg(connection, &packet.header, MSG_NOSIGNAL) >= 0;

    hang_up(connection);
    return is_sent;
}

/* Linux refuses an unprivileged process with ETOOMANYREFS while its user has more descriptors in
 * flight than RLIMIT_NOFILE. */
bool smipc_fd_error_passes(int error)
{
    return error == EAGAIN || error == ETOOMANYREFS || error == EMFILE || error == ENFILE ||
           error == ENOBUFS || error == ENOMEM;
}

void smipc_fd_send(const smipc_fd_address_t *fd_address, int descriptor)
{
    const smipc_fd_parcel_t parcel = {.descriptor = descriptor};
    /* Descriptors in flight count against RLIMIT_NOFILE until earlier ranks have fetched them. */
    const uint64_t deadline = smipc_now() + smipc_tuning.fd_passing_timeout;

    while (!smipc_fd_try_send(fd_address, &parcel)) {
        smipc_require((errno == EAGAIN || errno == ETOOMANYREFS) && smipc_now() < deadline,
                      "sendmsg");
        sched_yield();
    }
}

bool smipc_fd_is_scarce(void)
{
    int ends[2] = {-1, -1};
    const bool has_room = pipe2(ends, O_CLOEXEC) == 0;

    smipc_fd_close(&ends[0]);
    smipc_fd_close(&ends[1]);
    return !has_room;
}

/* False for a probe, which sends nothing, and for a packet without the secret. */
static bool read_packet(int connection, const smipc_fd_address_t *own, smipc_fd_parcel_t *parcel)
{
    packet_t packet;
    ssize_t size = 0;

    prepare(&packet, parcel);
    while ((size = recvmsg(connection, &packet.header, MSG_CMSG_CLOEXEC)) < 0) {
        smipc_require(errno == EINTR, "recvmsg");
    }

    const struct cmsghdr *control = CMSG_FIRSTHDR(&packet.header);

    parcel->descriptor = -1;
    if (control != NULL && control->cmsg_type == SCM_RIGHTS &&
        control->cmsg_len == CMSG_LEN(sizeof(int))) {
        memcpy(&parcel->descriptor, CMSG_DATA(control), sizeof(int));
    }
    if ((size_t)size == sizeof(packet.secret) + sizeof(parcel->label) &&
        memcmp(packet.secret, own->secret, sizeof(packet.secret)) == 0) {
        return true;
    }
    smipc_fd_close(&parcel->descriptor);
    return false;
}

bool smipc_fd_try_receive(const smipc_fd_address_t *own, smipc_fd_parcel_t *parcel)
{
    bool has_come = false;

    smipc_fd_close(&spare);
    while (!has_come) {
        int connection = accept4(own_socket, NULL, NULL, SOCK_CLOEXEC);

        if (connection < 0 && errno == EAGAIN) {
            break;
        }
        smipc_require(connection >= 0 || errno == EINTR || errno == ECONNABORTED, "accept4");
        has_come = connection >= 0 && peer_of(connection).uid == geteuid() &&
                   read_packet(connection, own, parcel);
        smipc_fd_close(&connection);
    }
    spare = fcntl(own_socket, F_DUPFD_CLOEXEC, 0); /* if that fails, the next call tries again */
    return has_come;
}

int smipc_fd_receive(const smipc_fd_address_t *own)
{
    smipc_fd_parcel_t parcel = {0};
    struct pollfd listener = {.fd = own_socket, .events = POLLIN};

    while (!smipc_fd_try_receive(own, &parcel)) {
        smipc_require(poll(&listener, 1, -1) >= 0 || errno == EINTR, "poll");
    }
    errno = EMFILE; /* why the kernel drops a descriptor */
    smipc_require(parcel.descriptor >= 0, "recvmsg");
    return parcel.descriptor;
}
