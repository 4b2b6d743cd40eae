/* A ring against a count of the records written and read. */
#include "config.h"

#include "shm/ring.h"
#include "unit/unit.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_CAPACITY = 4096,
    STEPS = 20000,
    THREADED_RECORDS = 30000
};

/* Both ends draw the same sizes, from generators of their own. */
typedef struct {
    smipc_ring_end_t end;
    test_random_t sizes;
    uint32_t size; /* of the next record */
    size_t records;
} side_t;

static side_t writer;
static side_t reader;

/* Whole laps of records that fit one line alternate with records of any size. */
static void advance(side_t *side)
{
    const bool is_small = side->records % 250 < 100;

    side->size = (uint32_t)test_random_size(&side->sizes, is_small ? sizeof(smipc_ring_head_t)
                                                                   : side->end.capacity / 2);
    side->records++;
}

static void open_ring(size_t capacity, uint64_t position)
{
    smipc_ring_t *ring = aligned_alloc(_Alignof(smipc_ring_t), sizeof(*ring) + capacity);

    CHECK(ring != NULL);
    memset(ring->data, 0, capacity);
    atomic_init(&ring->consumed, position);
    writer = (side_t){
        .end = {.ring = ring, .capacity = capacity, .position = position, .consumed = position},
        .sizes = unit_random()};
    reader = writer;
}

/* Every word that could start a record on the next lap looks just like one. */
static void compose(const side_t *side, const void *record, char payload[LARGEST_CAPACITY])
{
    const uint64_t start = side->end.position + sizeof(uint64_t);

    CHECK(record == side->end.ring->data + start % side->end.capacity);
    test_pattern_fill(payload, side->size, side->records, 0);
    for (size_t at = sizeof(smipc_ring_head_t); at < side->size; at += SMIPC_CACHE_LINE) {
        const uint64_t forgery = smipc_ring_stamp(start + at + side->end.capacity);

        memcpy(payload + at, &forgery, sizeof(forgery));
    }
}

static bool try_write(void)
{
    char payload[LARGEST_CAPACITY];
    char *record = smipc_ring_reserve(&writer.end, writer.size);
    smipc_ring_head_t head = {0};
    const size_t early = smipc_min(writer.size, sizeof(head));

    if (record == NULL) {
        return false;
    }
    CHECK(record + writer.size <= writer.end.ring->data + writer.end.capacity);
    compose(&writer, record, payload);
    memcpy(&head, payload, early);
    memcpy(record + early, payload + early, writer.size - early);
    smipc_ring_commit(&writer.end, writer.size, &head);
    advance(&writer);
    return true;
}

static bool try_read(void)
{
    char payload[LARGEST_CAPACITY];
    uint32_t size = 0;
    const void *record = smipc_ring_peek(&reader.end, &size);

    if (record == NULL) {
        return false;
    }
    CHECK_EQ(size, reader.size);
    CHECK(smipc_ring_peek(&reader.end, &size) == record);
    compose(&reader, record, payload);
    test_bytes_expect(record, payload, size);
    smipc_ring_consume(&reader.end, size);
    advance(&reader);
    return true;
}

static void random_traffic(size_t capacity, uint64_t position)
{
    test_random_t random = unit_random();
    size_t refusals = 0;

    test_describe("capacity %zu, from position %#llx", capacity, (unsigned long long)position);
    open_ring(capacity, position);
    for (size_t step = 0; step < STEPS; step++) {
        const bool is_empty = writer.records == reader.records;
        const uint64_t write_percent = step / 200 % 2 == 0 ? 80 : 20;

        if (test_random_below(&random, 100) >= write_percent) {
            CHECK_EQ(try_read(), !is_empty);
        } else if (!try_write()) {
            refusals++;
            /* An empty ring may still hold a filler, which one look by the reader skips. */
            CHECK(!is_empty || (!try_read() && try_write()));
        }
    }
    CHECK(refusals > 0 && reader.end.position - position > 20 * capacity);
    free(writer.end.ring);
}

static void all_lines_but_one_are_used(void)
{
    const smipc_ring_head_t head = {0};
    uint32_t size = 0;
    size_t records = 0;

    open_ring(LARGEST_CAPACITY, 0);
    for (; smipc_ring_reserve(&writer.end, sizeof(head)) != NULL; records++) {
        smipc_ring_commit(&writer.end, sizeof(head), &head);
    }
    CHECK_EQ(records, LARGEST_CAPACITY / SMIPC_CACHE_LINE - 1);
    CHECK(smipc_ring_peek(&reader.end, &size) != NULL);
    CHECK(smipc_ring_reserve(&writer.end, 0) == NULL);
    smipc_ring_consume(&reader.end, size);
    CHECK(smipc_ring_reserve(&writer.end, sizeof(head) + 1) == NULL);
    free(writer.end.ring);
}

static void pass_unwritten(uint32_t size)
{
    CHECK(smipc_ring_reserve(&writer.end, size) != NULL);
    smipc_ring_commit(&writer.end, size, &(smipc_ring_head_t){0});
    CHECK(smipc_ring_peek(&reader.end, &size) != NULL);
    smipc_ring_consume(&reader.end, size);
    CHECK(smipc_ring_peek(&reader.end, &size) == NULL);
}

/* A line that nothing has overwritten for 4 GiB holds the very stamp that is due there again. */
static void ancient_records_stay_dead(void)
{
    const uint64_t period = (uint64_t)1 << 32;

    test_describe("stamps that come round again");
    open_ring(LARGEST_CAPACITY, 0);
    while (writer.end.position < period + LARGEST_CAPACITY) {
        const bool is_first_lap = writer.end.position % period < LARGEST_CAPACITY;

        pass_unwritten(is_first_lap ? 0 : LARGEST_CAPACITY / 2 - sizeof(uint64_t));
    }
    free(writer.end.ring);
}

void test_ring(void)
{
    for (size_t capacity = 512; capacity <= LARGEST_CAPACITY; capacity *= 2) {
        random_traffic(capacity, 0);
        random_traffic(capacity, ((uint64_t)1 << 32) - 10 * capacity);
    }
    all_lines_but_one_are_used();
    ancient_records_stay_dead();
}

static void write_or_read(size_t thread)
{
    const side_t *side = thread == 0 ? &writer : &reader;

    while (side->records < THREADED_RECORDS) {
        if (!(thread == 0 ? try_write() : try_read())) {
            sched_yield();
        }
    }
}

void test_ring_threads(void)
{
    open_ring(LARGEST_CAPACITY, ((uint64_t)1 << 32) - 100 * LARGEST_CAPACITY);
    unit_run_threads(2, write_or_read);
    CHECK(!try_read());
    free(writer.end.ring);
}
