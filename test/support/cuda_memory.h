/* What buffer.c needs from CUDA. */
#ifndef SMIPC_TEST_CUDA_MEMORY_H
#define SMIPC_TEST_CUDA_MEMORY_H

#include "support/buffer.h"

/* Takes kind and capacity. Returns where the capacity asked for begins, at or after base. */
uint8_t *test_cuda_alloc(test_buffer_t *buffer);
void test_cuda_free(const test_buffer_t *buffer);
void test_cuda_upload(const test_buffer_t *buffer, void *target, const void *source, size_t size);
void test_cuda_download(const test_buffer_t *buffer, void *target, const void *source, size_t size);

#endif
