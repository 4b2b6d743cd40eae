/* Device memory as another process is told of it. */
#ifndef SMIPC_DEVICE_REGION_H
#define SMIPC_DEVICE_REGION_H

#include "device/memory.h"
#include "layout/shape.h"

enum {
    SMIPC_HANDLE_SIZE = 64
};

/* What it takes to map an allocation. This lies in the segment, since it is needed only once. */
typedef struct smipc_allocation {
    uint64_t id; /* never repeats within the owner, although addresses do */
    uint64_t base;
    uint64_t size;
    smipc_sharing_t sharing;
    uint64_t proof; /* the segment offset of the like for its context's proof page */
    uint8_t handle[SMIPC_HANDLE_SIZE]; /* only for cudaMalloc memory */
} smipc_allocation_t;

/* Valid while the allocation exists. */
typedef struct smipc_allocation_key {
    uint64_t id;
    uint64_t record; /* the segment offset of its smipc_allocation_t */
} smipc_allocation_key_t;

/* A device buffer as another process sees it. Addresses are the owner's. */
typedef struct smipc_region {
    uint64_t gpu; /* a digest of its UUID */
    smipc_allocation_key_t data;
    uint64_t origin;
    smipc_shape_t shape;
    uint64_t nodes; /* these two are sent only if the shape has roots */
    smipc_allocation_key_t table;
} smipc_region_t;

static inline size_t smipc_region_size(const smipc_region_t *region)
{
    if (region->shape.roots != 0) {
        return sizeof(*region);
    }
    return offsetof(smipc_region_t, shape.level) + region->shape.levels * sizeof(smipc_level_t);
}

/* How the owner answers a request for an allocation's descriptors. */
typedef enum smipc_answer {
    SMIPC_ANSWER_SENT,
    SMIPC_ANSWER_LATER, /* the socket is full */
    SMIPC_ANSWER_NEVER
} smipc_answer_t;

/* What this layer has to tell other ranks. */
typedef struct smipc_gpu_callbacks {
    /* An allocation that was offered to the local rank has been freed: for smipc_gpu_revoke. */
    void (*revoke)(int local_rank, uint64_t allocation);
    /* Its descriptors are wanted: for smipc_gpu_share, whose result is for smipc_gpu_take_answer.
     */
    void (*ask)(int local_rank, uint64_t allocation);
} smipc_gpu_callbacks_t;

#endif
