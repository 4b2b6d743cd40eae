/* What the tests of the stream-ordered calls share. The option memory=KIND,KIND... lists the kinds
 * of memory that they take in turn. */
#ifndef SMIPC_TEST_STREAM_COMMON_H
#define SMIPC_TEST_STREAM_COMMON_H

#include "gpu/common.h"

#include <smipc.h>

/* Just beyond an eager slot. */
#define RENDEZVOUS (32 * KIB + 8)

/* A stream with a communicator of all ranks, whose errors are returned. */
typedef struct {
    CUstream cuda;
    MPIX_Stream stream;
    MPI_Comm comm;
    int next; /* in a ring of the ranks */
    int previous;
} lane_t;

lane_t lane_open(void);
lane_t lane_open_on(CUstream cuda);
/* The same stream, with a communicator made from `comm`, for MPI_Comm_free. */
lane_t lane_beside(const lane_t *lane, MPI_Comm comm);
/* Synchronizes, and returns the class of the communicator's error. */
int lane_error(const lane_t *lane);
/* The same, and the test fails if there is one. */
void lane_sync(const lane_t *lane);
void lane_close(lane_t *lane);

/* Starts a capture; ends it and returns the graph, ready to launch. */
void lane_capture(const lane_t *lane, CUstreamCaptureMode mode);
CUgraphExec lane_instantiate(const lane_t *lane);
/* Ends the capture, and launches its graph once. */
void lane_replay(const lane_t *lane);

/* Ranks differ in the kind that they get for one `turn`. */
test_buffer_t lane_buffer(size_t turn, size_t size, size_t offset);
size_t lane_memory_kinds(void);
/* Fails unless the buffer holds what the reference does. */
void lane_expect_same(const test_buffer_t *buffer, const test_buffer_t *reference);
/* A committed type of one int, which takes the room of `spread`. */
MPI_Datatype lane_spread_int(int spread);

/* Enqueues a message to the next rank and one from the previous, with one wait. */
void lane_shift(const lane_t *lane, const test_buffer_t *out, const test_buffer_t *in, size_t size,
                int tag);

void lane_expect_status(const MPI_Status *status, int source, int tag, size_t size);

uint64_t lane_seed(int rank, size_t number);

#endif
