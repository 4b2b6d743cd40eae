#include "config.h"

#include "tools/bench/steps.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/payload.h"
#include "tools/bench/stream_calls.h"

#include <stdlib.h>

#define ENQUEUE(queue, name, ...) check((queue)->calls.name(__VA_ARGS__), #name)

enum {
    GRAPH_STEPS = 10,
    REQUESTS = 2 * SMIPC_HALO_COUNT
};

_Static_assert(SMIPC_QUEUED_STEPS % GRAPH_STEPS == 0 && GRAPH_STEPS % 2 == 0,
               "a graph must leave buffers that swap at each step as it found them");

struct smipc_queue {
    struct smipc_stream_calls calls;
    MPIX_Stream stream;
    MPI_Comm comm;
    smipc_step_fn *step;
    void *graph; /* NULL if the steps are not captured */
    size_t iterations;
    /* MPICH reads an array of requests when the stream reaches its wait, so each has its own. */
    size_t exchanges;
    MPI_Request requests[SMIPC_QUEUED_STEPS][REQUESTS];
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
    if (setenv("MPIR_CVAR_CH4_RESERVE_VCIS", "1", 0) != 0) {
        smipc_fail("out of host memory for the environment");
    }
}

void smipc_steps_open(struct smipc_trial *trial, smipc_step_fn *step)
{
    struct smipc_queue *queue = smipc_resize(NULL, 1, sizeof(*queue));
    *queue = (struct smipc_queue){.calls = smipc_stream_calls_find(), .step = step};
    void *const stream = smipc_gpu->share_stream();
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    ENQUEUE(queue, MPIX_Info_set_hex, info, "value", &stream, sizeof(stream));
    ENQUEUE(queue, MPIX_Stream_create, info, &queue->stream);
    ENQUEUE(queue, MPIX_Stream_comm_create, MPI_COMM_WORLD, queue->stream, &queue->comm);
    MPI_Info_free(&info);
    trial->queue = queue;
    trial->messages = SMIPC_QUEUED_STEPS;

    if (trial->point->test->order == SMIPC_ORDER_GRAPH) {
        smipc_gpu->begin_capture();
        for (int i = 0; i < GRAPH_STEPS; i++) {
            step(trial);
        }
        queue->graph = smipc_gpu->end_capture();
    }
}

void smipc_steps_iterate(struct smipc_trial *trial)
{
    struct smipc_queue *queue = trial->queue;
    for (int i = 0; i < SMIPC_QUEUED_STEPS; i += queue->graph != NULL ? GRAPH_STEPS : 1) {
        if (queue->graph != NULL) {
            smipc_gpu->launch_graph(queue->graph);
        } else {
            queue->step(trial);
        }
    }
    smipc_gpu->synchronize();
    queue->iterations++;
}

void smipc_steps_close(struct smipc_trial *trial)
{
    struct smipc_queue *queue = trial->queue;
    if (queue->graph != NULL) {
        smipc_gpu->destroy_graph(queue->graph);
    }
    MPI_Comm_free(&queue->comm);
    ENQUEUE(queue, MPIX_Stream_free, &queue->stream);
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
    for (size_t i = 0; i < trial->queue->iterations * SMIPC_QUEUED_STEPS; i++) {
        trial->queue->step(&synchronized);
    }
    const bool same = smipc_payload_holds(trial, &trial->send, 0, send, trial->send.size) &&
                      smipc_payload_holds(trial, &trial->receive, 0, receive, trial->receive.size);
    free(receive);
    free(send);
    return same;
}

static void enqueue_exchange(const struct smipc_trial *trial, const struct smipc_halo *halos)
{
    struct smipc_queue *queue = trial->queue;
    MPI_Request *requests = queue->requests[queue->exchanges++ % SMIPC_QUEUED_STEPS];
    for (int tag = 0; tag < SMIPC_HALO_COUNT; tag++) {
        ENQUEUE(queue, MPIX_Irecv_enqueue, halos[tag].incoming, trial->count, trial->datatype,
                halos[tag].source, tag, queue->comm, &requests[tag]);
    }
    for (int tag = 0; tag < SMIPC_HALO_COUNT; tag++) {
        ENQUEUE(queue, MPIX_Isend_enqueue, halos[tag].outgoing, trial->count, trial->datatype,
                halos[tag].destination, tag, queue->comm, &requests[SMIPC_HALO_COUNT + tag]);
    }
    ENQUEUE(queue, MPIX_Waitall_enqueue, REQUESTS, requests, MPI_STATUSES_IGNORE);
}

void smipc_steps_exchange(const struct smipc_trial *trial,
                          const struct smipc_halo halos[SMIPC_HALO_COUNT])
{
    if (trial->queue != NULL) {
        enqueue_exchange(trial, halos);
        return;
    }
    if (smipc_memory_is_on_gpu(trial->memory)) {
        smipc_gpu->synchronize();
    }
    MPI_Request requests[REQUESTS];
    for (int tag = 0; tag < SMIPC_HALO_COUNT; tag++) {
        MPI_Irecv(halos[tag].incoming, trial->count, trial->datatype, halos[tag].source, tag,
                  MPI_COMM_WORLD, &requests[tag]);
    }
    for (int tag = 0; tag < SMIPC_HALO_COUNT; tag++) {
        MPI_Isend(halos[tag].outgoing, trial->count, trial->datatype, halos[tag].destination, tag,
                  MPI_COMM_WORLD, &requests[SMIPC_HALO_COUNT + tag]);
    }
    MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
}

void smipc_steps_sum(const struct smipc_trial *trial, const double *own, double *total)
{
    if (trial->queue != NULL) {
        ENQUEUE(trial->queue, MPIX_Allreduce_enqueue, own, total, 1, MPI_DOUBLE, MPI_SUM,
                trial->queue->comm);
    } else {
        smipc_gpu->synchronize();
        MPI_Allreduce(own, total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
}
