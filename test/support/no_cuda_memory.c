#include "config.h"

#include "support/check.h"
#include "support/cuda_memory.h"

static _Noreturn void skip(const test_buffer_t *buffer)
{
    test_skip("%s memory needs a build with the CUDA Toolkit", test_memory_name(buffer->kind));
}

uint8_t *test_cuda_alloc(test_buffer_t *buffer)
{
    skip(buffer);
}

void test_cuda_free(const test_buffer_t *buffer)
{
    skip(buffer);
}

void test_cuda_upload(const test_buffer_t *buffer, void *target, const void *source, size_t size)
{
    (void)target, (void)source, (void)size;
    skip(buffer);
}

void test_cuda_download(const test_buffer_t *buffer, void *target, const void *source, size_t size)
{
    (void)target, (void)source, (void)size;
    skip(buffer);
}
