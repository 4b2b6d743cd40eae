#include "config.h"

#include "coll/image.h"

#include <stdlib.h>
#include <string.h>

size_t type_size(MPI_Datatype type)
{
    int size = 0;
    MPI_Type_size(type, &size);
    return (size_t)size;
}

size_t type_extent(MPI_Datatype type)
{
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    return (size_t)extent;
}

image_t image_create(size_t span, size_t offset)
{
    image_t image = {.size = IMAGE_MARGIN + offset + span + IMAGE_MARGIN};
    image.bytes = memset(test_calloc(image.size, 1), TEST_BLANK, image.size);
    image.origin = image.bytes + IMAGE_MARGIN + offset;
    return image;
}

void image_free(image_t *image)
{
    free(image->bytes);
    *image = (image_t){0};
}

/* Through PMPI, so that a profiler counts only the calls under test. */
void image_unpack(const image_t *image, size_t at, const void *packed, int count, MPI_Datatype type)
{
    int position = 0;
    PMPI_Unpack(packed, count * (int)type_size(type), &position, image->origin + at, count, type,
                MPI_COMM_SELF);
}

void image_fill(const image_t *image, size_t at, uint64_t seed, int count, MPI_Datatype type)
{
    const size_t size = (size_t)count * type_size(type);
    void *packed = test_calloc(size + 1, 1);
    test_pattern_fill(packed, size, seed, 0);
    image_unpack(image, at, packed, count, type);
    free(packed);
}

void *image_upload(const image_t *image, const test_buffer_t *buffer)
{
    test_buffer_write(buffer, 0, image->bytes, image->size);
    return buffer->data + (image->origin - image->bytes);
}

image_t image_download(const image_t *shape, const test_buffer_t *buffer)
{
    image_t image = {.bytes = test_calloc(shape->size, 1), .size = shape->size};
    image.origin = image.bytes + (shape->origin - shape->bytes);
    test_buffer_read(buffer, 0, image.bytes, image.size);
    return image;
}

void image_expect(const image_t *image, const test_buffer_t *buffer)
{
    image_t actual = image_download(image, buffer);
    test_bytes_expect(actual.bytes, image->bytes, image->size);
    image_free(&actual);
}
