/* The tests between pairs of ranks. */
#include "config.h"

#include "tools/bench/pairs.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/steps.h"

/* A window shrinks until its distinct buffers fit in this much memory for each direction. */
#define WINDOW_MEMORY ((size_t)256 << 20)
#define MANAGED_WINDOW_MEMORY (SMIPC_MANAGED_LIMIT / 4)

static void from_partner(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    smipc_payload_delivered(trial, trial->partner, slot, image);
}

bool smipc_pair_verify(const struct smipc_trial *trial)
{
    return smipc_payload_check(trial, from_partner);
}

void smipc_pair_open_buffers(struct smipc_trial *trial, bool sends, bool receives)
{
    if (sends) {
        smipc_payload_open_send(trial, smipc_payload_sent);
    }
    if (receives) {
        smipc_payload_open_receive(trial);
    }
}

void smipc_pair_meet(const struct smipc_trial *trial)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, trial->partner, SMIPC_TAG_CONTROL, NULL, 0, MPI_BYTE,
                 trial->partner, SMIPC_TAG_CONTROL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void open_ping_pong(struct smipc_trial *trial)
{
    trial->messages = 2;
    smipc_pair_open_buffers(trial, true, true);
}

/* Spaces the pieces by the stride, or irregularly by one to three times the gap that it leaves. */
static void place_pieces(struct smipc_trial *trial, bool irregular)
{
    const size_t block = trial->options->block;
    const size_t gap = trial->options->stride - block;
    const size_t count = trial->point->bytes / block;
    MPI_Aint *offsets = smipc_resize(NULL, count, sizeof(*offsets));
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = (MPI_Aint)end;
        end += block + gap * (irregular ? 1 + smipc_payload_word(0, 0, i) % 3 : 1);
    }
    trial->slots = smipc_payload_slots(1, end);
    trial->slots.piece_size = block;
    trial->slots.piece_count = count;
    trial->slots.piece_offsets = offsets;
}

static void open_derived(struct smipc_trial *trial)
{
    MPI_Type_commit(&trial->derived_type);
    trial->datatype = trial->derived_type;
    trial->count = 1;
    open_ping_pong(trial);
}

static void open_vector(struct smipc_trial *trial)
{
    place_pieces(trial, false);
    MPI_Type_create_hvector((int)trial->slots.piece_count, (int)trial->slots.piece_size,
                            (MPI_Aint)trial->options->stride, MPI_BYTE, &trial->derived_type);
    open_derived(trial);
}

static void open_indexed(struct smipc_trial *trial)
{
    place_pieces(trial, true);
    MPI_Type_create_hindexed_block((int)trial->slots.piece_count, (int)trial->slots.piece_size,
                                   trial->slots.piece_offsets, MPI_BYTE, &trial->derived_type);
    open_derived(trial);
}

/* A face of a three-dimensional array, as near to square as the count of its pieces allows. */
static void open_subarray(struct smipc_trial *trial)
{
    const size_t block = trial->options->block;
    const size_t stride = trial->options->stride;
    const size_t count = trial->point->bytes / block;
    size_t rows = 1;
    for (size_t divisor = 2; divisor * divisor <= count; divisor++) {
        rows = count % divisor == 0 ? divisor : rows;
    }
    const size_t columns = count / rows;
    const size_t padded = columns + 2; /* or the rows would join into one vector */
    MPI_Aint *offsets = smipc_resize(NULL, count, sizeof(*offsets));
    for (size_t i = 0; i < count; i++) {
        offsets[i] = (MPI_Aint)((i / columns * padded + i % columns) * stride);
    }
    trial->slots = smipc_payload_slots(1, rows * padded * stride);
    trial->slots.piece_size = block;
    trial->slots.piece_count = count;
    trial->slots.piece_offsets = offsets;

    const int whole[] = {(int)rows, (int)padded, (int)stride};
    const int face[] = {(int)rows, (int)columns, (int)block};
    const int starts[] = {0, 0, 0};
    MPI_Type_create_subarray(3, whole, face, starts, MPI_ORDER_C, MPI_BYTE, &trial->derived_type);
    open_derived(trial);
}

void smipc_pair_ping_pong(struct smipc_trial *trial)
{
    for (int leg = 0; leg < 2; leg++) {
        if (trial->leads == (leg == 0)) {
            MPI_Send(trial->send.data, trial->count, trial->datatype, trial->partner,
                     SMIPC_TAG_DATA, MPI_COMM_WORLD);
        } else {
            MPI_Recv(trial->receive.data, trial->count, trial->datatype, trial->partner,
                     SMIPC_TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

static void queue_ping_pong(struct smipc_trial *trial)
{
    if (trial->leads) {
        smipc_steps_send(trial);
        smipc_steps_receive(trial);
    } else {
        smipc_steps_receive(trial);
        smipc_steps_send(trial);
    }
}

static void open_queued_ping_pong(struct smipc_trial *trial)
{
    open_ping_pong(trial);
    smipc_steps_open_fitted(trial, queue_ping_pong);
}

static void touched_ping_pong(struct smipc_trial *trial)
{
    for (int leg = 0; leg < 2; leg++) {
        if (trial->leads == (leg == 0)) {
            smipc_buffer_touch(&trial->send);
            MPI_Send(trial->send.data, trial->count, trial->datatype, trial->partner,
                     SMIPC_TAG_DATA, MPI_COMM_WORLD);
        } else {
            MPI_Recv(trial->receive.data, trial->count, trial->datatype, trial->partner,
                     SMIPC_TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            smipc_buffer_touch(&trial->receive);
        }
    }
}

static void open_window(struct smipc_trial *trial, bool both_ways)
{
    const struct smipc_point *point = trial->point;
    trial->window = trial->options->window;
    if (!trial->options->reuse) {
        const bool managed =
            smipc_memory_is_managed(point->memory[0]) || smipc_memory_is_managed(point->memory[1]);
        const size_t room = managed ? MANAGED_WINDOW_MEMORY : WINDOW_MEMORY;
        while (trial->window > 1 && trial->window * point->bytes > room) {
            trial->window /= 2;
        }
        trial->slots.count = trial->window;
    }
    trial->messages = trial->window * (size_t)(both_ways ? trial->ranks : trial->ranks / 2);
    trial->requests = smipc_resize(NULL, 2 * trial->window, sizeof(MPI_Request));
    smipc_pair_open_buffers(trial, both_ways || trial->leads, both_ways || !trial->leads);
}

static void open_one_way(struct smipc_trial *trial)
{
    open_window(trial, false);
}

static void open_both_ways(struct smipc_trial *trial)
{
    open_window(trial, true);
}

static void exchange_window(struct smipc_trial *trial)
{
    const size_t pitch = trial->options->reuse ? 0 : trial->slots.pitch;
    int posted = 0;
    for (size_t i = 0; trial->receive.data != NULL && i < trial->window; i++) {
        MPI_Irecv(trial->receive.data + i * pitch, trial->count, trial->datatype, trial->partner,
                  SMIPC_TAG_DATA, MPI_COMM_WORLD, &trial->requests[posted++]);
    }
    for (size_t i = 0; trial->send.data != NULL && i < trial->window; i++) {
        MPI_Isend(trial->send.data + i * pitch, trial->count, trial->datatype, trial->partner,
                  SMIPC_TAG_DATA, MPI_COMM_WORLD, &trial->requests[posted++]);
    }
    MPI_Waitall(posted, trial->requests, MPI_STATUSES_IGNORE);
}

/* The acknowledgement keeps an eager sender from running ahead of what has been delivered. */
static void stream_window(struct smipc_trial *trial)
{
    exchange_window(trial);
    if (trial->leads) {
        MPI_Recv(NULL, 0, MPI_BYTE, trial->partner, SMIPC_TAG_CONTROL, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    } else {
        MPI_Send(NULL, 0, MPI_BYTE, trial->partner, SMIPC_TAG_CONTROL, MPI_COMM_WORLD);
    }
}

static void open_ipc_copy(struct smipc_trial *trial)
{
    struct smipc_ipc_handle handle;
    smipc_pair_open_buffers(trial, !trial->leads, trial->leads);
    if (trial->leads) {
        MPI_Recv(&handle, sizeof(handle), MPI_BYTE, trial->partner, SMIPC_TAG_CONTROL,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        trial->mapping = smipc_gpu->open_handle(&handle);
    } else {
        handle = smipc_gpu->export_handle(trial->send.data);
        MPI_Send(&handle, sizeof(handle), MPI_BYTE, trial->partner, SMIPC_TAG_CONTROL,
                 MPI_COMM_WORLD);
    }
}

static void ipc_copy(struct smipc_trial *trial)
{
    if (trial->leads) {
        smipc_gpu->copy(trial->receive.data, trial->mapping, trial->point->bytes);
    }
}

const struct smipc_test smipc_test_latency = {
    SMIPC_PAIR_TEST,
    .name = "latency",
    .summary = "half the round trip of a ping-pong",
    .default_sizes = "8-16M",
    .open = open_ping_pong,
    .iterate = smipc_pair_ping_pong,
};

const struct smipc_test smipc_test_bandwidth = {
    SMIPC_PAIR_TEST,
    .name = "bandwidth",
    .summary = "windows of messages one way",
    .default_sizes = "8-16M",
    .metric = SMIPC_METRIC_BANDWIDTH,
    .open = open_one_way,
    .iterate = stream_window,
};

const struct smipc_test smipc_test_bibandwidth = {
    SMIPC_PAIR_TEST,
    .name = "bibandwidth",
    .summary = "windows of messages both ways at once",
    .default_sizes = "8-16M",
    .metric = SMIPC_METRIC_BANDWIDTH,
    .open = open_both_ways,
    .iterate = exchange_window,
};

const struct smipc_test smipc_test_rate = {
    SMIPC_PAIR_TEST,
    .name = "rate",
    .summary = "messages a second, in windows one way",
    .default_sizes = "8",
    .metric = SMIPC_METRIC_RATE,
    .open = open_one_way,
    .iterate = stream_window,
};

const struct smipc_test smipc_test_vector = {
    SMIPC_PAIR_TEST,
    .name = "vector",
    .summary = "latency of evenly spaced pieces, beside contiguous",
    .default_sizes = "32K",
    .strided = true,
    .baseline = &smipc_test_latency,
    .open = open_vector,
    .iterate = smipc_pair_ping_pong,
};

const struct smipc_test smipc_test_indexed = {
    SMIPC_PAIR_TEST,
    .name = "indexed",
    .summary = "latency of scattered pieces, beside contiguous",
    .default_sizes = "800000",
    .strided = true,
    .baseline = &smipc_test_latency,
    .open = open_indexed,
    .iterate = smipc_pair_ping_pong,
};

const struct smipc_test smipc_test_subarray = {
    SMIPC_PAIR_TEST,
    .name = "subarray",
    .summary = "latency of an array's face, beside contiguous",
    .default_sizes = "256K",
    .strided = true,
    .baseline = &smipc_test_latency,
    .open = open_subarray,
    .iterate = smipc_pair_ping_pong,
};

const struct smipc_test smipc_test_touched = {
    SMIPC_PAIR_TEST,
    .name = "touched",
    .summary = "latency when the data is used between messages",
    .default_sizes = "64,1M",
    .open = open_ping_pong,
    .iterate = touched_ping_pong,
};

const struct smipc_test smipc_test_ipc_copy = {
    SMIPC_PAIR_TEST,
    .name = "ipc-copy",
    .summary = "a bare CUDA IPC copy without MPI: the floor",
    .default_sizes = "8-16M",
    .only_memory = "device",
    .element_size = 1,
    .open = open_ipc_copy,
    .iterate = ipc_copy,
};

#define QUEUED_LATENCY_TEST                                                                        \
    SMIPC_PAIR_TEST, SMIPC_QUEUED_TEST, .default_sizes = "8-128Mx8", .element_size = 1,            \
                                        .open = open_queued_ping_pong

const struct smipc_test smipc_test_latency_enqueue = {
    QUEUED_LATENCY_TEST,
    .name = "latency-enqueue",
    .summary = "latency by enqueued calls",
    .order = SMIPC_ORDER_ENQUEUED,
};

const struct smipc_test smipc_test_latency_graph = {
    QUEUED_LATENCY_TEST,
    .name = "latency-graph",
    .summary = "the same in a graph",
    .order = SMIPC_ORDER_GRAPH,
};
