/* Device memory as another process is told of it. */
#ifndef SMIPC_DEVICE_REGION_H
#define SMIPC_DEVICE_REGION_H

#include "device/kernel_args.h"
#include "util/base.h"

enum {
    SMIPC_UUID_SIZE = 16,
    SMIPC_HANDLE_SIZE = 64
};

typedef struct smipc_allocation {
    uint64_t id; /* never repeats within the owner, although addresses do */
    uint64_t base;
    uint64_t size;
    uint8_t handle[SMIPC_HANDLE_SIZE];
} smipc_allocation_t;

/* A device buffer as another process sees it. Addresses are the owner's. */
typedef struct smipc_region {
    uint8_t gpu[SMIPC_UUID_SIZE];
    smipc_allocation_t data;
    smipc_view_t view;
    smipc_allocation_t table; /* holds view.nodes; sent only if the shape has roots */
} smipc_region_t;

static inline size_t smipc_region_size(const smipc_region_t *region)
{
    if (region->view.shape.roots != 0) {
        return sizeof(*region);
    }
    return offsetof(smipc_region_t, view.shape.level) +
           region->view.shape.levels * sizeof(smipc_level_t);
}

#endif
