/* Atomicity under contention, and every operator on every type. Options: those of rma/common.h. */
#include "config.h"

#include "rma/common.h"

#include <complex.h>
#include <pthread.h>
#include <smipc.h>
#include <stdlib.h>
#include <string.h>

enum {
    WINDOW_SIZE = 256 * 1024,
    OPERAND = 0, /* these three: offsets in an origin's buffer */
    RESULT = 8,
    COMPARAND = 16,
    THREADS = 3
};

static long rounds(void)
{
    return (long)test_number_option("rounds", 50);
}

static void expect_total(rma_window_t *window, size_t offset, long total)
{
    MPI_Barrier(MPI_COMM_WORLD);
    test_note_handover();
    if (test_rank == 0) {
        CHECK_EQ(rma_read_long(&window->memory, offset), total);
    }
    rma_window_free(window);
}

/* Returns the sum of the tickets. */
static long draw_tickets(const rma_window_t *window)
{
    test_buffer_t own = rma_origin(RESULT + sizeof(long));
    long last = -1;
    long sum = 0;

    rma_write_long(&own, OPERAND, 1);
    for (long i = 0; i < rounds(); i++) {
        MPI_Fetch_and_op(own.data + OPERAND, own.data + RESULT, MPI_LONG, 0, rma_at(window, 0, 0),
                         MPI_SUM, window->win);
        MPI_Win_flush(0, window->win);

        const long ticket = rma_read_long(&own, RESULT);

        CHECK(ticket > last);
        last = ticket;
        sum += ticket;
    }
    test_buffer_free(&own);
    return sum;
}

static void expect_each_ticket_once(rma_window_t *window, long sum, long tickets)
{
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, tickets * (tickets - 1) / 2);
    expect_total(window, 0, tickets);
}

static void tickets(void)
{
    rma_window_t window = rma_window_of_zeros(WINDOW_SIZE);

    MPI_Win_lock_all(0, window.win);

    const long sum = draw_tickets(&window);

    MPI_Win_unlock_all(window.win);
    expect_each_ticket_once(&window, sum, test_ranks * rounds());
}

static void *draw_in_thread(void *window)
{
    return (void *)draw_tickets(window);
}

static void tickets_in_threads(void)
{
    int level = 0;

    MPI_Query_thread(&level);
    if (level != MPI_THREAD_MULTIPLE) {
        return tickets();
    }

    rma_window_t window = rma_window_of_zeros(WINDOW_SIZE);
    pthread_t threads[THREADS];
    long sum = 0;

    MPI_Win_lock_all(0, window.win);
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, draw_in_thread, &window), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        void *part = NULL;

        CHECK_EQ(pthread_join(threads[i], &part), 0);
        sum += (long)part;
    }
    MPI_Win_unlock_all(window.win);
    expect_each_ticket_once(&window, sum, THREADS * (test_ranks * rounds()));
}

/* Not atomic: it needs a lock around it. */
static void increment(const rma_window_t *window, const test_buffer_t *own, size_t offset)
{
    const MPI_Aint at = rma_at(window, 0, offset);

    MPI_Get(own->data + RESULT, 1, MPI_LONG, 0, at, 1, MPI_LONG, window->win);
    MPI_Win_flush(0, window->win);
    rma_write_long(own, RESULT, rma_read_long(own, RESULT) + 1);
    MPI_Put(own->data + RESULT, 1, MPI_LONG, 0, at, 1, MPI_LONG, window->win);
    MPI_Win_flush(0, window->win);
}

static void exclusive_lock(void)
{
    rma_window_t window = rma_window_of_zeros(WINDOW_SIZE);
    test_buffer_t own = rma_origin(RESULT + sizeof(long));

    for (long i = 0; i < rounds(); i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        increment(&window, &own, 0);
        MPI_Win_unlock(0, window.win);
    }
    test_buffer_free(&own);
    expect_total(&window, 0, test_ranks * rounds());
}

static bool swap(const rma_window_t *window, const test_buffer_t *own, long from, long to)
{
    rma_write_long(own, OPERAND, to);
    rma_write_long(own, COMPARAND, from);
    MPI_Compare_and_swap(own->data + OPERAND, own->data + COMPARAND, own->data + RESULT, MPI_LONG,
                         0, rma_at(window, 0, 0), window->win);
    MPI_Win_flush(0, window->win);
    return rma_read_long(own, RESULT) == from;
}

static void mutex_of_swaps(void)
{
    rma_window_t window = rma_window_of_zeros(WINDOW_SIZE);
    test_buffer_t own = rma_origin(COMPARAND + sizeof(long));
    const long turns = rounds() / 5;

    MPI_Win_lock_all(0, window.win);
    for (long i = 0; i < turns; i++) {
        while (!swap(&window, &own, 0, test_rank + 1)) {
        }
        increment(&window, &own, sizeof(long));
        CHECK(swap(&window, &own, test_rank + 1, 0));
    }
    MPI_Win_unlock_all(window.win);
    test_buffer_free(&own);
    expect_total(&window, sizeof(long), test_ranks * turns);
}

/* More operations than are ever under way at once, on a few words and on many at a time. */
static void many_sums(void)
{
    enum {
        WORDS = 2048,
        SMALL_SUMS = 1000
    };
    rma_window_t window = rma_window_of_zeros(WINDOW_SIZE);
    test_buffer_t ones = rma_origin(WORDS * sizeof(long));
    long *words = test_calloc(WORDS, sizeof(long));

    for (int i = 0; i < WORDS; i++) {
        words[i] = 1;
    }
    test_buffer_write(&ones, 0, words, ones.size);
    MPI_Win_fence(0, window.win);
    for (size_t i = 0; i < SMALL_SUMS; i++) {
        const int count = i % 100 == 0 ? WORDS : 1;

        MPI_Accumulate(ones.data, count, MPI_LONG, 0, rma_at(&window, 0, i % 100 * sizeof(long)),
                       count, MPI_LONG, MPI_SUM, window.win);
    }
    MPI_Win_fence(0, window.win);
    test_buffer_read(&window.memory, 0, words, ones.size);
    for (int i = 0; i < WORDS && test_rank == 0; i++) {
        CHECK_EQ(words[i], test_ranks * (SMALL_SUMS / 100) * (i == 0 || i >= 100 ? 1 : 2));
    }
    free(words);
    test_buffer_free(&ones);
    rma_window_free(&window);
}

typedef enum {
    INTEGER,
    REAL,
    COMPLEX,
    LOGICAL,
    PAIR
} family_t;

/* X(the datatype, its family, the C type of its value) */
#define NUMBERS(X)                                                                                 \
    X(SIGNED_CHAR, INTEGER, signed char)                                                           \
    X(UNSIGNED_SHORT, INTEGER, unsigned short)                                                     \
    X(INT, INTEGER, int)                                                                           \
    X(UNSIGNED_LONG, INTEGER, unsigned long)                                                       \
    X(FLOAT, REAL, float)                                                                          \
    X(DOUBLE, REAL, double)                                                                        \
    X(LONG_DOUBLE, REAL, long double)                                                              \
    X(C_FLOAT_COMPLEX, COMPLEX, float complex)                                                     \
    X(C_DOUBLE_COMPLEX, COMPLEX, double complex)                                                   \
    X(C_LONG_DOUBLE_COMPLEX, COMPLEX, long double complex)                                         \
    X(C_BOOL, LOGICAL, bool)                                                                       \
    X(SHORT_INT, PAIR, short)                                                                      \
    X(2INT, PAIR, int)                                                                             \
    X(DOUBLE_INT, PAIR, double)                                                                    \
    X(LONG_DOUBLE_INT, PAIR, long double)

/* Values are compared, not bytes, since a long double has padding. */
#define DEFINE_ACCESS(NAME, family, Value)                                                         \
    static void set_##NAME(void *element, double complex number)                                   \
    {                                                                                              \
        *(Value *)element = (Value)number;                                                         \
    }                                                                                              \
    static long double complex get_##NAME(const void *element)                                     \
    {                                                                                              \
        return *(const Value *)element;                                                            \
    }
NUMBERS(DEFINE_ACCESS)

typedef struct {
    const char *name;
    MPI_Datatype type;
    family_t family;
    size_t value_size;
    void (*set)(void *element, double complex number);
    long double complex (*get)(const void *element);
} number_t;

static size_t extent_of(const number_t *number)
{
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;

    MPI_Type_get_extent(number->type, &lower, &extent);
    return (size_t)extent;
}

static size_t index_offset(const number_t *number)
{
    return number->value_size < sizeof(int) ? sizeof(int) : number->value_size;
}

static char *draw(const number_t *number, int count, uint64_t seed)
{
    const size_t extent = extent_of(number);
    char *elements = test_calloc((size_t)count, extent);
    test_random_t random = {seed};

    for (char *each = elements; each < elements + (size_t)count * extent; each += extent) {
        const double real = (double)test_random_below(&random, 5);
        const int other = (int)test_random_below(&random, 5);

        number->set(each, number->family == COMPLEX ? real + other * I : real);
        if (number->family == PAIR) {
            memcpy(each + index_offset(number), &other, sizeof(other));
        }
    }
    return elements;
}

static void expect_numbers(const number_t *number, int count, const test_buffer_t *buffer,
                           const char *expected)
{
    const size_t extent = extent_of(number);
    const size_t index = index_offset(number);
    char *actual = (char *)test_buffer_snapshot(buffer);

    for (size_t at = 0; at < (size_t)count * extent; at += extent) {
        CHECK_MSG(number->get(actual + at) == number->get(expected + at) &&
                      (number->family != PAIR ||
                       memcmp(actual + at + index, expected + at + index, sizeof(int)) == 0),
                  "element %zu is wrong", at / extent);
    }
    free(actual);
}

static void check_operator(const rma_window_t *window, const test_buffer_t *own,
                           const number_t *number, MPI_Op op, int count)
{
    const size_t size = (size_t)count * extent_of(number);
    char *old = draw(number, count, 1);
    char *operand = draw(number, count, 2);

    test_buffer_write(&window->memory, 0, old, size);
    test_buffer_write(&own[0], 0, operand, size);
    MPI_Win_fence(0, window->win);
    MPI_Get_accumulate(own[0].data, count, number->type, own[1].data, count, number->type,
                       rma_next(), rma_at(window, rma_next(), 0), count, number->type, op,
                       window->win);
    MPI_Win_fence(0, window->win);
    expect_numbers(number, count, &own[1], old);
    MPI_Reduce_local(operand, old, count, number->type, op);
    expect_numbers(number, count, &window->memory, old);
    free(old);
    free(operand);
}

/* Against Open MPI's own arithmetic, with few elements and with enough for the kernel. */
static void operators(void)
{
#define ROW(NAME, family, Value) {#NAME, MPI_##NAME, family, sizeof(Value), set_##NAME, get_##NAME},
    const number_t numbers[] = {NUMBERS(ROW)};
    const struct {
        MPI_Op op;
        unsigned families;
    } ops[] = {
        {MPI_SUM, 1 << INTEGER | 1 << REAL | 1 << COMPLEX},
        {MPI_PROD, 1 << INTEGER | 1 << REAL | 1 << COMPLEX},
        {MPI_MAX, 1 << INTEGER | 1 << REAL},
        {MPI_MIN, 1 << INTEGER | 1 << REAL},
        {MPI_LAND, 1 << INTEGER | 1 << LOGICAL},
        {MPI_LOR, 1 << INTEGER | 1 << LOGICAL},
        {MPI_LXOR, 1 << INTEGER | 1 << LOGICAL},
        {MPI_BAND, 1 << INTEGER},
        {MPI_BOR, 1 << INTEGER},
        {MPI_BXOR, 1 << INTEGER},
        {MPI_MAXLOC, 1 << PAIR},
        {MPI_MINLOC, 1 << PAIR},
    };
    rma_window_t window = rma_window_of_zeros(WINDOW_SIZE);
    test_buffer_t own[] = {rma_origin(WINDOW_SIZE / 2), rma_origin(WINDOW_SIZE / 2)};

    for (size_t n = 0; n < TEST_COUNT(numbers); n++) {
        for (size_t o = 0; o < TEST_COUNT(ops); o++) {
            if ((ops[o].families >> numbers[n].family & 1) != 0) {
                test_describe("MPI_%s, operator %zu", numbers[n].name, o);
                check_operator(&window, own, &numbers[n], ops[o].op, 3);
                check_operator(&window, own, &numbers[n], ops[o].op,
                               (int)(own[0].size / extent_of(&numbers[n]) / 4 - 1));
            }
        }
    }
    test_buffer_free(&own[0]);
    test_buffer_free(&own[1]);
    rma_window_free(&window);
}

/* 1 + 2 = 3, with few elements and with enough for the kernel. */
static void half_precision(void)
{
    enum {
        MOST = 5000
    };
    const MPI_Datatype types[] = {MPIX_C_FLOAT16, MPIX_BFLOAT16};
    static const uint16_t bits[][3] = {{0x3c00, 0x4000, 0x4200}, {0x3f80, 0x4000, 0x4040}};
    static uint16_t numbers[3][MOST];
    rma_window_t window = rma_window_of_zeros(WINDOW_SIZE);
    test_buffer_t own[] = {rma_origin(sizeof(numbers[0])), rma_origin(sizeof(numbers[0]))};

    for (size_t trial = 0; trial < 2 * TEST_COUNT(types); trial++) {
        MPI_Datatype type = types[trial / 2];
        const int count = trial % 2 == 0 ? 7 : MOST;
        const size_t size = (size_t)count * sizeof(uint16_t);

        for (size_t i = 0; i < TEST_COUNT(numbers) * MOST; i++) {
            numbers[i / MOST][i % MOST] = bits[trial / 2][i / MOST];
        }
        test_buffer_write(&window.memory, 0, numbers[0], size);
        test_buffer_write(&own[0], 0, numbers[1], size);
        MPI_Win_fence(0, window.win);
        MPI_Get_accumulate(own[0].data, count, type, own[1].data, count, type, rma_next(),
                           rma_at(&window, rma_next(), 0), count, type, MPI_SUM, window.win);
        MPI_Win_fence(0, window.win);
        test_buffer_read(&own[1], 0, numbers[1], size);
        test_bytes_expect(numbers[1], numbers[0], size);
        test_buffer_read(&window.memory, 0, numbers[1], size);
        test_bytes_expect(numbers[1], numbers[2], size);
    }
    test_buffer_free(&own[0]);
    test_buffer_free(&own[1]);
    rma_window_free(&window);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(tickets),   TEST(tickets_in_threads), TEST(exclusive_lock), TEST(mutex_of_swaps),
        TEST(many_sums), TEST(operators),          TEST(half_precision)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
