/* Host pictures of a buffer: blank, with a margin at both ends, and data placed by Open MPI's own
 * datatype engine. */
#ifndef SMIPC_TEST_COLL_IMAGE_H
#define SMIPC_TEST_COLL_IMAGE_H

#include "support/job.h"

enum {
    IMAGE_MARGIN = 256
};

typedef struct {
    uint8_t *bytes;
    uint8_t *origin; /* what stands for the address that MPI is given */
    size_t size;
} image_t;

size_t type_size(MPI_Datatype type);
size_t type_extent(MPI_Datatype type);

/* Room for `span` bytes from an origin that lies `offset` bytes past an aligned address. */
image_t image_create(size_t span, size_t offset);
void image_free(image_t *image);

void image_unpack(const image_t *image, size_t at, const void *packed, int count,
                  MPI_Datatype type);
/* Places the seed's pattern. */
void image_fill(const image_t *image, size_t at, uint64_t seed, int count, MPI_Datatype type);

/* Copies the image to the start of a buffer, and returns the address of its origin there. */
void *image_upload(const image_t *image, const test_buffer_t *buffer);
/* An image of the same shape with what the buffer holds now. */
image_t image_download(const image_t *shape, const test_buffer_t *buffer);
void image_expect(const image_t *image, const test_buffer_t *buffer);

#endif
