#include "config.h"

#include "tools/bench/steps.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/measure.h"
#include "tools/bench/payload.h"
#include "tools/bench/peer.h"
#include "tools/bench/stream_calls.h"

#include <float.h>
#include <stdlib.h>

#define ENQUEUE(queue, name, ...) check((queue)->calls.name(__VA_ARGS__), #name)

enum {
    GRAPH_STEPS = 10,
    MAX_STEPS = 200, /* between two waits for the stream */
    PROBES = 3
};

_Static_assert(SMIPC_QUEUED_STEPS % GRAPH_STEPS == 0 && GRAPH_STEPS % 2 == 0,
               "a graph must leave buffers that swap at each step as it found them");

struct smipc_queue {
    struct smipc_stream_calls calls;
    smipc_alltoall_fn *alltoall; /* NULL until it is needed */
    MPIX_Stream stream;
    MPI_Comm comm;
    smipc_step_fn *step;
    void *graph; /* NULL if the steps are not captured */
    size_t graph_steps;
    size_t steps; /* in an iteration */
    size_t steps_run;
    /* MPICH reads an array of requests when the stream reaches its wait, so each has its own. */
    size_t exchanges;
    MPI_Request *requests;
};

static void check(int error, const char *call)
{
    if (error != MPI_SUCCESS) {
        smipc_fail("%s failed with MPI error %d; the enqueue and graph tests need smipc-run, or an "
                   "MPI library with MPICH's stream calls",
                   call, error);
    }
}

void smipc_steps_reserve(void)
{
    /* MPICH has no channel for a stream unless it is asked for one. */
    smipc_default_variable("MPIR_CVAR_CH4_RESERVE_VCIS", "1");
}

static void create_communicator(struct smipc_queue *queue, void *stream)
{
    queue->calls = smipc_stream_calls_find();
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    ENQUEUE(queue, MPIX_Info_set_hex, info, "value", &stream, sizeof(stream));
    ENQUEUE(queue, MPIX_Stream_create, info, &queue->stream);
    ENQUEUE(queue, MPIX_Stream_comm_create, MPI_COMM_WORLD, queue->stream, &queue->comm);
    MPI_Info_free(&info);
}

static void open_queue(struct smipc_trial *trial, smipc_step_fn *step)
{
    trial->queue = smipc_resize(NULL, 1, sizeof(*trial->queue));
    *trial->queue = (struct smipc_queue){.step = step};
    if (trial->options->peer == NULL) {
        create_communicator(trial->queue, smipc_gpu->share_stream());
    }
}

/* Sets the length of an iteration, and captures a part of it if the test says so. */
static void set_steps(struct smipc_trial *trial, size_t steps, size_t graph_steps)
{
    struct smipc_queue *queue = trial->queue;
    queue->steps = steps;
    trial->messages *= steps;
    if (trial->test->order == SMIPC_ORDER_GRAPH) {
        smipc_gpu->begin_capture(trial->options->peer != NULL);
        for (size_t i = 0; i < graph_steps; i++) {
            queue->step(trial);
        }
        queue->graph = smipc_gpu->end_capture();
        queue->graph_steps = graph_steps;
    }
}

void smipc_steps_open(struct smipc_trial *trial, smipc_step_fn *step)
{
    open_queue(trial, step);
    set_steps(trial, SMIPC_QUEUED_STEPS, GRAPH_STEPS);
}

/* The slowest rank's time for a pair of steps. The best probe counts, since the first one pays for
 * connections and mappings. */
static double time_pair(struct smipc_trial *trial)
{
    double best = DBL_MAX;
    trial->queue->steps = 2;
    for (int i = 0; i < PROBES; i++) {
        const double start = smipc_now();
        smipc_steps_iterate(trial);
        double seconds = smipc_now() - start;
        MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        best = seconds < best ? seconds : best;
    }
    return best;
}

void smipc_steps_open_fitted(struct smipc_trial *trial, smipc_step_fn *step)
{
    open_queue(trial, step);
    /* A peer gives up on a rank that is long in filling its buffers. */
    MPI_Barrier(MPI_COMM_WORLD);
    const double pairs = trial->options->seconds / SMIPC_TARGET_SAMPLES / time_pair(trial);
    /* The number is even, to leave buffers that swap at each step as they were. */
    const size_t steps = 2 * pairs >= MAX_STEPS ? MAX_STEPS : pairs >= 1 ? 2 * (size_t)pairs : 2;
    set_steps(trial, steps, steps);
}

void smipc_steps_iterate(struct smipc_trial *trial)
{
    struct smipc_queue *queue = trial->queue;
    for (size_t i = 0; i < queue->steps; i += queue->graph != NULL ? queue->graph_steps : 1) {
        if (queue->graph != NULL) {
            smipc_gpu->launch_graph(queue->graph);
        } else {
            queue->step(trial);
        }
    }
    if (trial->options->peer != NULL) {
        trial->options->peer->synchronize();
    } else {
        smipc_gpu->synchronize();
    }
    queue->steps_run += queue->steps;
}

void smipc_steps_close(struct smipc_trial *trial)
{
    struct smipc_queue *queue = trial->queue;
    if (queue->graph != NULL) {
        smipc_gpu->destroy_graph(queue->graph);
    }
    if (trial->options->peer == NULL) {
        MPI_Comm_free(&queue->comm);
        ENQUEUE(queue, MPIX_Stream_free, &queue->stream);
    }
    free(queue->requests);
    free(queue);
    trial->queue = NULL;
}

bool smipc_steps_match_synchronized(const struct smipc_trial *trial,
                                    void (*restart)(const struct smipc_trial *trial))
{
    void *send = smipc_buffer_snapshot(&trial->send);
    void *receive = smipc_buffer_snapshot(&trial->receive);
    struct smipc_trial synchronized = *trial;
    synchronized.queue = NULL;
    restart(&synchronized);
    for (size_t i = 0; i < trial->queue->steps_run; i++) {
        trial->queue->step(&synchronized);
    }
    const bool same = smipc_payload_holds(trial, &trial->send, 0, send, trial->send.size) &&
                      smipc_payload_holds(trial, &trial->receive, 0, receive, trial->receive.size);
    free(receive);
    free(send);
    return same;
}

static void enqueue_exchange(const struct smipc_trial *trial, const struct smipc_halo *halos,
                             size_t count)
{
    struct smipc_queue *queue = trial->queue;
    if (queue->requests == NULL) {
        queue->requests = smipc_resize(NULL, MAX_STEPS * 2 * count, sizeof(MPI_Request));
    }
    MPI_Request *requests = queue->requests + queue->exchanges++ % MAX_STEPS * 2 * count;
    for (size_t tag = 0; tag < count; tag++) {
        const struct smipc_message *in = &halos[tag].incoming;
        ENQUEUE(queue, MPIX_Irecv_enqueue, in->data, trial->count, in->datatype, in->rank, (int)tag,
                queue->comm, &requests[tag]);
    }
    for (size_t tag = 0; tag < count; tag++) {
        const struct smipc_message *out = &halos[tag].outgoing;
        ENQUEUE(queue, MPIX_Isend_enqueue, out->data, trial->count, out->datatype, out->rank,
                (int)tag, queue->comm, &requests[count + tag]);
    }
    ENQUEUE(queue, MPIX_Waitall_enqueue, (int)(2 * count), requests, MPI_STATUSES_IGNORE);
}

void smipc_steps_exchange(const struct smipc_trial *trial, const struct smipc_halo *halos,
                          size_t count)
{
    if (trial->queue != NULL) {
        enqueue_exchange(trial, halos, count);
        return;
    }
    if (smipc_memory_is_on_gpu(trial->memory)) {
        smipc_gpu->synchronize();
    }
    MPI_Request requests[2 * SMIPC_MAX_HALOS];
    for (size_t tag = 0; tag < count; tag++) {
        const struct smipc_message *in = &halos[tag].incoming;
        MPI_Irecv(in->data, trial->count, in->datatype, in->rank, (int)tag, MPI_COMM_WORLD,
                  &requests[tag]);
    }
    for (size_t tag = 0; tag < count; tag++) {
        const struct smipc_message *out = &halos[tag].outgoing;
        MPI_Isend(out->data, trial->count, out->datatype, out->rank, (int)tag, MPI_COMM_WORLD,
                  &requests[count + tag]);
    }
    MPI_Waitall((int)(2 * count), requests, MPI_STATUSES_IGNORE);
}

static void allreduce(const struct smipc_trial *trial, const void *own, void *total, int count,
                      MPI_Datatype datatype, MPI_Op op)
{
    if (trial->queue != NULL) {
        ENQUEUE(trial->queue, MPIX_Allreduce_enqueue, own, total, count, datatype, op,
                trial->queue->comm);
    } else {
        smipc_gpu->synchronize();
        MPI_Allreduce(own, total, count, datatype, op, MPI_COMM_WORLD);
    }
}

void smipc_steps_sum(const struct smipc_trial *trial, const double *own, double *total)
{
    allreduce(trial, own, total, 1, MPI_DOUBLE, MPI_SUM);
}

void smipc_steps_allreduce(struct smipc_trial *trial)
{
    if (trial->options->peer != NULL) {
        trial->options->peer->allreduce(trial);
    } else {
        allreduce(trial, trial->send.data, trial->receive.data, trial->count, trial->datatype,
                  trial->op);
    }
}

void smipc_steps_alltoall(struct smipc_trial *trial)
{
    struct smipc_queue *queue = trial->queue;
    if (trial->options->peer != NULL) {
        trial->options->peer->alltoall(trial);
        return;
    }
    if (queue->alltoall == NULL) {
        queue->alltoall = smipc_stream_calls_find_alltoall();
    }
    check(queue->alltoall(trial->send.data, trial->count, MPI_BYTE, trial->receive.data,
                          trial->count, MPI_BYTE, queue->comm),
          "MPIX_Alltoall_enqueue");
}

void smipc_steps_send(const struct smipc_trial *trial)
{
    if (trial->options->peer != NULL) {
        trial->options->peer->send(trial);
    } else {
        ENQUEUE(trial->queue, MPIX_Send_enqueue, trial->send.data, trial->count, MPI_BYTE,
                trial->partner, 0, trial->queue->comm);
    }
}

void smipc_steps_receive(const struct smipc_trial *trial)
{
    if (trial->options->peer != NULL) {
        trial->options->peer->receive(trial);
    } else {
        ENQUEUE(trial->queue, MPIX_Recv_enqueue, trial->receive.data, trial->count, MPI_BYTE,
                trial->partner, 0, trial->queue->comm, MPI_STATUS_IGNORE);
    }
}
