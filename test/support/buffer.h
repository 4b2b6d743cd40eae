/* Buffers of every memory kind, with guard bytes on both sides.
 *
 * On device memory each call below costs one driver copy per 16 MiB, and may move the GPU to this
 * process's context. To try many messages, put them in one buffer and read it back once. */
#ifndef SMIPC_TEST_BUFFER_H
#define SMIPC_TEST_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    TEST_PAGEABLE,
    TEST_PINNED,     /* cudaMallocHost */
    TEST_REGISTERED, /* cudaHostRegister */
    TEST_DEVICE,     /* cudaMalloc */
    TEST_POOL,       /* cudaMallocAsync */
    TEST_VMM,        /* cuMemMap; the data straddles chunks */
    TEST_MANAGED,    /* cudaMallocManaged, 64 MiB at most */
    TEST_VMM_FD,     /* these two can be exported as descriptors */
    TEST_POOL_FD,
    TEST_MEMORY_KINDS
} test_memory_t;

enum {
    TEST_GUARD_SIZE = 256
};

typedef struct {
    test_memory_t kind;
    uint8_t *data; /* what MPI is given */
    size_t size;
    uint8_t *base; /* the allocation */
    size_t capacity;
    size_t chunk_size; /* VMM only */
    void *context;     /* the CUcontext it was allocated in */
} test_buffer_t;

/* "host", "pinned", "registered", "device", "pool", "vmm", "managed", "vmm-fd", "pool-fd". */
const char *test_memory_name(test_memory_t kind);
test_memory_t test_memory_from_name(const char *name);
bool test_memory_is_host(test_memory_t kind);

/* A blank buffer whose data begins `offset` bytes past a 256-byte boundary. CUDA kinds are made in
 * test_cuda_context(), and skip the test without a GPU. No other call here changes the context. */
test_buffer_t test_buffer_alloc(test_memory_t kind, size_t size, size_t offset);
void test_buffer_free(test_buffer_t *buffer);

/* Makes the first `length` bytes the seed's pattern and the rest blank. */
void test_buffer_fill(const test_buffer_t *buffer, uint64_t seed, size_t length);
void test_buffer_clear(const test_buffer_t *buffer);

/* Fails unless the buffer is as test_buffer_fill would leave it, guards included. */
void test_buffer_expect(const test_buffer_t *buffer, uint64_t seed, size_t length);

/* Copies that are complete on return. Offsets count from `data`. */
void test_buffer_write(const test_buffer_t *buffer, size_t offset, const void *source, size_t size);
void test_buffer_read(const test_buffer_t *buffer, size_t offset, void *target, size_t size);

/* Checks the guards and returns a host copy of the data, for the caller to free. */
uint8_t *test_buffer_snapshot(const test_buffer_t *buffer);

#endif
