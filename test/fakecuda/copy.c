/* Copies and fills, each returning as early as CUDA's rules on synchronisation allow. */
#include "config.h"

#include "fakecuda/driver.h"

#include <string.h>

/* How much pageable memory a copy to the device can set aside and so return early. */
#define STAGING_SIZE ((size_t)1 << 20)

enum place {
    ANYWHERE,
    ON_HOST,
    ON_DEVICE
};

struct side {
    uint64_t address;
    enum place declared;
    size_t pitch;
    /* Filled in by locate. */
    bool pageable;
    bool device;
    bool sync_memops;
    int gpu;
};

struct copy {
    struct fake_work work;
    struct side target;
    /* A fill has no source. */
    struct side source;
    size_t width;
    size_t height;
    unsigned char fill;
    unsigned char staged[];
};

/* The stream argument of a call that has none. */
static struct CUstream_st synchronous;

static CUresult locate(struct side *side, const struct copy *copy, struct fake_range *range)
{
    *range = (struct fake_range){side->address, side->pitch * (copy->height - 1) + copy->width};
    const struct fake_region *const region = fake_region_find(side->address);
    if (region == NULL) {
        side->pageable = true;
        return side->address == 0 || side->declared == ON_DEVICE ||
                       fake_is_device_address(side->address)
                   ? CUDA_ERROR_INVALID_VALUE
                   : CUDA_SUCCESS;
    }
    side->device = region->kind != FAKE_PINNED && region->kind != FAKE_REGISTERED;
    side->gpu = region->device;
    side->sync_memops = region->sync_memops;
    const bool cpu_faults =
        fake_is_device_address(side->address) && region->device != FAKE_HOST_DEVICE;
    if ((side->declared == ON_HOST && cpu_faults) ||
        (region->kind == FAKE_VMM && region->access_by_device == 0) ||
        range->size > fake_region_end(region) - side->address) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

static CUresult run_copy(struct fake_work *work)
{
    const struct copy *const copy = (struct copy *)work;
    char *const target = fake_cpu_view(copy->target.address);
    const char *const source = fake_cpu_view(copy->source.address);
    for (size_t row = 0; row < copy->height; row++) {
        if (source == NULL) {
            memset(target + row * copy->target.pitch, copy->fill, copy->width);
        } else {
            memmove(target + row * copy->target.pitch, source + row * copy->source.pitch,
                    copy->width);
        }
    }
    if (source != NULL) {
        *fake_link(copy->source.device ? copy->source.gpu : FAKE_HOST_DEVICE,
                   copy->target.device ? copy->target.gpu : FAKE_HOST_DEVICE) +=
            copy->width * copy->height;
    }
    return CUDA_SUCCESS;
}

/* With staged above zero, the source is read now. */
static uint64_t queue_copy(CUstream stream, const struct copy *wanted, size_t staged)
{
    struct copy *const copy = fake_allocate(sizeof(*copy) + staged);
    *copy = *wanted;
    copy->work.run = run_copy;
    copy->work.size = copy->source.pageable || copy->target.pageable ? 0 : sizeof(*copy);
    if (staged > 0) {
        memcpy(copy->staged, fake_pointer(copy->source.address), staged);
        copy->source.address = (uintptr_t)copy->staged;
        copy->work.uses[1] = (struct fake_range){0, 0};
    }
    return fake_queue_add(stream, &copy->work);
}

static CUresult copy_and_wait(CUstream stream, const struct copy *copy)
{
    fake_queue_wait(stream, queue_copy(stream, copy, 0));
    return stream->context->sticky_error;
}

/* Returns when all but the last part has landed. */
static CUresult copy_from_pageable(CUstream stream, struct copy *copy)
{
    const size_t size = copy->work.uses[1].size;
    if (size > STAGING_SIZE) {
        if (copy->height > 1) {
            return copy_and_wait(stream, copy);
        }
        copy->width = size - STAGING_SIZE;
        const CUresult result = copy_and_wait(stream, copy);
        if (result != CUDA_SUCCESS) {
            return result;
        }
        copy->source.address += copy->width;
        copy->target.address += copy->width;
        copy->width = STAGING_SIZE;
    }
    queue_copy(stream, copy, size < STAGING_SIZE ? size : STAGING_SIZE);
    return CUDA_SUCCESS;
}

static bool must_wait(const struct copy *copy, CUcontext context)
{
    if (copy->target.pageable || (copy->source.pageable && !copy->target.device)) {
        return true;
    }
    const bool from_pinned =
        copy->source.address != 0 && !copy->source.device && !copy->source.pageable;
    return copy->work.plain &&
           (!copy->target.device || from_pinned || copy->target.sync_memops ||
            copy->source.sync_memops || (context->flags & CU_CTX_SYNC_MEMOPS) != 0);
}

static CUresult submit(struct copy copy, bool is_fill, CUstream handle)
{
    copy.work.plain = handle == &synchronous;
    CUstream stream = NULL;
    CUresult result = fake_stream_resolve(copy.work.plain ? NULL : handle, &stream);
    if (result != CUDA_SUCCESS || copy.width == 0 || copy.height == 0) {
        return result;
    }
    result = locate(&copy.target, &copy, &copy.work.uses[0]);
    if (result == CUDA_SUCCESS && !is_fill) {
        result = locate(&copy.source, &copy, &copy.work.uses[1]);
    }
    if (result != CUDA_SUCCESS) {
        return result;
    }
    copy.work.width = copy.width;
    copy.work.pitches[0] = copy.height > 1 ? copy.target.pitch : 0;
    copy.work.pitches[1] = copy.height > 1 ? copy.source.pitch : 0;
    copy.work.needs_multiprocessors =
        copy.target.device &&
        (is_fill || (copy.source.device && copy.source.gpu == copy.target.gpu));
    if (fake_peer_loss == FAKE_LOSS_OF_COPIES && copy.source.device && copy.target.device &&
        copy.source.gpu != copy.target.gpu) {
        return CUDA_SUCCESS;
    }
    if (must_wait(&copy, stream->context)) {
        return copy_and_wait(stream, &copy);
    }
    if (copy.source.pageable) {
        return copy_from_pageable(stream, &copy);
    }
    queue_copy(stream, &copy, 0);
    return CUDA_SUCCESS;
}

static struct side anywhere(CUdeviceptr address)
{
    return (struct side){.address = address, .declared = ANYWHERE};
}

static struct side on_device(CUdeviceptr address)
{
    return (struct side){.address = address, .declared = ON_DEVICE};
}

static struct side on_host(const void *pointer)
{
    return (struct side){.address = (uintptr_t)pointer, .declared = ON_HOST};
}

static CUresult copy_1d(struct side target, struct side source, size_t size, CUstream stream)
{
    return submit((struct copy){.target = target, .source = source, .width = size, .height = 1},
                  false, stream);
}

CUresult cuMemcpy(CUdeviceptr target, CUdeviceptr source, size_t size)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_1d(anywhere(target), anywhere(source), size, &synchronous);
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_1d(anywhere(target), anywhere(source), size, stream);
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t size)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_1d(on_device(target), on_host(source), size, &synchronous);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_1d(on_device(target), on_host(source), size, stream);
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t size)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_1d(on_host(target), on_device(source), size, &synchronous);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_1d(on_host(target), on_device(source), size, stream);
}

CUresult cuMemcpyDtoD(CUdeviceptr target, CUdeviceptr source, size_t size)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_1d(on_device(target), on_device(source), size, &synchronous);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_1d(on_device(target), on_device(source), size, stream);
}

static struct side side_2d(CUmemorytype type, const void *host, CUdeviceptr device, size_t pitch,
                           size_t offset)
{
    struct side side = type == CU_MEMORYTYPE_HOST     ? on_host(host)
                       : type == CU_MEMORYTYPE_DEVICE ? on_device(device)
                                                      : anywhere(device);
    side.address += offset;
    side.pitch = pitch;
    return side;
}

static CUresult copy_2d(const CUDA_MEMCPY2D *shape, CUstream stream)
{
    if (shape->srcPitch > INT32_MAX || shape->dstPitch > INT32_MAX ||
        (shape->Height > 1 &&
         (shape->srcPitch < shape->WidthInBytes || shape->dstPitch < shape->WidthInBytes))) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    const struct copy copy = {
        .target = side_2d(shape->dstMemoryType, shape->dstHost, shape->dstDevice, shape->dstPitch,
                          shape->dstY * shape->dstPitch + shape->dstXInBytes),
        .source = side_2d(shape->srcMemoryType, shape->srcHost, shape->srcDevice, shape->srcPitch,
                          shape->srcY * shape->srcPitch + shape->srcXInBytes),
        .width = shape->WidthInBytes,
        .height = shape->Height};
    return submit(copy, false, stream);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *shape)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_2d(shape, &synchronous);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *shape, CUstream stream)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return copy_2d(shape, stream);
}

static CUresult fill(CUdeviceptr target, unsigned char value, size_t size, CUstream stream)
{
    return submit(
        (struct copy){.target = on_device(target), .width = size, .height = 1, .fill = value}, true,
        stream);
}

CUresult cuMemsetD8(CUdeviceptr target, unsigned char value, size_t size)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return fill(target, value, size, &synchronous);
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return fill(target, value, size, stream);
}
