/* One copy or reduction on the GPU, from its submission to its end. */
#ifndef SMIPC_DEVICE_COPY_H
#define SMIPC_DEVICE_COPY_H

#include "device/kernel_args.h"
#include "layout/layout.h"
#include "util/containers.h"

/* The caller sets length, done and owner. `done` runs in a later smipc_gpu_progress. */
typedef struct smipc_gpu_copy {
    size_t length;
    void (*done)(struct smipc_gpu_copy *copy);
    void *owner;
    smipc_status_t status;
    uint64_t flag;     /* the segment offset of a 64-bit word that the GPU raises ... */
    uint64_t sequence; /* ... to at least this number if, and only if, the copy succeeds */
    ucs_list_link_t link;
    smipc_view_t from;
    smipc_view_t to;
    smipc_reduction_t *reduction; /* instead of the views, unless NULL */
} smipc_gpu_copy_t;

/* Is it a copy from one run of bytes to another? */
static inline bool smipc_gpu_copy_is_contiguous(const smipc_gpu_copy_t *copy)
{
    return copy->reduction == NULL && smipc_shape_is_contiguous(&copy->from.shape) &&
           smipc_shape_is_contiguous(&copy->to.shape);
}

#endif
