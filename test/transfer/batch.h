/* The frame of the transfer programs: each rank sends a batch of messages to its right neighbour
 * and receives one from its left. With one rank these are self-sends. */
#ifndef SMIPC_TEST_BATCH_H
#define SMIPC_TEST_BATCH_H

#include "support/job.h"
#include "transfer/slots.h"

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    SAMPLES = 7,
    EAGER_SAMPLES = 4
};

/* A size for each protocol; the first EAGER_SAMPLES are within the default eager limit. */
extern const int sample_sizes[SAMPLES];

extern test_memory_t source_memory;
extern test_memory_t target_memory;
extern int left;
extern int right;

/* test_main, once for each pair of the option memory=SOURCE:TARGET,... (default host:host). */
int transfer_main(int argc, char **argv, const test_entry_t *tests, size_t count);

/* Its middle part, for a program that starts and ends MPI itself. */
void transfer_run(const test_entry_t *tests, size_t count);

void barrier(void);

/* Message i of a batch has tag i, and its bytes depend on the round and on i. */
typedef struct {
    MPI_Comm comm;
    int to;
    int from;
    int count;
    uint64_t round;
    slots_t out;
    slots_t in;
    MPI_Request *sends;
    MPI_Request *receives;
} batch_t;

typedef enum {
    RECEIVES_FIRST,
    SENDS_FIRST
} arrival_t;

/* Around the ring of MPI_COMM_WORLD. */
batch_t batch_create(const int *sizes, int count);
batch_t batch_create_uniform(int size, int count);
batch_t batch_create_on(MPI_Comm comm, int to, int from, const int *sizes, int count);

/* New bytes to send and blank room to receive. */
void batch_next_round(batch_t *batch);

/* The seed of the message that the sender has in this slot. */
uint64_t batch_incoming_seed(const batch_t *batch, int message);

void batch_isend(batch_t *batch, int message, int tag);
void batch_irecv(batch_t *batch, int message, int source, int tag);
void batch_isend_all(batch_t *batch);
void batch_irecv_all(batch_t *batch);

/* Checks that the status describes this message, whole, and notes that its slot should hold it. */
void batch_received(batch_t *batch, int message, int tag, const MPI_Status *status);

/* Waits for all the receives, which must have the messages of their slots, and all the sends. */
void batch_wait(batch_t *batch);

/* Waits for the sends, verifies both sides and frees. */
void batch_finish(batch_t *batch);

/* Sends, receives and waits, with a barrier on the batch's communicator to force the order. */
void batch_transfer(batch_t *batch, arrival_t arrival);

/* The sample sizes in both orders of arrival, verified. */
void exchange_samples(MPI_Comm comm, int to, int from);

/* The same around the ring of an intracommunicator. */
void exchange_around(MPI_Comm comm);

/* The sample sizes with one peer, and no collective call. */
void exchange_pairwise(MPI_Comm comm, int peer);

/* MPI_Wait, which also frees a persistent request. */
int wait_and_free(MPI_Request *request, MPI_Status *status);

void check_status(const MPI_Status *status, int source, int tag, int bytes);

#endif
