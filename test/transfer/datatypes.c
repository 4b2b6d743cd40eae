/* Derived datatypes on both sides, checked against Open MPI's host engine. */
#include "config.h"

#include "transfer/batch.h"
#include "transfer/layouts.h"

#include <stdlib.h>

enum {
    MAX_MESSAGES = 2 * NAMED_LAYOUTS,
    SMALL = 96,
    MEDIUM = 6000,
    LARGE = 96000 /* ints */
};

typedef enum {
    PLAIN,
    UNEXPECTED,
    BOTTOM,     /* absolute addresses */
    PERSISTENT, /* started after its type is gone */
    BUFFERED,
    STYLES
} style_t;

typedef struct {
    int count;
    layout_t sent[MAX_MESSAGES];
    layout_t received[MAX_MESSAGES];
} messages_t;

static slots_t create_slots(test_memory_t kind, const layout_t *layouts, int count, int skew)
{
    int spans[MAX_MESSAGES] = {0};

    for (int i = 0; i < count; i++) {
        spans[i] = (int)layout_span(layouts[i]);
    }
    return slots_create(kind, spans, count, skew);
}

/* Frees the type as soon as MPI has it. */
static MPI_Request start(bool send, style_t style, layout_t layout, uint8_t *span, int tag)
{
    void *data = span - layout_start(layout);
    MPI_Request request = MPI_REQUEST_NULL;

    if (style == BOTTOM) {
        MPI_Datatype relative = layout.type;
        MPI_Aint address = 0;

        MPI_Get_address(data, &address);
        MPI_Type_create_struct(1, &layout.count, &address, &relative, &layout.type);
        MPI_Type_commit(&layout.type);
        MPI_Type_free(&relative);
        layout.count = 1;
        data = MPI_BOTTOM;
    }
    if (send) {
        CHECK_MPI((style == PERSISTENT ? MPI_Send_init
                   : style == BUFFERED ? MPI_Ibsend
                                       : MPI_Isend)(data, layout.count, layout.type, right, tag,
                                                    MPI_COMM_WORLD, &request));
    } else {
        CHECK_MPI((style == PERSISTENT ? MPI_Recv_init : MPI_Irecv)(
            data, layout.count, layout.type, left, tag, MPI_COMM_WORLD, &request));
    }
    MPI_Type_free(&layout.type);
    if (style == PERSISTENT) {
        CHECK_MPI(MPI_Start(&request));
    }
    return request;
}

/* Every rank has the same layouts and bytes, so its own sources say what it should receive. */
static void transfer(const messages_t *messages, style_t style)
{
    const int count = messages->count;
    slots_t out = create_slots(source_memory, messages->sent, count, 4);
    slots_t in = create_slots(target_memory, messages->received, count, style == PLAIN ? 0 : 7);
    MPI_Request sends[MAX_MESSAGES];
    MPI_Request receives[MAX_MESSAGES];
    int bytes[MAX_MESSAGES];
    int rooms[MAX_MESSAGES];

    slots_fill(&out, style);
    for (int i = 0; i < count; i++) {
        bytes[i] = (int)layout_size(messages->sent[i]);
        rooms[i] = (int)layout_size(messages->received[i]);
        layout_copy(messages->received[i], slots_image(&in, i), messages->sent[i],
                    slots_image(&out, i));
    }
    for (int step = 0; step < 2; step++, barrier()) {
        for (int i = 0; i < count; i++) {
            if ((step == 0) == (style == UNEXPECTED)) {
                sends[i] = start(true, style, messages->sent[i], out.at[i], i);
            } else {
                receives[i] = start(false, style, messages->received[i], in.at[i], i);
            }
        }
    }
    for (int i = 0; i < count; i++) {
        MPI_Status status;

        CHECK_MPI_ERROR(wait_and_free(&receives[i], &status),
                        bytes[i] > rooms[i] ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        if (bytes[i] <= rooms[i]) {
            check_status(&status, left, i, bytes[i]);
        }
        CHECK_MPI(wait_and_free(&sends[i], MPI_STATUS_IGNORE));
    }
    slots_finish(&in);
    slots_finish(&out);
}

static void add(messages_t *messages, layout_t sent, layout_t received)
{
    CHECK(messages->count < MAX_MESSAGES);
    messages->sent[messages->count] = sent;
    messages->received[messages->count++] = received;
}

/* Slot i of a failure is the receiver's layout i. */
static void test_every_pair(void)
{
    for (int from = 0; from < NAMED_LAYOUTS; from++) {
        messages_t messages = {0};

        test_describe("from %s", layout_name(from));
        for (int to = 0; to < 2 * NAMED_LAYOUTS; to++) {
            const int ints = to < NAMED_LAYOUTS ? SMALL : MEDIUM;

            add(&messages, layout_named(from, ints), layout_named(to % NAMED_LAYOUTS, ints));
        }
        transfer(&messages, from % 2 ? PLAIN : UNEXPECTED);
    }
}

/* Layout i goes to layout i + shift. */
static void transfer_named(int sent_ints, int received_ints, int shift, style_t style)
{
    messages_t messages = {0};

    test_describe("%d ints into %d, shift %d, style %d", sent_ints, received_ints, shift, style);
    for (int i = 0; i < NAMED_LAYOUTS; i++) {
        add(&messages, layout_named(i, sent_ints),
            layout_named((i + shift) % NAMED_LAYOUTS, received_ints));
    }
    transfer(&messages, style);
}

static void test_large(void)
{
    transfer_named(LARGE, LARGE, 0, PLAIN);
    transfer_named(LARGE, LARGE, 5, UNEXPECTED);
}

static void test_styles(void)
{
    for (style_t style = BOTTOM; style < STYLES; style++) {
        transfer_named(SMALL, SMALL, (int)style, style);
        transfer_named(MEDIUM, MEDIUM, (int)style, style);
    }
}

static void test_partial(void)
{
    transfer_named(SMALL, MEDIUM, 3, PLAIN);
    transfer_named(MEDIUM, 2 * MEDIUM + LAYOUT_UNIT, 7, UNEXPECTED);
}

static void test_truncated(void)
{
    transfer_named(SMALL, SMALL - LAYOUT_UNIT, 1, UNEXPECTED);
    transfer_named(MEDIUM, SMALL, 2, PLAIN);
    transfer_named(3 * MEDIUM, MEDIUM, 9, PLAIN);
}

static layout_t copy_of(MPI_Datatype type, int count)
{
    layout_t layout = {MPI_DATATYPE_NULL, count};

    MPI_Type_dup(type, &layout.type);
    MPI_Type_commit(&layout.type);
    return layout;
}

/* Fields of several sizes, predefined types with padding, and types with no data. */
static void test_mixed_fields(void)
{
    const MPI_Datatype fields[] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT};
    const int lengths[] = {3, 2, 1};
    MPI_Datatype padded = MPI_DATATYPE_NULL;
    MPI_Datatype reversed = MPI_DATATYPE_NULL;
    MPI_Datatype empty = MPI_DATATYPE_NULL;
    messages_t messages = {0};

    MPI_Type_create_struct(3, lengths, (MPI_Aint[]){0, 8, 24}, fields, &padded);
    MPI_Type_create_struct(3, lengths, (MPI_Aint[]){18, 2, 0}, fields, &reversed);
    MPI_Type_contiguous(0, MPI_INT, &empty);
    for (int count = 1; count <= 40000; count *= 200) {
        add(&messages, copy_of(padded, count), copy_of(reversed, count));
        add(&messages, copy_of(MPI_SHORT_INT, count), copy_of(MPI_SHORT_INT, count));
        add(&messages, copy_of(MPI_DOUBLE_INT, count), copy_of(MPI_DOUBLE_INT, count));
        add(&messages, copy_of(empty, count), copy_of(padded, count));
        add(&messages, copy_of(padded, 0), copy_of(empty, count));
    }
    transfer(&messages, PLAIN);
    MPI_Type_free(&empty);
    MPI_Type_free(&reversed);
    MPI_Type_free(&padded);
}

/* A send type may name the same bytes again. */
static void test_repeated_source(void)
{
    messages_t messages = {0};

    for (int ints = SMALL; ints <= MEDIUM; ints += MEDIUM - SMALL) {
        layout_t sent = {MPI_DATATYPE_NULL, 1};

        MPI_Type_vector(ints / 4, 4, ints == SMALL ? 0 : 1, MPI_INT, &sent.type);
        MPI_Type_commit(&sent.type);
        add(&messages, sent, layout_named(2, ints));
    }
    transfer(&messages, PLAIN);
}

/* With MPI_BOTTOM one message can gather from, and scatter to, several allocations. */
static void test_several_allocations(void)
{
    enum {
        PARTS = 3
    };

    for (int size = 100; size <= 3 * MIB; size *= 170) {
        test_buffer_t buffers[2][PARTS];
        MPI_Datatype types[2];

        test_describe("parts of %d bytes", size);
        for (int side = 0; side < 2; side++) {
            MPI_Aint addresses[PARTS];

            for (int i = 0; i < PARTS; i++) {
                buffers[side][i] = test_buffer_alloc(side ? target_memory : source_memory, size, i);
                test_buffer_fill(&buffers[side][i], i, side ? 0 : size);
                MPI_Get_address(buffers[side][i].data, &addresses[i]);
            }
            MPI_Type_create_hindexed_block(PARTS, size, addresses, MPI_BYTE, &types[side]);
            MPI_Type_commit(&types[side]);
        }
        CHECK_MPI(MPI_Sendrecv(MPI_BOTTOM, 1, types[0], right, 0, MPI_BOTTOM, 1, types[1], left, 0,
                               MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        for (int side = 0; side < 2; side++) {
            for (int i = 0; i < PARTS; i++) {
                test_buffer_expect(&buffers[side][i], i, size);
                test_buffer_free(&buffers[side][i]);
            }
            MPI_Type_free(&types[side]);
        }
    }
}

/* Types come and go, so their handles and addresses are used again for other layouts. */
static void test_random(void)
{
    const MPI_Datatype elements[] = {MPI_BYTE, MPI_SHORT, MPI_FLOAT, MPI_DOUBLE};
    const uint64_t first = test_number_option("seed", 1);

    for (uint64_t seed = first; seed < first + test_number_option("rounds", 25); seed++) {
        test_random_t random = {seed};
        messages_t messages = {0};

        test_describe("seed=%llu", (unsigned long long)seed);
        for (int i = 0; i < 12; i++) {
            MPI_Datatype element = elements[test_random_below(&random, TEST_COUNT(elements))];
            const size_t bytes = test_random_below(&random, i % 2 ? 2 * KIB : 60 * KIB);
            const layout_t sent = layout_random(&random, element, bytes);

            add(&messages, sent, layout_random(&random, element, layout_size(sent)));
        }
        transfer(&messages, (style_t)(seed % STYLES));
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"every_pair", test_every_pair},
        {"large", test_large},
        {"styles", test_styles},
        {"partial", test_partial},
        {"truncated", test_truncated},
        {"mixed_fields", test_mixed_fields},
        {"repeated_source", test_repeated_source},
        {"several_allocations", test_several_allocations},
        {"random", test_random},
    };
    int room = 16 * MIB;
    void *attached = test_calloc(room, 1);

    test_init(argc, argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Buffer_attach(attached, room);
    transfer_run(tests, TEST_COUNT(tests));
    MPI_Buffer_detach((void *)&attached, &room);
    free(attached);
    test_finalize();
    return EXIT_SUCCESS;
}
