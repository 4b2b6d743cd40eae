/* The partitioned calls of MPI 4, from the host. */
#include "config.h"

#include "part/common.h"

#include "support/signals.h"

#include <pthread.h>

/* clang-format off */
#define TEST(function) {#function, function}
/* clang-format on */

static void make_all_ready(const end_t *out, unsigned way)
{
    const int count = out->shape.partitions;

    if (way % 3 == 0) {
        CHECK_MPI(MPI_Pready_range(0, count - 1, out->request));
        return;
    }
    for (int i = 0; i < count; i++) {
        /* Backwards; or the even ones, and then the odd ones. */
        int partition = way % 3 == 1    ? count - 1 - i
                        : 2 * i < count ? 2 * i
                                        : 2 * (i - (count + 1) / 2) + 1;

        CHECK_MPI(way % 3 == 1 ? MPI_Pready(partition, out->request)
                               : MPI_Pready_list(1, &partition, out->request));
    }
}

static void every_shape(void)
{
    static const struct {
        size_t size;
        end_shape_t out;
        end_shape_t in;
    } shapes[] = {{0, {3, 0}, {2, 0}},           {1, {1, 0}, {1, 0}},
                  {64 * 4096, {64, 0}, {64, 0}}, {7 * 5 * 300, {7, 0}, {5, 0}},
                  {12 * 1024, {12, 8}, {3, 16}}, {7 * 5 * 48, {7, 0}, {5, 48}},
                  {6 << 20, {3, 0}, {1, 0}},     {1 << 20, {2, 4096}, {8, 0}}};

    for (size_t i = 0; i < TEST_COUNT(shapes); i++) {
        end_t in = end_open(false, i, shapes[i].size, shapes[i].in, 1, MPI_COMM_WORLD);
        end_t out = end_open(true, i, shapes[i].size, shapes[i].out, 1, MPI_COMM_WORLD);

        for (unsigned round = 1; round <= 3; round++) {
            MPI_Request requests[] = {in.request, out.request};
            MPI_Status statuses[2];
            int count = -1;

            test_describe("shape %zu, round %u", i, round);
            end_fill(&out, round);
            MPI_Startall(2, requests);
            make_all_ready(&out, round);
            MPI_Waitall(2, requests, statuses);
            end_expect(&in, round);
            MPI_Get_count(&statuses[0], MPI_BYTE, &count);
            CHECK_EQ(count, shapes[i].size);
            CHECK_EQ(statuses[0].MPI_SOURCE, (test_rank + test_ranks - 1) % test_ranks);
            CHECK_EQ(statuses[0].MPI_TAG, 1);
        }
        end_close(&in);
        end_close(&out);
    }
}

/* Requests of one tag match in the order of their making, not of their starts. */
static void many_peers_and_one_tag(void)
{
    enum {
        EACH = 3,
        MOST = 2 * 4 * EACH
    };
    const int count = 2 * test_ranks * EACH;
    end_t ends[MOST];
    MPI_Request requests[MOST];
    MPI_Comm comm = lenient_comm();

    CHECK(count <= MOST);
    for (int i = 0; i < count; i++) {
        ends[i] = end_open_to(i / 2 / EACH, i % 2 == 0, (size_t)i, 4000,
                              (end_shape_t){4 + i % 2, 0}, 0, comm);
        requests[count - 1 - i] = ends[i].request;
    }
    MPI_Comm_free(&comm);
    for (int i = 0; i < count; i += 2) {
        end_fill(&ends[i], (unsigned)(test_rank * EACH + i / 2 % EACH));
    }
    CHECK_MPI(MPI_Startall(count, requests));
    for (int i = count - 2; i >= 0; i -= 2) {
        make_all_ready(&ends[i], (unsigned)i);
    }
    CHECK_MPI(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < count; i++) {
        if (i % 2 != 0) {
            end_expect(&ends[i], (unsigned)(i / 2));
        }
        end_close(&ends[i]);
    }
}

static bool has_arrived(const end_t *in, int partition)
{
    int flag = 0;

    CHECK_MPI(MPI_Parrived(in->request, partition, &flag));
    return flag != 0;
}

/* Nothing lands before the receiver's start, and a partition arrives only with all its bytes. */
static void arrivals(void)
{
    end_t out = end_open(true, 0, 6000, (end_shape_t){3, 0}, 0, MPI_COMM_WORLD);
    end_t in = end_open(false, 0, 6000, (end_shape_t){2, 0}, 0, MPI_COMM_WORLD);

    CHECK(has_arrived(&in, 0));
    end_fill(&out, 1);
    MPI_Start(&out.request);
    MPI_Pready_range(1, 2, out.request);
    MPI_Barrier(MPI_COMM_WORLD);
    test_buffer_expect(&in.buffer, 0, 0);
    MPI_Start(&in.request);
    while (!has_arrived(&in, 1)) {
    }
    end_expect_partition(&in, 1, 1);
    CHECK(!has_arrived(&in, 0));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Pready(0, out.request);
    MPI_Wait(&in.request, MPI_STATUS_IGNORE);
    MPI_Wait(&out.request, MPI_STATUS_IGNORE);
    end_expect(&in, 1);
    end_close(&in);
    end_close(&out);
}

static void freed_unused_and_nobody(void)
{
    const end_shape_t shape = {2, 0};
    MPI_Status status;

    for (int is_send = 0; is_send < 2; is_send++) {
        end_t unused = end_open(is_send, 0, 16, shape, 0, MPI_COMM_WORLD);
        end_t lone = end_open_to(MPI_PROC_NULL, is_send, 0, 16, shape, 0, MPI_COMM_WORLD);

        end_close(&unused);
        for (int round = 0; round < 2; round++) {
            MPI_Start(&lone.request);
            CHECK(is_send ? MPI_Pready_range(0, 1, lone.request) == MPI_SUCCESS
                          : has_arrived(&lone, 1));
            MPI_Wait(&lone.request, &status);
            CHECK(is_send || status.MPI_SOURCE == MPI_PROC_NULL);
        }
        end_close(&lone);
    }
    arrivals();
}

enum {
    THREADS = 4,
    EACH_THREAD = 16
};

static void *make_share_ready(void *out)
{
    static _Atomic int next;

    for (int i = 0; i < EACH_THREAD; i++) {
        MPI_Pready(next++ % (THREADS * EACH_THREAD), ((const end_t *)out)->request);
    }
    return NULL;
}

static void threads(void)
{
    const size_t size = (size_t)THREADS * EACH_THREAD * 512;
    end_t out = end_open(true, 0, size, (end_shape_t){THREADS * EACH_THREAD, 0}, 0, MPI_COMM_WORLD);
    end_t in = end_open(false, 0, size, (end_shape_t){2, 0}, 0, MPI_COMM_WORLD);

    for (unsigned round = 1; round <= 5; round++) {
        MPI_Request requests[] = {in.request, out.request};
        pthread_t workers[THREADS];

        end_fill(&out, round);
        MPI_Startall(2, requests);
        for (int i = 0; i < THREADS; i++) {
            CHECK_EQ(pthread_create(&workers[i], NULL, make_share_ready, &out), 0);
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < THREADS; i++) {
            CHECK_EQ(pthread_join(workers[i], NULL), 0);
        }
        end_expect(&in, round);
    }
    end_close(&in);
    end_close(&out);
}

static void bad_arguments(void)
{
    MPI_Comm comm = lenient_comm();
    end_t out = end_open(true, 0, 16, (end_shape_t){2, 0}, 0, comm);
    end_t in = end_open(false, 0, 16, (end_shape_t){2, 0}, 0, comm);
    MPI_Request requests[] = {in.request, out.request};
    MPI_Request none = MPI_REQUEST_NULL;
    char byte = 0;
    int flag = 0;

    CHECK_MPI_ERROR(MPI_Psend_init(&byte, 0, 1, MPI_BYTE, 0, 0, comm, MPI_INFO_NULL, &none),
                    MPI_ERR_ARG);
    CHECK_MPI_ERROR(MPI_Psend_init(&byte, 1, -1, MPI_BYTE, 0, 0, comm, MPI_INFO_NULL, &none),
                    MPI_ERR_COUNT);
    CHECK_MPI_ERROR(
        MPI_Precv_init(&byte, 1, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, MPI_INFO_NULL, &none),
        MPI_ERR_RANK);
    CHECK_MPI_ERROR(
        MPI_Precv_init(&byte, 1, 1, MPI_BYTE, 0, MPI_ANY_TAG, comm, MPI_INFO_NULL, &none),
        MPI_ERR_TAG);
    CHECK_MPI_ERROR(MPI_Pready(0, out.request), MPI_ERR_REQUEST);
    end_fill(&out, 1);
    CHECK_MPI(MPI_Startall(2, requests));
    CHECK_MPI_ERROR(MPI_Pready(2, out.request), MPI_ERR_ARG);
    CHECK_MPI_ERROR(MPI_Pready(-1, out.request), MPI_ERR_ARG);
    CHECK_MPI_ERROR(MPI_Pready(0, in.request), MPI_ERR_REQUEST);
    CHECK_MPI_ERROR(MPI_Parrived(out.request, 0, &flag), MPI_ERR_REQUEST);
    CHECK_MPI_ERROR(MPI_Parrived(in.request, 2, &flag), MPI_ERR_ARG);
    CHECK_MPI(MPI_Pready(0, out.request));
    CHECK_MPI_ERROR(MPI_Pready_range(0, 1, out.request), MPI_ERR_REQUEST);
    CHECK_MPI(MPI_Pready(1, out.request));
    CHECK_MPI(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    end_expect(&in, 1);
    end_close(&in);
    end_close(&out);
    MPI_Comm_free(&comm);
}

/* Rank 0 sends without having heard of the failure, and only after rank 1 has freed its receive. */
static void sizes_differ(void)
{
    MPI_Comm comm = lenient_comm();
    const bool is_send = test_rank == 0;
    end_t end = end_open(is_send, 0, is_send ? 1 << 20 : 1 << 19, (end_shape_t){2, 0}, 0, comm);

    MPI_Start(&end.request);
    if (is_send) {
        end_fill(&end, 1);
        test_signal_await(1);
        CHECK_MPI(MPI_Pready_range(0, 1, end.request));
        MPI_Wait(&end.request, MPI_STATUS_IGNORE);
        end_close(&end);
    } else {
        CHECK_MPI_ERROR(MPI_Wait(&end.request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
        test_buffer_expect(&end.buffer, 0, 0);
        end_close(&end);
        test_signal_raise();
    }
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(every_shape),  TEST(many_peers_and_one_tag),
        TEST(arrivals),     TEST(freed_unused_and_nobody),
        TEST(threads),      TEST(bad_arguments),
        TEST(sizes_differ),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
