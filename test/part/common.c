#include "config.h"

#include "part/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static test_memory_t kind_for(size_t turn)
{
    char names[128];
    test_memory_t kinds[TEST_MEMORY_KINDS] = {TEST_PAGEABLE};
    char *rest = NULL;
    size_t count = 0;

    snprintf(names, sizeof(names), "%s", test_option("memory", "device"));
    for (const char *name = strtok_r(names, ",", &rest); name != NULL && count < TEST_COUNT(kinds);
         name = strtok_r(NULL, ",", &rest)) {
        kinds[count++] = test_memory_from_name(name);
    }
    CHECK(count != 0);
    return kinds[turn % count];
}

end_t end_open_to(int peer, bool is_send, size_t turn, size_t size, end_shape_t shape, int tag,
                  MPI_Comm comm)
{
    const size_t unit = shape.unit != 0 ? shape.unit : 1;
    const MPI_Count count = (MPI_Count)(size / unit / (size_t)shape.partitions);
    end_t end = {test_buffer_alloc(kind_for(turn + (size_t)test_rank + (is_send ? 0 : turn / 2)),
                                   shape.unit != 0 ? 2 * size : size, 0),
                 shape, size, MPI_REQUEST_NULL};
    MPI_Datatype block = MPI_DATATYPE_NULL;
    MPI_Datatype type = MPI_DATATYPE_NULL;

    MPI_Type_contiguous((int)unit, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)(unit + shape.unit), &type);
    MPI_Type_commit(&type);
    CHECK_MPI(is_send ? MPI_Psend_init(end.buffer.data, shape.partitions, count, type, peer, tag,
                                       comm, MPI_INFO_NULL, &end.request)
                      : MPI_Precv_init(end.buffer.data, shape.partitions, count, type, peer, tag,
                                       comm, MPI_INFO_NULL, &end.request));
    MPI_Type_free(&type);
    MPI_Type_free(&block);
    return end;
}

end_t end_open(bool is_send, size_t turn, size_t size, end_shape_t shape, int tag, MPI_Comm comm)
{
    return end_open_to((test_rank + (is_send ? 1 : test_ranks - 1)) % test_ranks, is_send, turn,
                       size, shape, tag, comm);
}

void end_close(end_t *end)
{
    if (end->request != MPI_REQUEST_NULL) {
        CHECK_MPI(MPI_Request_free(&end->request));
    }
    test_buffer_free(&end->buffer);
}

static size_t place_of(const end_t *end, size_t position)
{
    return position + (end->shape.unit != 0 ? position / end->shape.unit * end->shape.unit : 0);
}

static uint8_t *image_of(const end_t *end, unsigned round)
{
    uint8_t *image = memset(test_calloc(end->buffer.size + 1, 1), TEST_BLANK, end->buffer.size);

    for (size_t i = 0; i < end->size; i++) {
        image[place_of(end, i)] = part_byte(i, round);
    }
    return image;
}

void end_fill(const end_t *end, unsigned round)
{
    uint8_t *image = image_of(end, round);

    test_buffer_write(&end->buffer, 0, image, end->buffer.size);
    free(image);
}

static void expect_range(const end_t *end, size_t first, size_t size, unsigned round)
{
    uint8_t *image = image_of(end, round);
    uint8_t *found = test_buffer_snapshot(&end->buffer);

    test_bytes_expect(found + first, image + first, size);
    free(found);
    free(image);
}

void end_expect(const end_t *end, unsigned round)
{
    expect_range(end, 0, end->buffer.size, round);
}

void end_expect_partition(const end_t *end, int partition, unsigned round)
{
    const size_t size = end->buffer.size / (size_t)end->shape.partitions;

    expect_range(end, (size_t)partition * size, size, round);
}

MPI_Comm lenient_comm(void)
{
    MPI_Comm comm = MPI_COMM_NULL;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_MPI(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    return comm;
}
