#include "config.h"

#include "soak/phase.h"

#include "transfer/batch.h"
#include "transfer/layouts.h"

#include <stdlib.h>

enum {
    MAX_MESSAGES = 64,
    MAX_REPEATS = 8,
    LARGEST_BUFFERED = 12 * KIB
};

typedef enum {
    STANDARD,
    SYNCHRONOUS,
    BUFFERED,
    PERSISTENT_SEND,
    SEND_STYLES
} send_style_t;

typedef enum {
    POSTED,
    WILDCARD,
    PROBED,
    PERSISTENT_RECEIVE,
    RECEIVE_STYLES
} receive_style_t;

/* Every rank sends this message, each to the rank a fixed distance on. */
typedef struct {
    int to;
    int from;
    layout_t sent;
    layout_t received;
    send_style_t send_style;
    receive_style_t receive_style;
} message_t;

typedef struct {
    MPI_Comm comm;
    int rank;
    int count;
    message_t messages[MAX_MESSAGES];
    slots_t out;
    slots_t in;
    MPI_Request sends[MAX_MESSAGES];
    MPI_Request receives[MAX_MESSAGES];
    int first_tag;
} phase_t;

static message_t random_message(test_random_t *random, int rank, int ranks)
{
    const int distance = (int)test_random_below(random, ranks);
    const uint64_t rarity = test_random_below(random, 512);
    const size_t bytes = rarity == 0   ? test_random_size(random, 8 * MIB)
                         : rarity < 48 ? test_random_below(random, 32 * KIB)
                                       : test_random_size(random, 8 * KIB);
    message_t message = {.to = (rank + distance) % ranks,
                         .from = (rank + ranks - distance) % ranks,
                         .sent = {MPI_BYTE, (int)bytes}};

    if (rarity != 0 && test_random_below(random, 12) == 0) {
        message.sent = layout_random(random, MPI_BYTE, bytes);
    }
    const size_t room = layout_size(message.sent) + test_random_below(random, 3);
    message.received = rarity != 0 && test_random_below(random, 12) == 0
                           ? layout_random(random, MPI_BYTE, room)
                           : (layout_t){MPI_BYTE, (int)room};
    message.send_style = (send_style_t)test_random_below(random, SEND_STYLES);
    message.receive_style = (receive_style_t)test_random_below(random, RECEIVE_STYLES);
    if (message.send_style == BUFFERED && room > LARGEST_BUFFERED) {
        message.send_style = STANDARD;
    }
    return message;
}

static void start_send(phase_t *phase, int i)
{
    static __typeof__(&MPI_Isend)
        const calls[SEND_STYLES] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Send_init};
    const message_t *message = &phase->messages[i];

    calls[message->send_style](phase->out.at[i] - layout_start(message->sent), message->sent.count,
                               message->sent.type, message->to, phase->first_tag + i, phase->comm,
                               &phase->sends[i]);
    if (message->send_style == PERSISTENT_SEND) {
        MPI_Start(&phase->sends[i]);
    }
}

static void start_receive(phase_t *phase, int i)
{
    const message_t *message = &phase->messages[i];
    const layout_t layout = message->received;
    const int source = message->receive_style == WILDCARD ? MPI_ANY_SOURCE : message->from;
    const int tag = phase->first_tag + i;
    void *data = phase->in.at[i] - layout_start(layout);
    MPI_Message probed = MPI_MESSAGE_NULL;
    MPI_Request *request = &phase->receives[i];

    if (message->receive_style == PROBED) {
        MPI_Mprobe(source, tag, phase->comm, &probed, MPI_STATUS_IGNORE);
        MPI_Imrecv(data, layout.count, layout.type, &probed, request);
    } else if (message->receive_style == PERSISTENT_RECEIVE) {
        MPI_Recv_init(data, layout.count, layout.type, source, tag, phase->comm, request);
        MPI_Start(request);
    } else {
        MPI_Irecv(data, layout.count, layout.type, source, tag, phase->comm, request);
    }
}

/* Each rank interleaves its sends and receives in its own way. Probes block, so they come last. */
static void start_all(phase_t *phase, test_random_t *own)
{
    for (int sent = 0, posted = 0; sent < phase->count || posted < phase->count;) {
        if (posted == phase->count || (sent < phase->count && test_random_below(own, 2))) {
            start_send(phase, sent++);
        } else if (phase->messages[posted++].receive_style != PROBED) {
            start_receive(phase, posted - 1);
        }
    }
    for (int i = phase->count - 1; i >= 0; i--) {
        if (phase->messages[i].receive_style == PROBED) {
            start_receive(phase, i);
        }
    }
}

static uint64_t seed_of(uint64_t repeat_seed, int sender)
{
    return repeat_seed + (uint64_t)sender * MAX_MESSAGES;
}

static void expect(phase_t *phase, int i, uint64_t seed)
{
    const message_t *message = &phase->messages[i];
    const int span = phase->out.size[i];

    if (message->sent.type == MPI_BYTE && message->received.type == MPI_BYTE) {
        slots_expect(&phase->in, i, seed, span);
        return;
    }
    void *source = test_calloc(span, 1);
    test_pattern_fill(source, span, seed, 0);
    layout_copy(message->received, slots_image(&phase->in, i), message->sent, source);
    free(source);
}

static void transfer(phase_t *phase, uint64_t seed)
{
    test_random_t own = {seed_of(seed, phase->rank)};

    slots_fill(&phase->out, own.state);
    start_all(phase, &own);
    for (int i = 0; i < phase->count; i++) {
        const message_t *message = &phase->messages[i];
        MPI_Status status;

        wait_and_free(&phase->receives[i], &status);
        check_status(&status, message->from, phase->first_tag + i, (int)layout_size(message->sent));
        expect(phase, i, seed_of(seed, message->from) + i);
    }
    slots_verify(&phase->in);
    for (int i = 0; i < phase->count; i++) {
        wait_and_free(&phase->sends[i], MPI_STATUS_IGNORE);
    }
    phase->first_tag += phase->count;
}

static void free_layout(layout_t *layout)
{
    if (layout->type != MPI_BYTE) {
        MPI_Type_free(&layout->type);
    }
}

unsigned phase_run(MPI_Comm comm, test_random_t *common, test_memory_t source_kind,
                   test_memory_t target_kind)
{
    phase_t phase = {.comm = comm, .count = 1 + (int)test_random_below(common, MAX_MESSAGES)};
    int source_spans[MAX_MESSAGES] = {0};
    int target_spans[MAX_MESSAGES] = {0};
    int ranks = 0;

    MPI_Comm_rank(comm, &phase.rank);
    MPI_Comm_size(comm, &ranks);
    for (int i = 0; i < phase.count; i++) {
        phase.messages[i] = random_message(common, phase.rank, ranks);
        source_spans[i] = (int)layout_span(phase.messages[i].sent);
        target_spans[i] = (int)layout_span(phase.messages[i].received);
    }
    phase.out = slots_create(source_kind, source_spans, phase.count, phase.count);
    phase.in = slots_create(target_kind, target_spans, phase.count, phase.count / 4);
    for (uint64_t n = 1 + test_random_below(common, MAX_REPEATS); n > 0; n--) {
        transfer(&phase, test_random_next(common));
    }
    slots_finish(&phase.in);
    slots_finish(&phase.out);
    for (int i = 0; i < phase.count; i++) {
        free_layout(&phase.messages[i].sent);
        free_layout(&phase.messages[i].received);
    }
    return (unsigned)phase.first_tag;
}
