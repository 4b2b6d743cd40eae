/* What UCX is told of the job and of memory, as InfiniBand and GPUDirect RDMA would need it. The
 * program stands between the lane and UCP, and for device memory plays a CUDA-aware UCX. With the
 * option cuinit=1 that UCX calls cuInit when it loads, and supports CUDA only if that is running.
 * With early=1, rank 0 starts CUDA before MPI. With minor=N it claims to be UCX 1.N. */
#include "config.h"

#include "support/job.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

/* The lane loads UCX, and not for all to see. */
#define UCX(function)                                                                              \
    ((__typeof__(&(function)))dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), #function))

enum {
    MIB = 1024 * 1024,
    BEYOND_THE_HEAP = 64 * MIB /* malloc maps so much by itself, and free unmaps it */
};

static ucp_params_t given;
static volatile uintptr_t watched;
static volatile int events_seen;

ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t *params, const ucp_config_t *config,
                              ucp_context_h *context_p)
{
    given = *params;
    return UCX(ucp_init_version)(api_major_version, api_minor_version, params, config, context_p);
}

static void test_size_of_job(void)
{
    CHECK((given.field_mask & UCP_PARAM_FIELD_ESTIMATED_NUM_EPS) != 0);
    CHECK((given.field_mask & UCP_PARAM_FIELD_ESTIMATED_NUM_PPN) != 0);
    CHECK_EQ(given.estimated_num_eps, test_ranks);
    CHECK_EQ(given.estimated_num_ppn, test_number_option("on_node", (unsigned)test_ranks));
}

static void on_event(ucm_event_type_t type, ucm_event_t *event, void *unused)
{
    const bool is_device = type == UCM_EVENT_MEM_TYPE_FREE;
    const void *base = is_device ? event->mem_type.address : event->vm_unmapped.address;

    (void)unused;
    if (watched - (uintptr_t)base < (is_device ? event->mem_type.size : event->vm_unmapped.size)) {
        events_seen |= (int)type;
    }
}

static void watch(const void *address)
{
    watched = (uintptr_t)address;
    events_seen = 0;
}

static void check_unmapping(void)
{
    void *mapped = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *allocated = test_calloc(BEYOND_THE_HEAP, 1);

    CHECK(mapped != MAP_FAILED);
    watch(mapped);
    CHECK_EQ(munmap(mapped, MIB), 0);
    CHECK_EQ(events_seen, UCM_EVENT_VM_UNMAPPED);
    watch(allocated);
    free(allocated);
    CHECK_EQ(events_seen, UCM_EVENT_VM_UNMAPPED);
}

/* It listens as a registration cache does, and opens Open MPI's hooks as coll/hcoll does. */
static void test_unmapping(void)
{
    int (*open_framework)(void *, int) = dlsym(RTLD_DEFAULT, "mca_base_framework_open");
    void *hooks = dlsym(RTLD_DEFAULT, "opal_memory_base_framework");

    CHECK(open_framework != NULL && hooks != NULL);
    CHECK_EQ(UCX(ucm_set_event_handler)(UCM_EVENT_VM_UNMAPPED, 0, on_event, NULL), UCS_OK);
    check_unmapping();
    CHECK_EQ(open_framework(hooks, 0), 0);
    check_unmapping();
    UCX(ucm_unset_event_handler)(UCM_EVENT_VM_UNMAPPED, on_event, NULL);
}

#if SMIPC_HAVE_CUDA

/* The one device operation in flight, which goes through host memory. */
static struct {
    ucp_request_param_t params;
    CUdeviceptr device;
    void *host; /* NULL if there is none */
    size_t length;
} staged;
static CUcontext context;
static unsigned steps_in_context;
static unsigned device_operations;
static ucp_context_h cuda_aware;
static ucp_worker_h cuda_aware_worker;

ucs_status_t uct_query_components(uct_component_h **components_p, unsigned *num_components_p)
{
    static bool has_loaded;

    if (!has_loaded && test_number_option("cuinit", 0) != 0) {
        has_loaded = true;
        (void)CU_TRY(cuInit, 0); /* UCX goes on whatever it returns */
    }
    return UCX(uct_query_components)(components_p, num_components_p);
}

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr)
{
    const ucs_status_t status = UCX(ucp_context_query)(context_p, attr);
    int count = 0;

    if (test_number_option("cuinit", 0) == 0 || CU_TRY(cuDeviceGetCount, &count) == CUDA_SUCCESS) {
        attr->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
        cuda_aware = context_p;
    }
    return status;
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p)
{
    const ucs_status_t status = UCX(ucp_worker_create)(context, params, worker_p);

    cuda_aware_worker = context == cuda_aware ? *worker_p : cuda_aware_worker;
    return status;
}

static ucp_ep_h cuda_aware_ep; /* the latest; there is only one peer */

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p)
{
    const ucs_status_t status = UCX(ucp_ep_create)(worker, params, ep_p);

    cuda_aware_ep = worker == cuda_aware_worker ? *ep_p : cuda_aware_ep;
    return status;
}

static unsigned claimed_minor; /* of UCX's version, unless 0 */

void ucp_get_version(unsigned *major_version, unsigned *minor_version, unsigned *release_number)
{
    UCX(ucp_get_version)(major_version, minor_version, release_number);
    *minor_version = claimed_minor != 0 ? claimed_minor : *minor_version;
}

static CUcontext current_context(void)
{
    CUcontext current = NULL;

    CU(cuCtxGetCurrent, &current);
    return current;
}

static bool is_left_to_examine(const ucp_request_param_t *params)
{
    return (params->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE) == 0;
}

static void stage(const void *device, size_t length, const ucp_request_param_t *params)
{
    CHECK(staged.host == NULL);
    CHECK(current_context() == context);
    CU(cuCtxSetFlags, CU_CTX_SYNC_MEMOPS); /* as UCX does for each buffer that it examines */
    device_operations++;
    staged.params = *params;
    staged.device = (uintptr_t)device;
    staged.host = test_calloc(length, 1);
    staged.length = length;
}

static void unstage(void)
{
    free(staged.host);
    staged.host = NULL;
}

static void on_sent(void *request, ucs_status_t status, void *operation)
{
    unstage();
    staged.params.cb.send(request, status, operation);
}

static void on_fetched(void *request, ucs_status_t status, size_t length, void *operation)
{
    CU(cuMemcpyHtoD, staged.device, staged.host, staged.length);
    CU(cuStreamSynchronize, NULL);
    unstage();
    staged.params.cb.recv_am(request, status, length, operation);
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count, const ucp_request_param_t *param)
{
    ucp_request_param_t params = *param;

    if (is_left_to_examine(param)) {
        CHECK(ep == cuda_aware_ep);
        stage(buffer, count, param);
        CU(cuMemcpyDtoH, staged.host, staged.device, count);
        buffer = staged.host;
        params.cb.send = on_sent;
    }
    return UCX(ucp_am_send_nbx)(ep, id, header, header_length, buffer, count, &params);
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *data_desc, void *buffer,
                                      size_t count, const ucp_request_param_t *param)
{
    ucp_request_param_t params = *param;

    if (is_left_to_examine(param)) {
        CHECK(worker == cuda_aware_worker);
        stage(buffer, count, param);
        buffer = staged.host;
        params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        params.cb.recv_am = on_fetched;
    }
    return UCX(ucp_am_recv_data_nbx)(worker, data_desc, buffer, count, &params);
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    if (staged.host != NULL) {
        CHECK_MSG(current_context() == context, "UCX has device work, but not its context");
        steps_in_context++;
    }
    return UCX(ucp_worker_progress)(worker);
}

static void transfer(const test_buffer_t *buffer)
{
    if (test_rank == 0) {
        MPI_Send(buffer->data, (int)buffer->size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer->data, (int)buffer->size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }
}

/* From a thread with no context, as a program's communication thread may be. */
static void transfer_without_context(const test_buffer_t *buffer, uint64_t seed)
{
    test_buffer_fill(buffer, seed, test_rank == 0 ? buffer->size : 0);
    CU(cuCtxSetCurrent, NULL);
    transfer(buffer);
    CHECK(current_context() == NULL);
    CU(cuCtxSetCurrent, context);
    test_buffer_expect(buffer, seed, buffer->size);
}

/* Every cache drops the range of a new allocation, and keeps that of a known one. */
static void test_device_rendezvous(void)
{
    const int both = UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MEM_TYPE_FREE;

    CHECK_EQ(test_ranks, 2);
    context = test_cuda_context();
    CHECK_EQ(UCX(ucm_set_event_handler)(both | UCM_EVENT_FLAG_NO_INSTALL, 0, on_event, NULL),
             UCS_OK);
    for (uint64_t round = 0; round < 3; round++) {
        test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, MIB, 0);

        watch(buffer.data + buffer.size - 1);
        transfer_without_context(&buffer, 2 * round);
        CHECK_EQ(events_seen, both);
        watch(buffer.data);
        transfer_without_context(&buffer, 2 * round + 1);
        CHECK_EQ(events_seen, 0);
        test_buffer_free(&buffer);
    }
    UCX(ucm_unset_event_handler)(both, on_event, NULL);
    CHECK(test_rank != 0 || steps_in_context > 0);
}

static void test_capture_survives(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, MIB, 0);
    CUstream stream = NULL;
    CUgraph graph = NULL;

    context = test_cuda_context();
    device_operations = 0;
    test_buffer_fill(&buffer, 1, test_rank == 0 ? buffer.size : 0);
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    transfer(&buffer);
    CU(cuStreamEndCapture, stream, &graph);
    CU(cuGraphDestroy, graph);
    CU(cuStreamDestroy, stream);
    CHECK_EQ(device_operations, 1);
    test_buffer_expect(&buffer, 1, buffer.size);
    test_buffer_free(&buffer);
}

static uint64_t flushes(void)
{
    uint64_t (*const calls)(const char *) = test_cuda_symbol("fakecuda_library_calls");

    return calls("cuFlushGPUDirectRDMAWrites");
}

/* The receive completes only after the flush, and fails with it. */
static void test_flush(void)
{
    void (*const fail)(const char *) = test_cuda_symbol("fakecuda_fail");
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, MIB, 0);

    context = test_cuda_context();
    for (uint64_t round = 1; round <= 2; round++) {
        transfer_without_context(&buffer, round);
        CHECK_EQ(flushes(), test_rank == 0 ? 0 : round);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    fail("cuFlushGPUDirectRDMAWrites");
    if (test_rank == 0) {
        CHECK_MPI(MPI_Send(buffer.data, MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
    } else {
        CHECK_MPI_ERROR(
            MPI_Recv(buffer.data, MIB, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
            MPI_ERR_OTHER);
    }
    test_buffer_free(&buffer);
}

static void test_cannot_flush(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, MIB, 0);

    context = test_cuda_context();
    transfer_without_context(&buffer, 1);
    CHECK_EQ(device_operations, test_rank == 0 ? 1 : 0);
    test_buffer_free(&buffer);
}

/* Sends a part of the buffer, and returns how often UCX was given device memory for that. */
static unsigned operations_for(const test_buffer_t *buffer, size_t offset, size_t length)
{
    const test_buffer_t part = {.data = buffer->data + offset, .size = length};

    test_buffer_fill(buffer, offset, buffer->size);

    uint8_t *expected = test_buffer_snapshot(buffer);

    if (test_rank == 1) {
        test_buffer_clear(buffer);
    }
    device_operations = 0;
    transfer(&part);

    uint8_t *found = test_buffer_snapshot(buffer);

    CHECK(memcmp(found + offset, expected + offset, length) == 0);
    free(found);
    free(expected);
    return device_operations;
}

/* The middle of a VMM buffer lies between two mappings. */
static void test_vmm(void)
{
    static const test_memory_t kinds[] = {TEST_VMM, TEST_VMM_FD, TEST_POOL};

    context = test_cuda_context();
    for (size_t i = 0; i < TEST_COUNT(kinds); i++) {
        test_buffer_t buffer = test_buffer_alloc(kinds[i], MIB, 0);
        const unsigned in_one_mapping = kinds[i] != TEST_POOL && claimed_minor >= 19 ? 1 : 0;

        CHECK_EQ(operations_for(&buffer, 0, MIB / 4), in_one_mapping);
        CHECK_EQ(operations_for(&buffer, 3 * MIB / 4, MIB / 4), in_one_mapping);
        CHECK_EQ(operations_for(&buffer, MIB / 4, MIB / 2), 0);
        test_buffer_free(&buffer);
    }
}

/* UCX reads a lone small message itself, and nothing overtakes that. A burst is one batch. */
static void test_lone_sends(void)
{
    enum {
        SMALL = 24,
        BURST = 8
    };
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
    MPI_Request requests[BURST];

    context = test_cuda_context();
    for (unsigned round = 0, most = 0; round < 5000 && most == 0; round++) {
        transfer_without_context(&buffer, round);
        MPI_Allreduce(&device_operations, &most, 1, MPI_UNSIGNED, MPI_MAX, MPI_COMM_WORLD);
    }
    CHECK_EQ(device_operations, test_rank == 0 ? 1 : 0);
    for (int round = 0; round < 3; round++) {
        device_operations = 0;
        for (int i = 0; i < BURST && test_rank == 0; i++) {
            MPI_Isend(buffer.data, SMALL - i, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        }
        for (int i = 0; i < BURST; i++) {
            MPI_Status status;
            int count = SMALL - i;

            if (test_rank == 0) {
                MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            } else {
                MPI_Recv(buffer.data, SMALL, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
                MPI_Get_count(&status, MPI_BYTE, &count);
            }
            CHECK_EQ(count, SMALL - i);
        }
        CHECK(device_operations <= (round == 0 ? 1 : 0));
    }
    test_buffer_free(&buffer);
}

/* The receiver takes less than is sent, and so drops what UCX has offered it. */
static void truncate_one(const test_buffer_t *buffer)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (test_rank == 0) {
        CHECK_MPI(MPI_Send(buffer->data, MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
    } else {
        CHECK_MPI_ERROR(
            MPI_Recv(buffer->data, MIB / 2, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
            MPI_ERR_TRUNCATE);
    }
}

/* A stream that waits stands for a kernel, for which the making of a second worker would wait. */
static void transfer_in_busy_context(const test_buffer_t *buffer)
{
    uint32_t *word = NULL;
    CUstream stream = NULL;

    CU(cuMemHostAlloc, (void **)&word, sizeof(*word), CU_MEMHOSTALLOC_DEVICEMAP);
    *word = 0;
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CU(cuStreamWaitValue32, stream, (uintptr_t)word, 1, CU_STREAM_WAIT_VALUE_EQ);
    for (int round = 0; round < 3; round++) {
        transfer(buffer);
    }
    CHECK(cuda_aware == NULL);
    __atomic_store_n(word, 1, __ATOMIC_RELEASE);
    CU(cuStreamSynchronize, stream);
    CU(cuStreamDestroy, stream);
    CU(cuMemFreeHost, word);
}

/* The program chooses its GPU after it has communicated. UCX still gets to move device memory,
 * once the first messages have shown that it is needed. Needs two GPUs. */
static void test_late_visible_devices(void)
{
    const bool is_early = test_rank == 0 && test_number_option("early", 0) != 0;

    CHECK_EQ(test_ranks, 2);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(setenv("CUDA_VISIBLE_DEVICES", test_rank == 0 ? "0" : "1", 1), 0);
    CHECK_EQ(test_cuda_device_count(), is_early ? 2 : 1);
    context = test_cuda_context();

    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, MIB, 0);

    if (test_number_option("busy", 0) != 0) {
        transfer_in_busy_context(&buffer);
    }
    /* Each rank has to find its context idle, which takes the fake driver a turn of the CPU. */
    for (unsigned round = 0, fewest = 0; round < 200 && fewest == 0; round++) {
        device_operations = 0;
        transfer_without_context(&buffer, round);
        MPI_Allreduce(&device_operations, &fewest, 1, MPI_UNSIGNED, MPI_MIN, MPI_COMM_WORLD);
    }
    CHECK_EQ(device_operations, 1);
    truncate_one(&buffer);
    test_buffer_free(&buffer);
}

#endif

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"size_of_job", test_size_of_job},
        {"unmapping", test_unmapping},
#if SMIPC_HAVE_CUDA
        {"device_rendezvous", test_device_rendezvous},
        {"capture_survives", test_capture_survives},
        {"flush", test_flush},
        {"cannot_flush", test_cannot_flush},
        {"vmm", test_vmm},
        {"lone_sends", test_lone_sends},
        {"late_visible_devices", test_late_visible_devices},
#endif
    };

#if SMIPC_HAVE_CUDA
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");

    test_set_arguments(argc, argv);
    claimed_minor = (unsigned)test_number_option("minor", 0);
    if (test_number_option("early", 0) != 0 && rank != NULL && strcmp(rank, "0") == 0) {
        test_cuda_context();
    }
#endif
    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
