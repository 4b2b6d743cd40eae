/* The host's side of waiter.cuh: launches a queue's waiting kernel, and hands it commands. */
#ifndef SMIPC_GPU_CUDA_EXEC_MAILBOX_H
#define SMIPC_GPU_CUDA_EXEC_MAILBOX_H

#include "gpu/cuda/state.h"

typedef struct smipc_mailbox_end {
    smipc_chunk_t *chunk;
    smipc_mailbox_t *mailbox;
    CUgraphExec graph;
    CUevent turn;    /* the point in the program's stream at which a kernel may start */
    uint32_t ticket; /* of the kernel that takes commands; 0 if there is none */
    uint64_t next_command;
    struct {
        const smipc_batch_flags_t *flags; /* NULL for none */
        uint64_t sequence;
    } holder[SMIPC_MAILBOX_COMMANDS]; /* the batch that last had each place */
} smipc_mailbox_end_t;

/* Can a command hold a copy between such shapes, or this batch? */
bool smipc_mailbox_suits(const smipc_shape_t *one, const smipc_shape_t *other, size_t length);
bool smipc_mailbox_fits(const smipc_batch_t *batch);

/* The context must be current to open, close, follow or launch. */
smipc_mailbox_end_t *smipc_mailbox_open(smipc_gpu_context_t *context, smipc_queue_t *queue);
void smipc_mailbox_close(smipc_mailbox_end_t *end);
/* Keeps the next kernel from starting before what is in the stream now has ended. */
bool smipc_mailbox_follow(const smipc_gpu_context_t *context, const smipc_queue_t *queue,
                          CUstream stream);
/* For the commands from `first_command` on. The ones before must not need a kernel that has yet to
 * start. */
CUresult smipc_mailbox_launch(smipc_gpu_context_t *context, smipc_queue_t *queue,
                              uint64_t first_command);
/* When no kernel of the queue's is left. */
void smipc_mailbox_destroy(smipc_mailbox_end_t *end);

/* A kernel stays longer while its rank is waiting, and counts each call as news. */
void smipc_mailbox_show_presence(smipc_mailbox_end_t *end, bool is_waiting);
bool smipc_mailbox_has_room(const smipc_mailbox_end_t *end);
/* A kernel that has closed by the time that this returns may have missed the command. */
void smipc_mailbox_post(smipc_mailbox_end_t *end, const smipc_batch_t *batch);
bool smipc_mailbox_has_closed(const smipc_mailbox_end_t *end);
/* The kernel ends once it has done its commands. */
void smipc_mailbox_post_stop(smipc_mailbox_end_t *end);

#endif
