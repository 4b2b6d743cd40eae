#include "config.h"

#include "rma/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_KINDS = 16,
    LIST_SIZE = 256
};

test_memory_t rma_kind(const char *option, size_t index)
{
    char list[LIST_SIZE];
    test_memory_t kinds[MOST_KINDS];
    size_t count = 0;
    char *rest = NULL;

    snprintf(list, sizeof(list), "%s", test_option(option, "device"));
    for (const char *name = strtok_r(list, ",", &rest); name != NULL && count < MOST_KINDS;
         name = strtok_r(NULL, ",", &rest)) {
        kinds[count++] = test_memory_from_name(name);
    }
    CHECK_MSG(count != 0, "the option %s names no kind of memory", option);
    return kinds[index % count];
}

rma_flavor_t rma_flavor(void)
{
    static const char *const names[] = {"create", "dynamic", "allocate"};
    const char *name = test_option("flavor", names[RMA_CREATE]);

    for (rma_flavor_t flavor = 0; flavor < RMA_FLAVORS; flavor++) {
        if (strcmp(name, names[flavor]) == 0) {
            return flavor;
        }
    }
    FAIL("%s is no flavor of window", name);
}

static int unit_of(const rma_window_t *window, int rank)
{
    return window->flavor == RMA_DYNAMIC || rank % 2 == 0 ? 1 : 8;
}

rma_window_t rma_window_create(rma_flavor_t flavor, test_memory_t kind, size_t size)
{
    rma_window_t window = {.flavor = flavor,
                           .bases = test_calloc((size_t)test_ranks, sizeof(MPI_Aint))};
    const int unit = unit_of(&window, test_rank);

    if (flavor == RMA_CREATE) {
        window.memory = test_buffer_alloc(kind, size, 0);
        MPI_Win_create(window.memory.data, (MPI_Aint)size, unit, MPI_INFO_NULL, MPI_COMM_WORLD,
                       &window.win);
        return window;
    }

    MPI_Aint base = TEST_GUARD_SIZE / unit;

    if (flavor == RMA_ALLOCATE) {
        uint8_t *start = NULL;

        MPI_Win_allocate((MPI_Aint)size + 2 * (MPI_Aint)TEST_GUARD_SIZE, unit, MPI_INFO_NULL,
                         MPI_COMM_WORLD, (void *)&start, &window.win);
        window.memory = (test_buffer_t){TEST_PAGEABLE, start + TEST_GUARD_SIZE, .size = size};
        test_buffer_clear(&window.memory);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
        window.memory = test_buffer_alloc(kind, size, 0);
        MPI_Win_attach(window.win, window.memory.data + size / 2, (MPI_Aint)(size - size / 2));
        MPI_Win_attach(window.win, window.memory.data, (MPI_Aint)(size / 2));
        MPI_Get_address(window.memory.data, &base);
    }
    MPI_Allgather(&base, 1, MPI_AINT, window.bases, 1, MPI_AINT, MPI_COMM_WORLD);
    return window;
}

rma_window_t rma_window_of_zeros(size_t size)
{
    const rma_window_t window =
        rma_window_create(rma_flavor(), rma_kind("memory", (size_t)test_rank), size);
    void *zeros = test_calloc(size, 1);

    test_buffer_write(&window.memory, 0, zeros, size);
    free(zeros);
    MPI_Barrier(MPI_COMM_WORLD);
    return window;
}

void rma_window_free(rma_window_t *window)
{
    if (window->flavor == RMA_DYNAMIC) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_detach(window->win, window->memory.data + window->memory.size / 2);
        MPI_Win_detach(window->win, window->memory.data);
    }
    CHECK_MPI(MPI_Win_free(&window->win));
    if (window->flavor != RMA_ALLOCATE) {
        test_buffer_free(&window->memory);
    }
    free(window->bases);
}

MPI_Aint rma_at(const rma_window_t *window, int rank, size_t offset)
{
    CHECK_EQ(offset % 8, 0);
    return window->bases[rank] + (MPI_Aint)offset / unit_of(window, rank);
}

test_buffer_t rma_origin(size_t size)
{
    return test_buffer_alloc(rma_kind("origin", (size_t)test_rank), size, 0);
}

long rma_read_long(const test_buffer_t *buffer, size_t offset)
{
    long value = 0;

    test_buffer_read(buffer, offset, &value, sizeof(value));
    return value;
}

void rma_write_long(const test_buffer_t *buffer, size_t offset, long value)
{
    test_buffer_write(buffer, offset, &value, sizeof(value));
}

MPI_Group rma_group_of(int rank)
{
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group group = MPI_GROUP_NULL;

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &group);
    MPI_Group_free(&world);
    return group;
}
