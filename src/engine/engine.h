/* The engine as the PML component drives it. Every function may be called from any thread. */
#ifndef SMIPC_ENGINE_ENGINE_H
#define SMIPC_ENGINE_ENGINE_H

#include "p2p/request.h"
#include "shm/fd_passing.h"

#include <sched.h>

/* A process: its job in the upper half, its rank in that job in the lower. */
typedef uint64_t smipc_name_t;

typedef struct smipc_comm smipc_comm_t;
typedef struct smipc_message smipc_message_t;

typedef struct smipc_runtime {
    smipc_name_t self;
    bool is_threaded;
    /* Called without the lock, so it may start or free requests. */
    void (*complete)(smipc_request_t *request);
    smipc_name_t (*name_of_rank)(void *communicator, int rank);
    /* What smipc_start_ucx returned in that process, for the caller to free. */
    void *(*find_ucx_address)(smipc_name_t name);
} smipc_runtime_t;

/* Identifies the sources that the engine was built from. */
typedef struct smipc_build {
    char text[40];
} smipc_build_t;

/* What a rank tells the others on its node. */
typedef struct smipc_peer_info {
    smipc_build_t build;
    smipc_name_t name;
    uint64_t eager_limit;
    uint64_t lanes;
    smipc_fd_address_t fd_address;
    cpu_set_t cpus;
} smipc_peer_info_t;

/* smipc_settings must be final. */
void smipc_start(const smipc_runtime_t *runtime, smipc_peer_info_t *info);
/* Collective over the cards' owners, who pass them in the same order. Returns how many of them are
 * out of shared memory's reach. */
int smipc_join_node(const smipc_peer_info_t *infos, int count);
/* `whole_job`: all ranks of this job start it, and outlive each other's smipc_disconnect. Returns
 * this process's address, for the caller to free. */
void *smipc_start_ucx(bool whole_job, size_t *address_size);
/* Delivers what is still queued for UCX peers, and closes the connections. */
void smipc_disconnect(void);
void smipc_stop(void);

/* Returns the number of events. */
int smipc_progress(void);

/* `context` is the same on all ranks. Ranks from 0 to `size` are those that messages go to and come
 * from. */
smipc_comm_t *smipc_comm_open(uint32_t context, void *communicator, int size);
void smipc_comm_close(smipc_comm_t *comm);

typedef struct smipc_destination {
    smipc_comm_t *comm;
    int rank;
    int32_t source;
    int32_t tag;
} smipc_destination_t;

/* Sends in standard mode if that can be finished at once, with no request. */
bool smipc_try_send(const smipc_destination_t *destination, const smipc_buffer_t *buffer);
/* The caller sets the request's buffer; for a receive also match.source and match.tag. */
void smipc_send(smipc_request_t *request, const smipc_destination_t *destination,
                bool is_synchronous);
void smipc_receive(smipc_request_t *request, smipc_comm_t *comm);
void smipc_receive_probed(smipc_request_t *request, smipc_message_t *message);
/* Has no effect on a send, or on a receive that has been matched. */
void smipc_cancel(smipc_request_t *request);

typedef struct smipc_probe {
    int32_t source;
    int32_t tag;
    size_t length;
    smipc_message_t *message;
} smipc_probe_t;

/* Replaces the pattern by what was found. With `take`, the message is the caller's to receive. */
bool smipc_probe(smipc_comm_t *comm, smipc_probe_t *probe, bool take);

/* Packs a buffer of any kind into host memory, and waits for that. */
smipc_status_t smipc_pack(smipc_buffer_t *buffer, void *packed);
void smipc_free_layout(smipc_layout_t *layout);

#endif
