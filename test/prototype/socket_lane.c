/* An example lane: Unix datagrams between the ranks of a node, which it treats as if they were on
 * different ones. It serves when SOCKET_LANE_DIR names a directory that only the job can reach. */
#include "config.h"

#include "lane/pending.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    LARGEST_DATA = 32 * SMIPC_KIB
};

typedef struct packet {
    smipc_name_t sender;
    char bytes[SMIPC_LARGEST_HEADER + LARGEST_DATA];
} packet_t;

static smipc_lane_callbacks_t upper;
static const char *directory;
static int inbox = -1;
static smipc_map_t sockets; /* to each peer by its name, so that a slow one holds up no other */

static int open_socket(smipc_name_t name, bool is_own)
{
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    const struct sockaddr *address = (const struct sockaddr *)&path;
    const int length =
        snprintf(path.sun_path, sizeof(path.sun_path), "%s/%" PRIx64, directory, name);
    const int opened = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    smipc_require(opened >= 0, "socket");
    errno = ENAMETOOLONG;
    smipc_require((size_t)length < sizeof(path.sun_path), "naming a socket");
    smipc_require((is_own ? bind(opened, address, sizeof(path))
                          : connect(opened, address, sizeof(path))) == 0,
                  "bind or connect");
    return opened;
}

static void start(const smipc_lane_callbacks_t *callbacks)
{
    upper = *callbacks;
    directory = getenv("SOCKET_LANE_DIR");
    inbox = directory != NULL ? open_socket(smipc_runtime.self, true) : -1;
}

static bool connect_endpoint(smipc_endpoint_t *endpoint)
{
    if (inbox < 0 || endpoint->local_rank == SMIPC_NOT_LOCAL) {
        return false;
    }

    int *outbox = smipc_allocate(sizeof(*outbox));

    *outbox = open_socket(endpoint->name, false);
    *smipc_map_insert(&sockets, endpoint->name) = endpoint->state = outbox;
    endpoint->eager_limit = endpoint->fragment_limit = LARGEST_DATA;
    return true;
}

static bool try_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                     const smipc_buffer_t *buffer, size_t position, size_t length)
{
    static packet_t packet;

    packet.sender = smipc_runtime.self;
    memcpy(packet.bytes, header, header->size);
    if (length != 0) {
        smipc_buffer_read(buffer, position, length, packet.bytes + header->size);
    }
    if (send(*(int *)endpoint->state, &packet, offsetof(packet_t, bytes) + header->size + length,
             0) >= 0) {
        return true;
    }
    /* A rank that has finalized needs nothing more. */
    smipc_require(errno == EAGAIN || errno == ECONNREFUSED || errno == ENOTCONN, "send");
    return errno != EAGAIN;
}

static int progress(void)
{
    static packet_t packet;

    if (inbox < 0) {
        return 0;
    }

    const ssize_t size = recv(inbox, &packet, sizeof(packet), 0);
    const smipc_header_t *header = (const smipc_header_t *)packet.bytes;

    if (size < 0) {
        smipc_require(errno == EAGAIN, "recv");
        return 0;
    }
    upper.arrived(
        &(smipc_arrival_t){upper.endpoint_of(packet.sender), header, packet.bytes + header->size,
                           (size_t)size - offsetof(packet_t, bytes) - header->size, NULL});
    return 1;
}

static void close_outbox(void *outbox)
{
    smipc_require(close(*(int *)outbox) == 0, "close");
    free(outbox);
}

static void stop(void)
{
    smipc_map_clear(&sockets, close_outbox);
    smipc_require(inbox < 0 || close(inbox) == 0, "close");
    inbox = -1;
}

const smipc_lane_t smipc_lane_socket = {
    .name = "socket",
    .path = SMIPC_PATH_OF_PROTOCOL,
    .connect = connect_endpoint,
    .try_send = try_send,
    .send = smipc_pending_send,
    .start = start,
    .progress = progress,
    .stop = stop,
};
