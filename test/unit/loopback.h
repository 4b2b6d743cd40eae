/* The whole engine in one process, under a stand-in runtime in which every rank is this process. */
#ifndef SMIPC_TEST_LOOPBACK_H
#define SMIPC_TEST_LOOPBACK_H

#include "engine/engine.h"
#include "engine/messages.h"
#include "engine/progress.h"

#include <stdatomic.h>

enum {
    LOOPBACK_EAGER_LIMIT = 1024,
    LOOPBACK_UNEXPECTED_LIMIT = 1024 * 1024,
    LOOPBACK_BLOCK = 24 /* only a buffer of whole blocks can be strided */
};

/* A request with its memory. */
typedef struct {
    smipc_request_t request;
    atomic_bool is_complete;
    bool is_strided;
    uint8_t *memory;
} operation_t;

void loopback_start(bool is_threaded);
void loopback_stop(void);
smipc_comm_t *loopback_open(uint32_t context);

/* One turn of progress, which lets other threads run if nothing happened. */
void loopback_progress(void);

/* Sets up a request over the seed's pattern, or over blank memory to receive into. */
void operation_prepare_send(operation_t *operation, size_t length, bool is_strided, uint64_t seed);
void operation_prepare_receive(operation_t *operation, size_t length, bool is_strided,
                               int32_t source, int32_t tag);
void operation_wait(const operation_t *operation);

/* These wait, check the outcome and free the memory. `length` is that of the message. */
void operation_finish_send(operation_t *operation);
void operation_finish_receive(operation_t *operation, size_t length, uint64_t seed);

#endif
