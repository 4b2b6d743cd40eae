/*
 * Where device memory lives. Device addresses lie in a range that is never accessible, so the CPU
 * faults on them; the bytes are mapped at a fixed offset from it. They are System V segments that
 * are marked for removal at once: another process can attach one by number, it lasts exactly as
 * long as some process maps it, and it needs no descriptor, file or cleanup.
 */
#include "config.h"

#include "fakecuda/driver.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The lower half is for this process's allocations and the upper half for imports. */
#define ARENA_BLOCKS ((size_t)1 << 16)
#define ARENA_SIZE (ARENA_BLOCKS * FAKE_BLOCK_SIZE)
#define DEVICE_TAGS 16
#define RESERVE_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

uint64_t fake_shadow_offset;

static uint64_t arena;
static bool block_taken[ARENA_BLOCKS];
static size_t next_import_block = ARENA_BLOCKS / 2;
static size_t job_tag;
static size_t memory_total;

static uint64_t reserve_arena(void)
{
    void *const start = mmap(NULL, ARENA_SIZE + FAKE_BLOCK_SIZE, PROT_NONE, RESERVE_FLAGS, -1, 0);
    if (start == MAP_FAILED) {
        fake_abort("cannot reserve device addresses: %s", strerror(errno));
    }
    return fake_round_up((uintptr_t)start, FAKE_BLOCK_SIZE);
}

void fake_backing_start(void)
{
    arena = reserve_arena();
    fake_shadow_offset = reserve_arena() - arena;
    memory_total = fake_setting("FAKECUDA_MEMORY_MIB", 32768) << 20;

    const char *job = getenv("PMIX_NAMESPACE");
    job_tag = job == NULL ? (size_t)getpid() : 0;
    for (; job != NULL && *job != '\0'; job++) {
        job_tag = job_tag * 31 + (unsigned char)*job;
    }
}

bool fake_is_device_address(uint64_t address)
{
    return address - arena < ARENA_SIZE && arena != 0;
}

static uint64_t take_first_fit(size_t from, size_t to, size_t count, size_t alignment)
{
    size_t run = 0;
    for (size_t block = from; block < to; block++) {
        const bool can_start = (arena + block * FAKE_BLOCK_SIZE) % alignment == 0;
        run = !block_taken[block] && (run > 0 || can_start) ? run + 1 : 0;
        if (run == count) {
            memset(&block_taken[block + 1 - count], true, count);
            return arena + (block + 1 - count) * FAKE_BLOCK_SIZE;
        }
    }
    return 0;
}

uint64_t fake_addresses_take(size_t size, size_t alignment, bool import)
{
    const size_t count = size / FAKE_BLOCK_SIZE;
    if (!import) {
        return take_first_fit(0, ARENA_BLOCKS / 2, count, alignment);
    }
    uint64_t address = take_first_fit(next_import_block, ARENA_BLOCKS, count, alignment);
    if (address == 0) {
        address = take_first_fit(ARENA_BLOCKS / 2, ARENA_BLOCKS, count, alignment);
    }
    if (address != 0) {
        next_import_block = (address - arena) / FAKE_BLOCK_SIZE + count;
    }
    return address;
}

void fake_addresses_give_back(uint64_t address, size_t size)
{
    memset(&block_taken[(address - arena) / FAKE_BLOCK_SIZE], false, size / FAKE_BLOCK_SIZE);
}

/* An untouched tail of this length says which job's GPU a segment takes memory from. */
static size_t owner_tag(int device)
{
    return (job_tag * DEVICE_TAGS + (size_t)device + 1) % FAKE_BLOCK_SIZE;
}

size_t fake_memory_total(void)
{
    return memory_total;
}

size_t fake_memory_free(int device)
{
    struct shm_info totals;
    const int last_index = shmctl(0, SHM_INFO, (struct shmid_ds *)&totals);
    if (last_index < 0) {
        fake_abort("cannot list System V segments: %s", strerror(errno));
    }
    size_t used = 0;
    for (int index = 0; index <= last_index; index++) {
        struct shmid_ds segment;
        if (shmctl(index, SHM_STAT, &segment) >= 0 &&
            segment.shm_segsz % FAKE_BLOCK_SIZE == owner_tag(device)) {
            used += segment.shm_segsz - owner_tag(device);
        }
    }
    return used < memory_total ? memory_total - used : 0;
}

void *fake_segment_attach(int segment)
{
    void *const mapping = shmat(segment, NULL, 0);
    return (intptr_t)mapping == -1 ? NULL : mapping;
}

CUresult fake_segment_create(int device, size_t size, int *segment, void **anchor)
{
    if (size > fake_memory_free(device)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *segment = shmget(IPC_PRIVATE, size + owner_tag(device), IPC_CREAT | SHM_NORESERVE | 0600);
    if (*segment < 0) {
        fake_abort("cannot create a System V segment (see kernel.shmmni): %s", strerror(errno));
    }
    *anchor = fake_segment_attach(*segment);
    if (shmctl(*segment, IPC_RMID, NULL) != 0 || *anchor == NULL) {
        fake_abort("cannot attach a new System V segment: %s", strerror(errno));
    }
    return CUDA_SUCCESS;
}

void fake_segment_release(void *anchor)
{
    if (shmdt(anchor) != 0) {
        fake_abort("shmdt: %s", strerror(errno));
    }
}

bool fake_segment_map(int segment, uint64_t at, size_t size)
{
    char *const mapping = fake_segment_attach(segment);
    if (mapping == NULL) {
        return false;
    }
    struct shmid_ds status;
    /* UCX's hook on the C library's mremap loses the new address. */
    if (shmctl(segment, IPC_STAT, &status) != 0 ||
        munmap(mapping + size, status.shm_segsz - size) != 0 ||
        syscall(SYS_mremap, mapping, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, at) == -1) {
        fake_abort("cannot map device memory: %s", strerror(errno));
    }
    return true;
}

void fake_segment_unmap(uint64_t at, size_t size)
{
    if (mmap(fake_pointer(at), size, PROT_NONE, RESERVE_FLAGS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        fake_abort("cannot unmap device memory: %s", strerror(errno));
    }
}
