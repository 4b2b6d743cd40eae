/* Reductions of 16-bit floating-point numbers, against float with one rounding. The option
 * memory=A,B,... gives each rank's kind in turn; A:B is one for sending and one for receiving. */
#include "config.h"

#include "api/formats.h"
#include "coll/trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPERATORS = 4,
    UNTOUCHED = TEST_BLANK * 0x101
};

typedef struct job job_t;
typedef uint16_t operand_fn(const job_t *job, int rank, size_t index);

struct job {
    format_t format;
    collective_t collective;
    form_t form;
    MPI_Op op;
    bool in_place;
    int count;
    size_t offset; /* bytes past an aligned address */
    operand_fn *operand;
    uint64_t seed;
};

static test_memory_t memory_for(bool receives)
{
    char list[128];
    char *kinds[MAX_PEERS];
    int count = 0;

    snprintf(list, sizeof(list), "%s", test_option("memory", "host"));
    for (char *rest = list; rest != NULL && count < MAX_PEERS;) {
        kinds[count++] = strsep(&rest, ",");
    }

    char *second = kinds[test_rank % count];
    const char *first = strsep(&second, ":");

    return test_memory_from_name(receives && second != NULL ? second : first);
}

static MPI_Op operator_at(int index)
{
    return (MPI_Op[OPERATORS]){MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX}[index];
}

static float apply(MPI_Op op, float a, float b)
{
    return op == MPI_SUM    ? a + b
           : op == MPI_PROD ? a * b
           : op == MPI_MIN  ? fminf(a, b)
                            : fmaxf(a, b);
}

/* Up to four ranks' sums and products are exact in float, in any order, but not in 16 bits. No
 * operand is zero, since the sign of a least or greatest zero depends on the order. */
static uint16_t ordinary_operand(const job_t *job, int rank, size_t index)
{
    test_random_t random = {job->seed + index * MAX_PEERS + (size_t)rank};
    const int digits = job->op == MPI_PROD ? 6 : job->format.fraction_bits + 1;
    const float value = ldexpf((float)(1 + test_random_below(&random, (1U << digits) - 1)),
                               (int)test_random_below(&random, 4) - 6);

    return format_bits(&job->format, test_random_below(&random, 2) != 0 ? value : -value);
}

/* Of ranks `first` to `end` - 1. */
static float reference(const job_t *job, int first, int end, size_t index)
{
    float result = format_value(&job->format, job->operand(job, first, index));

    for (int rank = first + 1; rank < end; rank++) {
        result = apply(job->op, result, format_value(&job->format, job->operand(job, rank, index)));
    }
    return result;
}

static void fill(const job_t *job, const test_buffer_t *buffer, int rank, size_t count)
{
    uint16_t *bits = test_calloc(count, sizeof(*bits));

    for (size_t i = 0; i < count; i++) {
        bits[i] = job->operand(job, rank, i);
    }
    test_buffer_write(buffer, 0, bits, count * sizeof(*bits));
    free(bits);
}

/* What a call leaves in this rank's receive buffer. */
typedef struct {
    size_t inputs;
    size_t position; /* of the first result among the inputs */
    size_t results;
    int first_rank;
    int end_rank;
} outcome_t;

static void expect(const job_t *job, const test_buffer_t *buffer, const outcome_t *outcome)
{
    uint16_t *bits = (uint16_t *)test_buffer_snapshot(buffer);

    for (size_t i = 0; i < outcome->results; i++) {
        format_expect(&job->format, bits[i],
                      reference(job, outcome->first_rank, outcome->end_rank, outcome->position + i),
                      i);
    }
    for (size_t i = outcome->results; !job->in_place && i < outcome->inputs; i++) {
        CHECK_EQ(bits[i], UNTOUCHED);
    }
    free(bits);
}

static void expect_unchanged(const job_t *job, const test_buffer_t *buffer, size_t count)
{
    uint16_t *bits = (uint16_t *)test_buffer_snapshot(buffer);

    for (size_t i = 0; i < count; i++) {
        CHECK_EQ(bits[i], job->operand(job, test_rank, i));
    }
    free(bits);
}

/* Also sets the call's counts. */
static outcome_t plan(const job_t *job, call_t *call)
{
    const bool is_uneven = job->collective == REDUCE_SCATTER;
    const bool scatters = is_uneven || job->collective == REDUCE_SCATTER_BLOCK;
    outcome_t outcome = {.inputs = scatters ? 0 : (size_t)job->count, .end_rank = test_ranks};

    for (int rank = 0; rank < test_ranks; rank++) {
        const int count = is_uneven ? job->count * ((rank + 2) % 3) / 2 : job->count;

        call->send.counts[rank] = call->receive.counts[rank] = count;
        call->send.types[rank] = call->receive.types[rank] = job->format.type;
        outcome.inputs += scatters ? (size_t)count : 0;
        outcome.position += scatters && rank < test_rank ? (size_t)count : 0;
    }
    if (job->collective == SCAN || job->collective == EXSCAN) {
        outcome.end_rank = test_rank + (job->collective == SCAN);
    }
    if (outcome.end_rank != 0 && (job->collective != REDUCE || test_rank == call->root)) {
        outcome.results = (size_t)call->receive.counts[test_rank];
    }
    return outcome;
}

static void run(job_t job)
{
    call_t call = {job.collective, job.form, MPI_COMM_WORLD, test_ranks - 1, job.op, {0}, {0}};
    const outcome_t outcome = plan(&job, &call);
    test_buffer_t send = test_buffer_alloc(memory_for(false), 2 * outcome.inputs, job.offset);
    test_buffer_t receive = test_buffer_alloc(memory_for(true), 2 * outcome.inputs, job.offset);
    MPI_Request request = MPI_REQUEST_NULL;

    job.in_place = job.in_place && (job.collective != REDUCE || test_rank == call.root);
    call.send.address = job.in_place ? MPI_IN_PLACE : send.data;
    call.receive.address = receive.data;
    test_describe("%s of %d %s, form %d, operator %d, in place %d", collective_name(job.collective),
                  job.count, job.format.name, job.form, MPI_Op_c2f(job.op), job.in_place);
    if (job.form == PERSISTENT) {
        request = call_make(&call);
    }
    for (int round = 0; round <= (job.form == PERSISTENT); round++, job.seed += 1000003) {
        fill(&job, job.in_place ? &receive : &send, test_rank, outcome.inputs);
        if (job.form == PERSISTENT) {
            MPI_Start(&request);
        } else {
            request = call_make(&call);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect(&job, &receive, &outcome);
        expect_unchanged(&job, &send, job.in_place ? 0 : outcome.inputs);
    }
    if (job.form == PERSISTENT) {
        MPI_Request_free(&request);
    }
    test_buffer_free(&send);
    test_buffer_free(&receive);
}

/* Every call, form and format; the operators take turns. */
static void run_each_call(int count, size_t offset)
{
    int turn = 0;

    CHECK(test_ranks <= 4);
    for (collective_t collective = FIRST_REDUCTION; collective < COLLECTIVES; collective++) {
        for (form_t form = BLOCKING; form < FORMS; form++, turn++) {
            for (int i = 0; i < 2 * FORMATS; i++) {
                run((job_t){format_at(i / 2), collective, form, operator_at((turn + i) % OPERATORS),
                            i % 2 != 0, count, offset, ordinary_operand, (uint64_t)turn << 32});
            }
        }
    }
}

static void every_call(void)
{
    run_each_call(301, 0);
    run_each_call(1, 2);
}

static void no_elements(void)
{
    run_each_call(0, 0);
}

static void odd_addresses(void)
{
    run_each_call(37, 1);
}

static void large(void)
{
    for (form_t form = BLOCKING; form < FORMS; form++) {
        run((job_t){format_at((int)form % FORMATS), ALLREDUCE, form, MPI_SUM, form == NONBLOCKING,
                    150001, 6, ordinary_operand, 1});
    }
}

/* Each rank in turn has a number to which 1 adds nothing in 16 bits; the others have 1. */
static uint16_t absorbing_operand(const job_t *job, int rank, size_t index)
{
    const bool is_large = index % (size_t)test_ranks == (size_t)rank;

    return format_bits(&job->format, is_large ? ldexpf(2, job->format.fraction_bits) : 1);
}

/* The first two ranks' operands overflow float16 together, and the third's brings that back. */
static uint16_t overflowing_operand(const job_t *job, int rank, size_t index)
{
    const float undoing = job->op == MPI_SUM ? -0x1p15F : 0x1p-20F;
    const int place = (int)((index + (size_t)rank) % (size_t)test_ranks);

    return format_bits(&job->format, place < 2 ? 0x1p15F : place == 2 ? undoing : 1);
}

static void rounds_once(void)
{
    CHECK(test_ranks >= 3);
    for (collective_t collective = FIRST_REDUCTION; collective < COLLECTIVES; collective++) {
        for (int i = 0; i < FORMATS * FORMS; i++) {
            job_t job = {format_at(i / FORMS), collective, i % FORMS, MPI_SUM, .count = 24};

            job.operand = absorbing_operand;
            run(job);
            job.operand = overflowing_operand;
            job.op = operator_at(i % 2);
            run(job);
        }
    }
}

/* All pairs of zeros, subnormals, extremes, infinities and NaNs on the first two ranks, and every
 * pattern of bits beside another. The other ranks have the operator's identity. */
static uint16_t special_operand(const job_t *job, int rank, size_t index)
{
    const uint16_t infinity = format_bits(&job->format, INFINITY);
    const uint16_t normal = (uint16_t)(1U << job->format.fraction_bits);
    const uint16_t magnitudes[] = {0,        1,           normal - 1, normal, 0x3c01, infinity - 1,
                                   infinity, infinity + 1};
    const size_t kinds = 2 * TEST_COUNT(magnitudes);
    const size_t kind = rank == 0 ? index % kinds : index / kinds % kinds;
    const bool compares = job->op == MPI_MIN || job->op == MPI_MAX;
    uint16_t bits = (uint16_t)(magnitudes[kind / 2] | kind % 2 << 15);

    if (rank > 1) {
        const float extreme = job->op == MPI_MIN ? INFINITY : -INFINITY;

        return format_bits(&job->format, compares ? extreme : job->op == MPI_SUM ? -0.0F : 1);
    }
    if (index >= kinds * kinds) {
        bits = (uint16_t)(index * (rank == 0 ? 1 : 40503));
    }
    /* MPI leaves open which of two zeros is the lesser, and how a NaN compares. */
    return compares && (bits == 0x8000 || (bits & 0x7fff) > infinity) ? 0 : bits;
}

static void specials(void)
{
    for (int i = 0; i < FORMATS * OPERATORS; i++) {
        run((job_t){format_at(i / OPERATORS), ALLREDUCE, BLOCKING, operator_at(i % OPERATORS),
                    .count = 256 + 65536, .operand = special_operand});
    }
}

static void reduce_local(void)
{
    const outcome_t outcome = {.inputs = 1001, .results = 1001, .end_rank = 2};

    for (int i = 0; i < 2 * FORMATS * OPERATORS; i++) {
        const job_t job = {format_at(i / OPERATORS % FORMATS), .op = operator_at(i % OPERATORS),
                           .operand = i < FORMATS * OPERATORS ? ordinary_operand : special_operand};
        test_buffer_t in = test_buffer_alloc(memory_for(false), 2 * outcome.inputs, 2);
        test_buffer_t inout = test_buffer_alloc(memory_for(true), 2 * outcome.inputs, 0);

        fill(&job, &in, 0, outcome.inputs);
        fill(&job, &inout, 1, outcome.inputs);
        MPI_Reduce_local(in.data, inout.data, (int)outcome.inputs, job.format.type, job.op);
        expect(&job, &inout, &outcome);
        test_buffer_free(&in);
        test_buffer_free(&inout);
    }
}

/* Rank 0 is one group, and the root. */
static void intercommunicator(void)
{
    const bool is_alone = test_rank == 0;
    const size_t count = 99;
    MPI_Comm group = MPI_COMM_NULL;
    call_t call = {.root = is_alone ? MPI_ROOT : 0, .op = MPI_SUM};

    MPI_Comm_split(MPI_COMM_WORLD, is_alone, 0, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, is_alone, 0, &call.comm);
    for (int i = 0; i < 4 * FORMATS; i++) {
        const job_t job = {format_at(i / 4), .op = MPI_SUM, .operand = ordinary_operand};
        const outcome_t outcome = {count, 0, is_alone || i % 2 != 0 ? count : 0, is_alone,
                                   is_alone ? test_ranks : 1};
        test_buffer_t send = test_buffer_alloc(memory_for(false), 2 * count, 0);
        test_buffer_t receive = test_buffer_alloc(memory_for(true), 2 * count, 0);

        call.collective = i % 2 != 0 ? ALLREDUCE : REDUCE;
        call.form = i / 2 % 2 != 0 ? NONBLOCKING : BLOCKING;
        call.send = (side_t){send.data, {(int)count}, {0}, {job.format.type}};
        call.receive = (side_t){receive.data, {(int)count}, {0}, {job.format.type}};
        fill(&job, &send, test_rank, count);

        MPI_Request request = call_make(&call);

        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect(&job, &receive, &outcome);
        test_buffer_free(&send);
        test_buffer_free(&receive);
    }
    MPI_Comm_free(&call.comm);
    MPI_Comm_free(&group);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"every_call", every_call},       {"no_elements", no_elements},
        {"odd_addresses", odd_addresses}, {"large", large},
        {"rounds_once", rounds_once},     {"specials", specials},
        {"reduce_local", reduce_local},   {"intercommunicator", intercommunicator},
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
