/* The time that halos and collectives would take on the fake driver's links, against the least
 * that the links allow. Each rank has a GPU, and FAKECUDA_LINKS says what joins them.
 *
 * The driver holds all work back. Once no rank has any more to give it, that work is run and its
 * time is modelled, and so on to the end. So the result hardly depends on the CPUs' timing. */
#include "config.h"

#include "gpu/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RANKS = FAKECUDA_HOST,
    MOST_TRANSFERS = 64, /* of a rank at a time */
    QUIET_SWEEPS = 4,    /* the ranks hear from each other at most twice between two launches */
    TESTS_IN_SWEEP = 4,
    /* On a loaded machine, work can be held for so long that smipc takes a way through the host. */
    ATTEMPTS = 3,
    BLOCK = 42 * 768 /* cuts evenly into shares for any number of GPUs, or nearly */
};

typedef enum {
    HALO,
    ALLTOALL,
    ALLGATHER,
    GATHER,
    SCATTER,
    BCAST,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    CALLS
} call_t;

static const char *const names[CALLS] = {"halo",   "alltoall",  "allgather",
                                         "gather", "scatter",   "bcast",
                                         "reduce", "allreduce", "reduce_scatter"};

static test_buffer_t input;
static test_buffer_t output;
static MPI_Request requests[2 * MOST_RANKS];
static int request_count;

static size_t whole(void)
{
    return (size_t)BLOCK * (size_t)test_ranks;
}

/* Every rank sends to the others in the same order, which is the worst for the links. */
static void start_halo(void)
{
    request_count = 0;
    for (int peer = 0; peer < test_ranks; peer++) {
        const size_t offset = (size_t)peer * BLOCK;
        MPI_Irecv(output.data + offset, BLOCK, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &requests[request_count++]);
        MPI_Isend(input.data + offset, BLOCK, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &requests[request_count++]);
    }
}

static void start(call_t call, MPI_Comm comm)
{
    const int all = (int)whole();
    void *const in = input.data;
    void *const out = output.data;
    request_count = 1;
    switch (call) {
    case ALLTOALL:
        MPI_Ialltoall(in, BLOCK, MPI_BYTE, out, BLOCK, MPI_BYTE, comm, requests);
        break;
    case ALLGATHER:
        MPI_Iallgather(in, BLOCK, MPI_BYTE, out, BLOCK, MPI_BYTE, comm, requests);
        break;
    case GATHER:
        MPI_Igather(in, BLOCK, MPI_BYTE, out, BLOCK, MPI_BYTE, 0, comm, requests);
        break;
    case SCATTER:
        MPI_Iscatter(in, BLOCK, MPI_BYTE, out, BLOCK, MPI_BYTE, 0, comm, requests);
        break;
    case BCAST:
        MPI_Ibcast(0 == test_rank ? in : out, all, MPI_BYTE, 0, comm, requests);
        break;
    case REDUCE:
        MPI_Ireduce(in, out, all / 4, MPI_INT, MPI_BXOR, 0, comm, requests);
        break;
    case ALLREDUCE:
        MPI_Iallreduce(in, out, all / 4, MPI_INT, MPI_BXOR, comm, requests);
        break;
    case REDUCE_SCATTER:
        MPI_Ireduce_scatter_block(in, out, BLOCK / 4, MPI_INT, MPI_BXOR, comm, requests);
        break;
    default:
        start_halo();
    }
}

static uint8_t input_byte(int rank, size_t at)
{
    return (uint8_t)((at + 1) * ((size_t)rank * 2 + 0x9e3779b1U) >> 13);
}

static uint8_t reduced_byte(size_t at)
{
    uint8_t total = 0;
    for (int rank = 0; rank < test_ranks; rank++) {
        total ^= input_byte(rank, at);
    }
    return total;
}

/* What the call leaves in an output of zeros. */
static uint8_t output_byte(call_t call, size_t at)
{
    const size_t own = (size_t)test_rank * BLOCK + at % BLOCK;
    const int peer = (int)(at / BLOCK);
    const bool is_root = 0 == test_rank;
    switch (call) {
    case ALLGATHER:
    case GATHER:
        return ALLGATHER == call || is_root ? input_byte(peer, at % BLOCK) : 0;
    case SCATTER:
        return 0 == peer ? input_byte(0, own) : 0;
    case BCAST:
        return is_root ? 0 : input_byte(0, at);
    case REDUCE:
    case ALLREDUCE:
        return ALLREDUCE == call || is_root ? reduced_byte(at) : 0;
    case REDUCE_SCATTER:
        return 0 == peer ? reduced_byte(own) : 0;
    default:
        return input_byte(peer, own);
    }
}

static void check_output(call_t call)
{
    uint8_t *const bytes = test_buffer_snapshot(&output);
    for (size_t at = 0; at < whole(); at++) {
        CHECK_MSG(bytes[at] == output_byte(call, at), "%s: byte %zu is wrong", names[call], at);
    }
    memset(bytes, 0, whole());
    test_buffer_write(&output, 0, bytes, whole());
    free(bytes);
}

/* Returns the driver's mark once all ranks have stopped giving it work, or 0 at the end. */
static uint64_t settle(void)
{
    uint64_t mark = 0;
    for (int quiet = 0; quiet < QUIET_SWEEPS;) {
        int is_done = 0;
        for (int i = 0; i < TESTS_IN_SWEEP; i++) {
            MPI_Testall(request_count, requests, &is_done, MPI_STATUSES_IGNORE);
        }
        const uint64_t latest = FAKE(fakecuda_last_work);
        int news[] = {latest != mark, !is_done};
        mark = latest;
        MPI_Allreduce(MPI_IN_PLACE, news, 2, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
        if (!news[1]) {
            return 0;
        }
        quiet = news[0] ? 0 : quiet + 1;
    }
    return mark;
}

/* On rank 0. */
static double modelled_time(call_t call, MPI_Comm comm)
{
    static struct fakecuda_transfer own[MOST_TRANSFERS];
    static struct fakecuda_transfer all[MOST_RANKS * MOST_TRANSFERS];
    double time = 0;
    FAKE(fakecuda_hold_work, true);
    gpu_barrier();
    start(call, comm);
    for (uint64_t mark = 0; (mark = settle()) != 0;) {
        const int size = (int)(FAKE(fakecuda_run_work, mark, own, MOST_TRANSFERS) * sizeof(*own));
        int sizes[MOST_RANKS] = {0};
        int starts[MOST_RANKS + 1] = {0};
        MPI_Gather(&size, 1, MPI_INT, sizes, 1, MPI_INT, 0, MPI_COMM_WORLD);
        for (int rank = 0; rank < test_ranks; rank++) {
            starts[rank + 1] = starts[rank] + sizes[rank];
        }
        MPI_Gatherv(own, size, MPI_BYTE, all, sizes, starts, MPI_BYTE, 0, MPI_COMM_WORLD);
        time += FAKE(fakecuda_link_time, all, (size_t)starts[test_ranks] / sizeof(*all));
    }
    FAKE(fakecuda_hold_work, false);
    return time;
}

/* No schedule is faster than the bytes that must pass a GPU's links, or for an allreduce, all the
 * links. In a mesh the first GPU has the fewest, and the option `missing` says how many it lacks.
 */
static double bound(call_t call)
{
    const char *const links = getenv("FAKECUDA_LINKS");
    const double others = test_ranks - 1;
    const double missing = (double)test_number_option("missing", 0);
    CHECK(NULL != links);
    const bool is_mesh = 0 == strcmp(links, "mesh");
    const double byte = 0 == strcmp(links, "pcie") ? FAKECUDA_PCIE_TIME : 1;
    if (ALLREDUCE == call) {
        return byte * 2 * others * (double)whole() /
               (is_mesh ? test_ranks * others - 2 * missing : test_ranks);
    }
    return byte * (BCAST == call || REDUCE == call ? (double)whole() : others * BLOCK) /
           (is_mesh ? others - missing : 1);
}

/* The same on all ranks. An option with the call's name sets its limit, in percent of the bound. */
static bool is_near_bound(call_t call, MPI_Comm comm)
{
    const unsigned long long pinned = test_counter("fallback_coll_pinned");
    const double ratio = modelled_time(call, comm) / bound(call);
    int is_near = ratio > 0.999 && ratio * 100 <= (double)test_number_option(names[call], 125);
    check_output(call);
    is_near &= test_counter("fallback_coll_pinned") == pinned;
    if (0 == test_rank) {
        printf("%s takes %.2f of its bound, with %llu kernels withdrawn so far\n", names[call],
               ratio, test_counter("kernel_withdrawals"));
    }
    MPI_Bcast(&is_near, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return is_near != 0;
}

/* The first call loads the kernels, and finds out about the links. */
static void test_times(void)
{
    MPI_Comm comm = MPI_COMM_NULL;
    uint8_t *const bytes = test_calloc(whole(), 1);
    bool are_near = true;
    CHECK(test_ranks <= MOST_RANKS);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    input = test_buffer_alloc(TEST_DEVICE, whole(), 0);
    output = test_buffer_alloc(TEST_DEVICE, whole(), 0);
    test_buffer_write(&output, 0, bytes, whole());
    for (size_t at = 0; at < whole(); at++) {
        bytes[at] = input_byte(test_rank, at);
    }
    test_buffer_write(&input, 0, bytes, whole());
    start(ALLTOALL, comm);
    MPI_Waitall(request_count, requests, MPI_STATUSES_IGNORE);
    check_output(ALLTOALL);
    for (call_t call = (call_t)test_number_option("first", HALO); call < CALLS; call++) {
        bool is_near = false;
        for (int attempt = 0; attempt < ATTEMPTS && !is_near; attempt++) {
            is_near = is_near_bound(call, comm);
        }
        are_near &= is_near;
    }
    CHECK_MSG(are_near, "a time is too far from its bound");
    test_buffer_free(&input);
    test_buffer_free(&output);
    MPI_Comm_free(&comm);
    free(bytes);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {{"times", test_times}};
    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
