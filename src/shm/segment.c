#include "config.h"

#include "shm/segment.h"

#include "shm/ptracer.h"
#include "util/settings.h"
#include "util/tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RING_BUDGET_LIMIT = 64 * SMIPC_MIB /* of the rings that the eager limit may ask for one rank */
};

smipc_segment_t smipc_segment;

static int descriptor = -1;
static smipc_pool_t chunks;

static size_t choose_ring_capacity(size_t local_size)
{
    size_t capacity = SMIPC_CACHE_LINE;

    while (capacity < smipc_tuning.ring_size_min ||
           (capacity < smipc_tuning.ring_size_max &&
            2 * capacity * local_size <= smipc_tuning.ring_budget)) {
        capacity *= 2;
    }
    while (capacity < 4 * smipc_settings.eager_limit) {
        capacity *= 2;
        if (capacity * local_size > RING_BUDGET_LIMIT) {
            smipc_fatal("eager-limit-too-large", smipc_settings.eager_limit, local_size,
                        capacity / 8);
        }
    }
    return capacity;
}

static size_t ring_offset(int from, int to)
{
    const size_t local_size = (size_t)smipc_segment.local_size;

    return sizeof(smipc_segment_header_t) + local_size * sizeof(smipc_local_rank_t) +
           ((size_t)to * local_size + (size_t)from) *
               (sizeof(smipc_ring_t) + smipc_segment.ring_capacity);
}

static size_t fixed_size(void)
{
    return ring_offset(0, smipc_segment.local_size);
}

/* Touching a page that could not be had would raise SIGBUS, so every page is reserved first. */
static void reserve(size_t offset, size_t size)
{
    struct rlimit limit;
    int error = EFBIG; /* reported here, since the kernel would raise SIGXFSZ */

    smipc_require(getrlimit(RLIMIT_FSIZE, &limit) == 0, "getrlimit");
    if (offset + size <= limit.rlim_cur) {
        do {
            error = posix_fallocate(descriptor, (off_t)offset, (off_t)size);
        } while (error == EINTR);
    }
    if (error != 0) {
        smipc_fatal("no-shared-memory-left", size, strerror(error));
    }
}

static void *map(size_t offset, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, (off_t)offset);

    smipc_require(memory != MAP_FAILED, "mmap");
    return memory;
}

static bool append_slab(smipc_pool_t *pool, uint64_t *offset)
{
    *offset = smipc_round_up(fixed_size(), pool->block_size) +
              pool->block_size * atomic_fetch_add(&smipc_segment.header->slabs, 1);
    reserve(*offset, pool->block_size);
    return true;
}

static void create_and_share(const smipc_fd_address_t *fd_addresses, const bool *shares)
{
    descriptor = memfd_create("smipc", MFD_CLOEXEC);
    smipc_require(descriptor >= 0, "memfd_create");
    smipc_require(fchmod(descriptor, S_IRUSR | S_IWUSR) == 0, "fchmod");
    reserve(0, ring_offset(0, 0));
    for (int i = smipc_segment.self + 1; i < smipc_segment.local_size; i++) {
        if (shares[i]) {
            smipc_fd_send(&fd_addresses[i], descriptor);
        }
    }
}

void smipc_segment_join(const smipc_fd_address_t *fd_addresses, int count, int self, bool *shares)
{
    pid_t *peers = smipc_allocate_zeroed((size_t)count * sizeof(*peers));
    bool leads = true;

    smipc_segment = (smipc_segment_t){
        .local_size = count, .self = self, .ring_capacity = choose_ring_capacity((size_t)count)};
    chunks = (smipc_pool_t){.block_size = SMIPC_SLAB_SIZE, .grow = append_slab};
    for (int i = 0; i < count; i++) {
        shares[i] = i == self || smipc_fd_passing_can_reach(&fd_addresses[i], &peers[i]);
        leads = leads && !(shares[i] && i < self);
    }
    if (smipc_settings.single_copy) {
        smipc_ptracer_admit(peers, count); /* before this rank is ready, and a peer may try */
    }
    free(peers);
    if (leads) {
        create_and_share(fd_addresses, shares);
    } else {
        descriptor = smipc_fd_receive(&fd_addresses[self]);
    }

    /* Each rank reserves the rings that it polls, which puts them on its NUMA node. */
    reserve(ring_offset(0, self), ring_offset(0, self + 1) - ring_offset(0, self));
    smipc_segment.header = map(0, fixed_size());

    smipc_local_rank_t *ranks = smipc_segment.header->ranks;
    static uint64_t canary;

    canary = fd_addresses[self].name[0] | 1;
    ranks[self].pid = getpid();
    ranks[self].canary = canary;
    ranks[self].canary_address = (uintptr_t)&canary;
    ranks[self].fd_address = fd_addresses[self];
    atomic_store(&ranks[self].ready, 1);
    for (int i = 0; i < count; i++) {
        while (shares[i] && atomic_load(&ranks[i].ready) == 0) {
            sched_yield();
        }
    }
}

void smipc_segment_leave(void)
{
    smipc_fd_passing_close();
    if (smipc_segment.header != NULL) {
        smipc_pool_reset(&chunks);
        for (size_t i = 0; i < smipc_segment.slab_count; i++) {
            if (smipc_segment.slabs[i] != NULL) {
                smipc_segment_unmap_slab(smipc_segment.slabs[i]);
            }
        }
        free(smipc_segment.slabs);
        smipc_require(munmap(smipc_segment.header, fixed_size()) == 0, "munmap");
        smipc_require(close(descriptor) == 0, "close");
        smipc_segment = (smipc_segment_t){0};
    }
}

smipc_ring_end_t smipc_segment_ring(int from, int to)
{
    return (smipc_ring_end_t){
        .ring = (smipc_ring_t *)((char *)smipc_segment.header + ring_offset(from, to)),
        .capacity = smipc_segment.ring_capacity,
    };
}

smipc_chunk_t *smipc_segment_get_chunk(size_t size)
{
    return smipc_pool_get(&chunks, size);
}

uint64_t smipc_segment_reserve(size_t size)
{
    return smipc_pool_retire(smipc_segment_get_chunk(size));
}

void *smipc_segment_map_slab(uint64_t offset)
{
    return map(offset - offset % SMIPC_SLAB_SIZE, SMIPC_SLAB_SIZE);
}

void smipc_segment_unmap_slab(void *slab)
{
    smipc_require(munmap(slab, SMIPC_SLAB_SIZE) == 0, "munmap");
}

void *smipc_segment_first_at(uint64_t offset)
{
    const size_t index = offset / SMIPC_SLAB_SIZE;

    if (index >= smipc_segment.slab_count) {
        smipc_segment.slabs =
            smipc_reallocate(smipc_segment.slabs, (index + 1) * sizeof(*smipc_segment.slabs));
    }
    while (index >= smipc_segment.slab_count) {
        smipc_segment.slabs[smipc_segment.slab_count++] = NULL;
    }
    smipc_segment.slabs[index] = smipc_segment_map_slab(offset);
    return smipc_segment.slabs[index] + offset % SMIPC_SLAB_SIZE;
}
