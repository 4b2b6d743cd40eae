/* MPI calls while a graph is being captured on a stream that they have nothing to do with. With the
 * option `threads` another thread captures, and with `blocking` only on blocking streams. */
#include "config.h"

#include "gpu/common.h"

#include <pthread.h>

typedef struct capture {
    CUcontext context;
    CUstream stream;
    CUstreamCaptureMode mode;
    pthread_t thread;
    pthread_barrier_t steps;
} capture_t;

static capture_t capture;
static CUstream streams[2];
static bool is_elsewhere;

/* With the option `ptsz`, by the entry points of code that is built for per-thread
 * default streams. */
static void *entry_point(const char *plain, const char *per_thread)
{
    return test_cuda_symbol(test_number_option("ptsz", 0) != 0 ? per_thread : plain);
}

static void begin_here(void)
{
    CUresult (*begin)(CUstream, CUstreamCaptureMode) =
        entry_point("cuStreamBeginCapture_v2", "cuStreamBeginCapture_v2_ptsz");

    CHECK_EQ(begin(capture.stream, capture.mode), CUDA_SUCCESS);
}

static void end_here(void)
{
    CUresult (*end)(CUstream, CUgraph *) =
        entry_point("cuStreamEndCapture", "cuStreamEndCapture_ptsz");
    CUgraph graph = NULL;

    CHECK_EQ(end(capture.stream, &graph), CUDA_SUCCESS);
    CU(cuGraphDestroy, graph);
}

static void *capture_elsewhere(void *unused)
{
    CU(cuCtxSetCurrent, capture.context);
    begin_here();
    pthread_barrier_wait(&capture.steps);
    pthread_barrier_wait(&capture.steps);
    end_here();
    return unused;
}

/* The options `first` and `blocking` say where the turns of streams and modes start and end. */
static void begin_capture(void)
{
    static unsigned turn;
    const unsigned choice = (unsigned)test_number_option("first", 0) + turn++;

    capture.stream = streams[test_number_option("blocking", 0) != 0 ? 0 : choice % 2];
    capture.mode = (CUstreamCaptureMode)(choice / 2 % 3);
    if (is_elsewhere) {
        CHECK_EQ(pthread_create(&capture.thread, NULL, capture_elsewhere, NULL), 0);
        pthread_barrier_wait(&capture.steps);
    } else {
        begin_here();
    }
}

static void end_capture(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

    if (is_elsewhere) {
        pthread_barrier_wait(&capture.steps);
        CHECK_EQ(pthread_join(capture.thread, NULL), 0);
    } else {
        end_here();
    }
    CU(cuThreadExchangeStreamCaptureMode, &mode);
    CHECK_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static void pass(const test_buffer_t *buffer, gpu_layout_t layout, int sender)
{
    const uint64_t seed = gpu_prepare(buffer, sender);

    begin_capture();
    MPI_Request request = gpu_start(buffer, layout, sender);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    end_capture();
    if (test_rank != sender) {
        gpu_layout_expect(buffer, layout, seed);
    }
}

static void use_and_free(test_memory_t kind, size_t size)
{
    test_describe("%zu bytes of %s", size, test_memory_name(kind));
    test_buffer_t buffer = test_buffer_alloc(kind, size, 0);

    for (int use = 0; use < 2 * GPU_LAYOUTS; use++) {
        pass(&buffer, (gpu_layout_t)(use / 2), use % 2);
    }

    const uint64_t seed = gpu_sum_prepare(&buffer);

    begin_capture();
    CHECK_EQ(gpu_sum(&buffer), MPI_SUCCESS);
    end_capture();
    test_buffer_expect(&buffer, seed, size);
    test_buffer_free(&buffer);
    begin_capture();
    gpu_barrier();
    end_capture();
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    capture.context = test_cuda_context();
    is_elsewhere = test_number_option("threads", 0) != 0;
    CHECK_EQ(pthread_barrier_init(&capture.steps, NULL, 2), 0);
    CU(cuStreamCreate, &streams[0], CU_STREAM_DEFAULT);
    CU(cuStreamCreate, &streams[1], CU_STREAM_NON_BLOCKING);

    const unsigned long long closed = test_counter_sum("import_revocations");
    const unsigned long long launched = test_counter_sum("kernel_launches");

    for (test_memory_t kind = TEST_DEVICE; kind < TEST_MEMORY_KINDS; kind++) {
        use_and_free(kind, LARGE);
        use_and_free(kind, SMALL);
    }
    CHECK(test_counter_sum("import_revocations") > closed);
    CHECK(test_counter_sum("kernel_launches") > launched);
    test_finalize();
    return 0;
}
