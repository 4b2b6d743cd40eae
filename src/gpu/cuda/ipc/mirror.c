#include "config.h"

#include "gpu/cuda/ipc/mirror.h"

#include <stdlib.h>

typedef struct smipc_mirror {
    ucs_list_link_t link;
    const smipc_gpu_context_t *context; /* each has imports of its own */
    int local_rank;
    uint64_t their_base;
    uint64_t size;
    CUdeviceptr base;
    size_t imports;
} mirror_t;

static UCS_LIST_HEAD(mirrors);

static mirror_t *find(const mirror_t *wanted)
{
    mirror_t *each = NULL;

    ucs_list_for_each(each, &mirrors, link)
    {
        if (each->context == wanted->context && each->local_rank == wanted->local_rank &&
            each->their_base == wanted->their_base && each->size == wanted->size) {
            return each;
        }
    }
    return NULL;
}

CUresult smipc_mirror_enter(const smipc_gpu_context_t *context, smipc_import_t *import,
                            uint64_t *address)
{
    mirror_t wanted = {.context = context,
                       .local_rank = import->local_rank,
                       .their_base = import->allocation.vmm.reserved_base,
                       .size = import->allocation.vmm.reserved_size};
    mirror_t *mirror = find(&wanted);

    if (mirror == NULL) {
        const CUresult result = smipc_cuda.cuMemAddressReserve(&wanted.base, wanted.size, 0, 0, 0);

        if (result != CUDA_SUCCESS) {
            return result;
        }
        mirror = smipc_allocate(sizeof(*mirror));
        *mirror = wanted;
        ucs_list_add_head(&mirrors, &mirror->link);
    }
    mirror->imports++;
    import->mirror = mirror;
    *address = mirror->base + (import->allocation.base - mirror->their_base);
    return CUDA_SUCCESS;
}

void smipc_mirror_leave(smipc_import_t *import)
{
    mirror_t *mirror = import->mirror;

    import->mirror = NULL;
    if (--mirror->imports == 0) {
        SMIPC_CUDA_TRY(cuMemAddressFree, mirror->base, mirror->size);
        ucs_list_del(&mirror->link);
        free(mirror);
    }
}
