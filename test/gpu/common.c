#include "config.h"

#include "gpu/common.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    POLL_US = 200,
    NAME_SIZE = 64,
    MPS_ENABLED_ATTRIBUTE = 133,
    FULL_BLOCK = 1024,
    /* More than a multiprocessor holds at once. */
    FULL_BLOCKS_EACH = 4
};

enum {
    SPIN_RELEASED,
    SPIN_STARTED,
    SPIN_WORDS
};

/* test/fakecuda/test_kernels.c has the same two. The first gives up after 20 s. */
static const char kernels[] = ".version 7.0\n"
                              ".target sm_70\n"
                              ".address_size 64\n"
                              ".visible .entry smipc_test_spin(.param .u64 words) {\n"
                              "    .reg .pred %skip, %again;\n"
                              "    .reg .b32 %thread, %word;\n"
                              "    .reg .b64 %words, %now, %deadline;\n"
                              "    ld.param.u64 %words, [words];\n"
                              "    mov.u64 %now, %globaltimer;\n"
                              "    add.u64 %deadline, %now, 20000000000;\n"
                              "    mov.u32 %thread, %tid.x;\n"
                              "    setp.ne.u32 %skip, %thread, 0;\n"
                              "    @%skip bra RELEASED;\n"
                              "    mov.u32 %word, 1;\n"
                              "    st.volatile.u32 [%words + 4], %word;\n"
                              "POLL:\n"
                              "    nanosleep.u32 1000000;\n"
                              "    ld.volatile.u32 %word, [%words];\n"
                              "    setp.eq.u32 %again, %word, 0;\n"
                              "    mov.u64 %now, %globaltimer;\n"
                              "    setp.lt.and.u64 %again, %now, %deadline, %again;\n"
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

bool gpu_takes_turns(void)
{
    CUuuid gpus[2];
    CUdevice device = 0;
    int has_mps = 0;

    test_cuda_context();
    CU(cuCtxGetDevice, &device);
    CU(cuDeviceGetUuid, &gpus[test_rank], device);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, gpus, sizeof(CUuuid), MPI_BYTE, MPI_COMM_WORLD);
    /* Drivers before CUDA 12.3 do not say. The runner, too, takes this variable for MPS. */
    if (CU_TRY(cuDeviceGetAttribute, &has_mps, (CUdevice_attribute)MPS_ENABLED_ATTRIBUTE, device) !=
        CUDA_SUCCESS) {
        has_mps = getenv("CUDA_MPS_PIPE_DIRECTORY") != NULL;
    }
    return memcmp(&gpus[0], &gpus[1], sizeof(CUuuid)) == 0 && has_mps == 0;
}

unsigned gpu_rounds(unsigned fake, unsigned real)
{
    return gpu_is_fake() ? fake : real;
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

uint64_t gpu_new_seed(void)
{
    static uint64_t seed = UINT32_MAX;

    return ++seed;
}

static void pass(const test_buffer_t *buffer, size_t size, int sender, bool sender_leaves)
{
    const uint64_t seed = gpu_new_seed();
    MPI_Request request = MPI_REQUEST_NULL;

    if (test_rank == sender) {
        test_buffer_fill(buffer, seed, size);
        MPI_Isend(buffer->data, (int)size, MPI_BYTE, 1 - sender, 0, MPI_COMM_WORLD, &request);
        if (sender_leaves) {
            gpu_signal_await();
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        test_buffer_clear(buffer);
        MPI_Recv(buffer->data, (int)size, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (sender_leaves) {
            gpu_signal_raise();
        }
        test_buffer_expect(buffer, seed, size);
    }
}

void gpu_pass(const test_buffer_t *buffer, size_t size, int sender)
{
    pass(buffer, size, sender, false);
}

void gpu_pull(const test_buffer_t *buffer, size_t size, int sender)
{
    pass(buffer, size, sender, true);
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

MPI_Request gpu_start(const test_buffer_t *buffer, gpu_layout_t layout, int sender)
{
    MPI_Datatype type = gpu_layout_type(layout, buffer->size);
    MPI_Request request = MPI_REQUEST_NULL;

    if (test_rank == sender) {
        MPI_Isend(buffer->data, 1, type, 1 - sender, 0, MPI_COMM_WORLD, &request);
    } else {
        MPI_Irecv(buffer->data, 1, type, sender, 0, MPI_COMM_WORLD, &request);
    }
    MPI_Type_free(&type);
    return request;
}

uint64_t gpu_prepare(const test_buffer_t *buffer, int sender)
{
    const uint64_t seed = gpu_new_seed();

    test_buffer_fill(buffer, seed, test_rank == sender ? buffer->size : 0);
    return seed;
}

static bool layout_holds(gpu_layout_t layout, size_t word, size_t words)
{
    if (layout == GPU_STRIDED) {
        return word % 2 == 0 && word + 1 < words;
    }
    return layout == GPU_CONTIGUOUS || __builtin_parityl(word) == 0;
}

MPI_Datatype gpu_layout_type(gpu_layout_t layout, size_t size)
{
    const int words = (int)(size / sizeof(uint64_t));
    MPI_Datatype type = MPI_DATATYPE_NULL;

    if (layout == GPU_CONTIGUOUS) {
        MPI_Type_contiguous(words, MPI_UINT64_T, &type);
    } else if (layout == GPU_STRIDED) {
        MPI_Type_vector(words / 2, 1, 2, MPI_UINT64_T, &type);
    } else {
        int *places = test_calloc((size_t)words, sizeof(*places));
        int count = 0;

        for (int word = 0; word < words; word++) {
            if (layout_holds(layout, (size_t)word, (size_t)words)) {
                places[count++] = word;
            }
        }
        MPI_Type_create_indexed_block(count, 1, places, MPI_UINT64_T, &type);
        free(places);
    }
    MPI_Type_commit(&type);
    return type;
}

void gpu_layout_expect(const test_buffer_t *buffer, gpu_layout_t layout, uint64_t seed)
{
    const size_t words = buffer->size / sizeof(uint64_t);
    uint8_t *expected = test_calloc(buffer->size, 1);
    uint8_t *actual = test_buffer_snapshot(buffer);

    test_pattern_fill(expected, buffer->size, seed, 0);
    for (size_t word = 0; word < words; word++) {
        if (!layout_holds(layout, word, words)) {
            memset(expected + word * sizeof(uint64_t), TEST_BLANK, sizeof(uint64_t));
        }
    }
    test_bytes_expect(actual, expected, buffer->size);
    free(actual);
    free(expected);
}

int gpu_transfer(const test_buffer_t *buffer, gpu_layout_t layout, int sender)
{
    MPI_Datatype type = gpu_layout_type(layout, buffer->size);
    const uint64_t seed = gpu_prepare(buffer, sender);
    const int result =
        test_rank == sender
            ? MPI_Send(buffer->data, 1, type, 1 - sender, 0, MPI_COMM_WORLD)
            : MPI_Recv(buffer->data, 1, type, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    if (test_rank != sender && result == MPI_SUCCESS) {
        gpu_layout_expect(buffer, layout, seed);
    }
    MPI_Type_free(&type);
    return result;
}

uint64_t gpu_sum_prepare(const test_buffer_t *buffer)
{
    const uint64_t seed = gpu_prepare(buffer, 0);

    if (test_rank != 0) {
        void *zeros = test_calloc(buffer->size, 1);

        test_buffer_write(buffer, 0, zeros, buffer->size);
        free(zeros);
    }
    return seed;
}

int gpu_sum(const test_buffer_t *buffer)
{
    return MPI_Allreduce(MPI_IN_PLACE, buffer->data, (int)(buffer->size / sizeof(uint64_t)),
                         MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
}

/* A signal is a directory in the working one. The parent process tells the jobs apart. */
static void name_signal(char name[NAME_SIZE], int rank, unsigned number)
{
    snprintf(name, NAME_SIZE, "signal-%d-%d-%u", (int)getppid(), rank, number);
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
    while (access(name, F_OK) != 0) {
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

void gpu_spinner_release(const gpu_spinner_t *spinner)
{
    spinner->words[SPIN_RELEASED] = 1;
}

void *gpu_spinner_release_later(void *spinner)
{
    usleep(50000);
    gpu_spinner_release(spinner);
    return NULL;
}

void gpu_spinner_stop(const gpu_spinner_t *spinner)
{
    CHECK_EQ(CU_TRY(cuStreamQuery, spinner->stream), CUDA_ERROR_NOT_READY);
    gpu_spinner_release(spinner);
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
