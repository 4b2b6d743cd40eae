#include "config.h"

#include "support/buffer.h"

#include "support/check.h"
#include "support/cuda_memory.h"
#include "support/random.h"

#include <stdlib.h>
#include <string.h>

enum {
    WINDOW_SIZE = 16 << 20
};

static const char *const memory_names[TEST_MEMORY_KINDS] = {
    "host", "pinned", "registered", "device", "pool", "vmm", "managed", "vmm-fd", "pool-fd"};

/* A piece of a buffer with its guards: blank bytes, then pattern, then blank bytes. */
typedef struct {
    uint8_t *address;
    size_t size;
    size_t leading;
    size_t patterned;
    size_t position; /* of the first patterned byte in the data */
} window_t;

const char *test_memory_name(test_memory_t kind)
{
    return memory_names[kind];
}

test_memory_t test_memory_from_name(const char *name)
{
    for (int kind = 0; kind < TEST_MEMORY_KINDS; kind++) {
        if (strcmp(name, memory_names[kind]) == 0) {
            return (test_memory_t)kind;
        }
    }
    FAIL("there is no memory kind named %s", name);
}

bool test_memory_is_host(test_memory_t kind)
{
    return kind == TEST_PAGEABLE || kind == TEST_PINNED || kind == TEST_REGISTERED;
}

static size_t guarded_size(const test_buffer_t *buffer)
{
    return TEST_GUARD_SIZE + buffer->size + TEST_GUARD_SIZE;
}

test_buffer_t test_buffer_alloc(test_memory_t kind, size_t size, size_t offset)
{
    test_buffer_t buffer = {.kind = kind, .size = size};
    void *start = NULL;

    buffer.capacity = offset + guarded_size(&buffer);
    if (kind == TEST_PAGEABLE) {
        CHECK_EQ(posix_memalign(&start, TEST_GUARD_SIZE, buffer.capacity), 0);
        buffer.base = start;
    } else {
        start = test_cuda_alloc(&buffer);
    }
    buffer.data = (uint8_t *)start + offset + TEST_GUARD_SIZE;
    test_buffer_clear(&buffer);
    return buffer;
}

void test_buffer_free(test_buffer_t *buffer)
{
    if (buffer->kind == TEST_PAGEABLE) {
        free(buffer->base);
    } else {
        test_cuda_free(buffer);
    }
    *buffer = (test_buffer_t){0};
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static window_t window_at(const test_buffer_t *buffer, size_t start, size_t length)
{
    window_t window = {.address = buffer->data - TEST_GUARD_SIZE + start,
                       .size = smaller(guarded_size(buffer) - start, WINDOW_SIZE),
                       .leading = start == 0 ? TEST_GUARD_SIZE : 0};

    CHECK(length <= buffer->size);
    window.position = start + window.leading - TEST_GUARD_SIZE;
    window.patterned =
        smaller(length - smaller(length, window.position), window.size - window.leading);
    return window;
}

/* Host room for one window, or NULL where the CPU can reach the buffer itself. */
static uint8_t *alloc_scratch(const test_buffer_t *buffer)
{
    return test_memory_is_host(buffer->kind)
               ? NULL
               : test_calloc(smaller(guarded_size(buffer), WINDOW_SIZE), 1);
}

void test_buffer_fill(const test_buffer_t *buffer, uint64_t seed, size_t length)
{
    uint8_t *scratch = alloc_scratch(buffer);

    for (size_t start = 0; start < guarded_size(buffer); start += WINDOW_SIZE) {
        const window_t window = window_at(buffer, start, length);
        const size_t end = window.leading + window.patterned;
        uint8_t *bytes = scratch != NULL ? scratch : window.address;

        memset(bytes, TEST_BLANK, window.leading);
        test_pattern_fill(bytes + window.leading, window.patterned, seed, window.position);
        memset(bytes + end, TEST_BLANK, window.size - end);
        if (scratch != NULL) {
            test_cuda_upload(buffer, window.address, scratch, window.size);
        }
    }
    free(scratch);
}

void test_buffer_clear(const test_buffer_t *buffer)
{
    test_buffer_fill(buffer, 0, 0);
}

void test_buffer_expect(const test_buffer_t *buffer, uint64_t seed, size_t length)
{
    uint8_t *scratch = alloc_scratch(buffer);

    for (size_t start = 0; start < guarded_size(buffer); start += WINDOW_SIZE) {
        const window_t window = window_at(buffer, start, length);
        const size_t end = window.leading + window.patterned;
        const uint8_t *bytes = scratch != NULL ? scratch : window.address;

        if (scratch != NULL) {
            test_cuda_download(buffer, scratch, window.address, window.size);
        }
        test_blank_expect(bytes, window.leading, "the front guard");
        test_pattern_expect(bytes + window.leading, window.patterned, seed, window.position);
        test_blank_expect(bytes + end, window.size - end, "the space behind the data");
    }
    free(scratch);
}

void test_buffer_write(const test_buffer_t *buffer, size_t offset, const void *source, size_t size)
{
    CHECK(offset + size <= buffer->size);
    if (test_memory_is_host(buffer->kind)) {
        memcpy(buffer->data + offset, source, size);
    } else if (size > 0) {
        test_cuda_upload(buffer, buffer->data + offset, source, size);
    }
}

static void read_bytes(const test_buffer_t *buffer, void *target, const void *source, size_t size)
{
    if (test_memory_is_host(buffer->kind)) {
        memcpy(target, source, size);
    } else if (size > 0) {
        test_cuda_download(buffer, target, source, size);
    }
}

void test_buffer_read(const test_buffer_t *buffer, size_t offset, void *target, size_t size)
{
    CHECK(offset + size <= buffer->size);
    read_bytes(buffer, target, buffer->data + offset, size);
}

uint8_t *test_buffer_snapshot(const test_buffer_t *buffer)
{
    uint8_t *copy = test_calloc(guarded_size(buffer), 1);

    read_bytes(buffer, copy, buffer->data - TEST_GUARD_SIZE, guarded_size(buffer));
    test_blank_expect(copy, TEST_GUARD_SIZE, "the front guard");
    test_blank_expect(copy + TEST_GUARD_SIZE + buffer->size, TEST_GUARD_SIZE, "the rear guard");
    return memmove(copy, copy + TEST_GUARD_SIZE, buffer->size);
}
