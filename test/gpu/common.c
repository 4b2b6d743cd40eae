#include "config.h"

#include "gpu/common.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    POLL_US = 200,
    NAME_SIZE = 64,
    FULL_BLOCK = 1024,
    /* More than a multiprocessor holds at once. */
    FULL_BLOCKS_EACH = 4
};

enum {
    SPIN_RELEASED,
    SPIN_STARTED,
    SPIN_WORDS
};

/* test/fakecuda/test_kernels.c has the same two. */
static const char kernels[] = ".version 7.0\n"
                              ".target sm_70\n"
                              ".address_size 64\n"
                              ".visible .entry smipc_test_spin(.param .u64 words) {\n"
                              "    .reg .pred %skip, %again;\n"
                              "    .reg .b32 %thread, %word;\n"
                              "    .reg .b64 %words;\n"
                              "    ld.param.u64 %words, [words];\n"
                              "    mov.u32 %thread, %tid.x;\n"
                              "    setp.ne.u32 %skip, %thread, 0;\n"
                              "    @%skip bra RELEASED;\n"
                              "    mov.u32 %word, 1;\n"
                              "    st.volatile.u32 [%words + 4], %word;\n"
                              "POLL:\n"
                              "    nanosleep.u32 100000;\n"
                              "    ld.volatile.u32 %word, [%words];\n"
                              "    setp.eq.u32 %again, %word, 0;\n"
                              "    @%again bra POLL;\n"
                              "RELEASED:\n"
                              "    barrier.sync 0;\n"
                              "    ret;\n"
                              "}\n"
                              ".visible .entry smipc_test_fault(.param .u64 nowhere) {\n"
                              "    .reg .b64 %address;\n"
                              "    ld.param.u64 %address, [nowhere];\n"
                              "    st.global.u64 [%address], %address;\n"
                              "    ret;\n"
                              "}\n";

bool gpu_is_fake(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);

    return driver != NULL && dlsym(driver, "fakecuda_fail") != NULL;
}

void *gpu_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

size_t gpu_free_memory(void)
{
    size_t available = 0;
    size_t total = 0;

    test_cuda_context();
    CU(cuMemGetInfo, &available, &total);
    return available;
}

bool gpu_primary_context_is_active(void)
{
    bool any = false;

    for (int device = test_cuda_device_count(); device-- > 0;) {
        unsigned flags = 0;
        int active = 0;

        CU(cuDevicePrimaryCtxGetState, device, &flags, &active);
        any = any || active;
    }
    return any;
}

CUcontext gpu_current_context(void)
{
    CUcontext context = NULL;

    CU(cuCtxGetCurrent, &context);
    return context;
}

CUcontext gpu_create_context(void)
{
    CUcontext context = NULL;

    test_cuda_device_count();
#if CUDA_VERSION >= 13000
    CU(cuCtxCreate, &context, NULL, 0, 0);
#else
    CU(cuCtxCreate, &context, 0, 0);
#endif
    return context;
}

void gpu_barrier(void)
{
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
}

CUipcMemHandle gpu_swap_handles(CUdeviceptr own)
{
    CUipcMemHandle handle;

    CU(cuIpcGetMemHandle, &handle, own);
    MPI_Sendrecv_replace(&handle, sizeof(handle), MPI_BYTE, 1 - test_rank, 0, 1 - test_rank, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return handle;
}

void gpu_pass(const test_buffer_t *buffer, size_t size, int sender)
{
    static uint64_t seed = UINT32_MAX;

    seed++;
    if (test_rank == sender) {
        test_buffer_fill(buffer, seed, size);
        MPI_Send(buffer->data, (int)size, MPI_BYTE, 1 - sender, 0, MPI_COMM_WORLD);
    } else {
        test_buffer_clear(buffer);
        MPI_Recv(buffer->data, (int)size, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        test_buffer_expect(buffer, seed, size);
    }
}

void gpu_round_trip(test_memory_t kind, size_t size)
{
    test_buffer_t buffer = test_buffer_alloc(kind, size, 0);

    gpu_pass(&buffer, size, 0);
    gpu_pass(&buffer, size, 1);
    test_buffer_free(&buffer);
}

void gpu_warm_up(const test_buffer_t *buffer)
{
    for (int i = 0; i < MANY_USES; i++) {
        gpu_pass(buffer, buffer->size, i % 2);
    }
}

MPI_Request gpu_start(const test_buffer_t *buffer, int sender, int tag)
{
    MPI_Request request = MPI_REQUEST_NULL;

    if (test_rank == sender) {
        MPI_Isend(buffer->data, (int)buffer->size, MPI_BYTE, 1 - sender, tag, MPI_COMM_WORLD,
                  &request);
    } else {
        MPI_Irecv(buffer->data, (int)buffer->size, MPI_BYTE, sender, tag, MPI_COMM_WORLD, &request);
    }
    return request;
}

/* A signal is a directory in the working one, which test/run makes anew for each case. */
static void name_signal(char name[NAME_SIZE], int rank, unsigned number)
{
    snprintf(name, NAME_SIZE, "signal-%d-%u", rank, number);
}

void gpu_signal_raise(void)
{
    static unsigned raised;
    char name[NAME_SIZE];

    name_signal(name, test_rank, raised++);
    CHECK_EQ(mkdir(name, S_IRWXU), 0);
}

void gpu_signal_await(void)
{
    static unsigned seen;
    char name[NAME_SIZE];

    name_signal(name, test_rank == 0 ? 1 : 0, seen++);
    while (rmdir(name) != 0) {
        usleep(POLL_US);
    }
}

static CUfunction load_kernel(const char *name)
{
    CUmodule module = NULL;
    CUfunction function = NULL;

    test_cuda_context();
    CU(cuModuleLoadData, &module, kernels);
    CU(cuModuleGetFunction, &function, module, name);
    return function;
}

gpu_spinner_t gpu_spinner_create(void)
{
    gpu_spinner_t spinner = {.function = load_kernel("smipc_test_spin")};
    void *words = NULL;

    CU(cuStreamCreate, &spinner.stream, CU_STREAM_NON_BLOCKING);
    CU(cuMemHostAlloc, &words, SPIN_WORDS * sizeof(uint32_t), 0);
    spinner.words = words;
    return spinner;
}

void gpu_spinner_start(const gpu_spinner_t *spinner, bool fill_gpu)
{
    CUdeviceptr words = (uintptr_t)spinner->words;
    void *parameters[] = {&words};
    int multiprocessors = 0;

    CU(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0);
    spinner->words[SPIN_RELEASED] = 0;
    spinner->words[SPIN_STARTED] = 0;
    CU(cuLaunchKernel, spinner->function, fill_gpu ? FULL_BLOCKS_EACH * multiprocessors : 1, 1, 1,
       fill_gpu ? FULL_BLOCK : 1, 1, 1, 0, spinner->stream, parameters, NULL);
    while (spinner->words[SPIN_STARTED] == 0) {
        CHECK_EQ(CU_TRY(cuStreamQuery, spinner->stream), CUDA_ERROR_NOT_READY);
        usleep(POLL_US);
    }
}

void gpu_spinner_stop(const gpu_spinner_t *spinner)
{
    CHECK_EQ(CU_TRY(cuStreamQuery, spinner->stream), CUDA_ERROR_NOT_READY);
    spinner->words[SPIN_RELEASED] = 1;
    CU(cuStreamSynchronize, spinner->stream);
}

void gpu_fault(void)
{
    CUdeviceptr nowhere = 0;
    void *parameters[] = {&nowhere};
    CUfunction function = load_kernel("smipc_test_fault");

    CU(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL);
    CHECK_EQ(CU_TRY(cuStreamSynchronize, NULL), CUDA_ERROR_ILLEGAL_ADDRESS);
}
