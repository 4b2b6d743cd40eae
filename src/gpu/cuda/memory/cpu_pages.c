#include "config.h"

#include "gpu/cuda/memory/cpu_pages.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/copy_engines/dma.h"
#include "gpu/cuda/exec/kernel_stream.h"
#include "gpu/cuda/memory/classify.h"
#include "ucx/module.h"
#include "ucx/transport.h"
#include "util/background.h"
#include "util/tuning.h"

#include <unistd.h>

enum {
    PAGE = 64 * SMIPC_KIB, /* what GDRCopy maps */
    PAGE_BITS = 24,        /* number the pages of an allocation of up to 1 TiB */
    SAMPLE_WORDS = 16,
    SAMPLE_SIZE = SAMPLE_WORDS * sizeof(uint64_t)
};

/* The values of the tuning's gdrcopy. */
enum {
    NEVER,
    BY_GDR_COPY,
    BY_CUDA_COPY
};

/* Small allocations share a page, and each has a mapping of its own. An allocation's id never
 * repeats, so the mapping of a freed one is never found again. */
typedef struct page {
    ucs_list_link_t link;
    uint64_t key;
    uint64_t allocation;
    uint64_t inside; /* an address in both */
    uint64_t uses;
    bool is_mapped;
    smipc_uct_mapping_t mapping;
} page_t;

bool smipc_cpu_pages_are_ruled_out;

static bool has_found_driver;
static bool has_failed_to_map; /* as when the GPU can map no more; UCX reports each such try */
static const smipc_uct_module_t *uct;
static smipc_uct_transport_t *transport;
static uct_ep_h ep; /* to this process itself */
static smipc_map_t pages;
static UCS_LIST_HEAD(by_last_use);

static bool is_on_offer(void)
{
    if (!has_found_driver && !smipc_cpu_pages_are_ruled_out) {
        has_found_driver =
            smipc_tuning.gdrcopy == BY_CUDA_COPY ||
            (smipc_tuning.gdrcopy == BY_GDR_COPY && access("/dev/gdrdrv", R_OK | W_OK) == 0);
        smipc_cpu_pages_are_ruled_out = !has_found_driver;
    }
    return !smipc_cpu_pages_are_ruled_out;
}

static bool open_transport(void)
{
    static const smipc_uct_name_t gdr_copy = {"gdr_copy", "gdr_copy", "gdr_copy", "cuda"};
    static const smipc_uct_name_t cuda_copy = {"cuda_cpy", "cuda_cpy", "cuda_copy", "cuda"};
    /* UCX's own cache goes by addresses, and could hand out the mapping of freed memory. Later
     * releases want the name with its prefix, and would share the domain of the UCX lane. */
    static const char *const switches[] = {"RCACHE", "GDR_COPY_RCACHE", "GDR_COPY_SHARED_MD", NULL};
    static const smipc_uct_options_t options = {.domain_switches = switches};
    const uint64_t needed = UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_GET_SHORT;
    smipc_uct_address_t address;

    uct = smipc_ucx_module_load("smipc_uct_module", false);
    if (uct == NULL) {
        return false;
    }
    transport = uct->open(smipc_tuning.gdrcopy == BY_CUDA_COPY ? &cuda_copy : &gdr_copy, &options);
    return transport != NULL && (transport->attributes.cap.flags & needed) == needed &&
           transport->attributes.cap.put.max_short >= PAGE &&
           transport->attributes.cap.get.max_short >= PAGE &&
           uct->prepare(transport, &ep, &address) && uct->connect(transport, &ep, &address);
}

static bool copy_mapped(const smipc_uct_mapping_t *mapping, uint64_t address, void *host,
                        size_t length, bool is_write)
{
    smipc_gpu_begin_foreign_calls();

    const ucs_status_t status =
        is_write ? uct_ep_put_short(ep, host, (unsigned)length, address, mapping->key.rkey)
                 : uct_ep_get_short(ep, host, (unsigned)length, address, mapping->key.rkey);

    smipc_gpu_end_foreign_calls();
    return status == UCS_OK;
}

/* What the CPU writes must reach DMA, and what DMA writes must reach the CPU. */
static smipc_cpu_access_t compare_with_dma(smipc_gpu_context_t *context, CUstream stream,
                                           CUdeviceptr page, const smipc_uct_mapping_t *mapping)
{
    smipc_chunk_t *chunk = smipc_segment_get_chunk(SAMPLE_SIZE);
    uint64_t *pinned = smipc_segment_at(chunk->address);
    const CUdeviceptr host = smipc_context_reach(context, chunk->address);
    smipc_cpu_access_t result = host != 0 ? SMIPC_CPU_ACCESS_PROVEN : SMIPC_CPU_ACCESS_UNTRIED;

    for (int round = 0; round < 2 && result == SMIPC_CPU_ACCESS_PROVEN; round++) {
        const bool cpu_writes = round == 0;
        uint64_t words[SAMPLE_WORDS];
        uint64_t last = 0;

        for (int i = 0; i < SAMPLE_WORDS; i++) {
            words[i] = (smipc_now() + (uint64_t)i) * 0x9e3779b97f4a7c15U;
            pinned[i] = ~words[i];
        }

        bool has_copied = !cpu_writes || (copy_mapped(mapping, page, words, SAMPLE_SIZE, true) &&
                                          copy_mapped(mapping, page, &last, sizeof(last), false));
        const bool is_queued = smipc_dma_copy(stream, !cpu_writes, host, page, SAMPLE_SIZE);

        if (!SMIPC_CUDA_TRY(cuStreamSynchronize, stream) || !is_queued) {
            result = SMIPC_CPU_ACCESS_UNTRIED;
            break;
        }
        has_copied &= cpu_writes || copy_mapped(mapping, page, words, SAMPLE_SIZE, false);
        if (!has_copied || memcmp(words, pinned, SAMPLE_SIZE) != 0) {
            smipc_warn("broken-gdrcopy");
            result = SMIPC_CPU_ACCESS_NONE;
        }
    }
    smipc_pool_put(chunk);
    return result;
}

/* On memory of smipc's own. The result stays open if the GPU has none to spare. */
static smipc_cpu_access_t make_test_copy(smipc_gpu_context_t *context)
{
    smipc_cpu_access_t result = SMIPC_CPU_ACCESS_UNTRIED;
    smipc_uct_mapping_t mapping;
    CUdeviceptr memory = 0;
    CUstream stream = NULL;

    if (!SMIPC_CUDA_TRY(cuMemAlloc, &memory, SMIPC_GPU_PAGE)) {
        return result;
    }

    const CUdeviceptr page = smipc_round_up(memory, PAGE);

    if (!uct->map(transport, page, PAGE, &mapping)) {
        result = SMIPC_CPU_ACCESS_NONE;
    } else {
        if (smipc_stream_create(&stream)) {
            result = compare_with_dma(context, stream, page, &mapping);
            SMIPC_CUDA_TRY(cuStreamDestroy, stream);
        }
        uct->unmap(transport, &mapping);
    }
    smipc_context_free_later(context, memory, false);
    return result;
}

static void map_page(smipc_gpu_context_t *context, page_t *page)
{
    if (!smipc_gpu_push_context(context)) {
        return;
    }
    smipc_cpu_pages_are_ruled_out = transport == NULL && !open_transport();
    if (!smipc_cpu_pages_are_ruled_out && context->cpu_access == SMIPC_CPU_ACCESS_UNTRIED) {
        context->cpu_access = make_test_copy(context);
    }
    if (context->cpu_access == SMIPC_CPU_ACCESS_PROVEN) {
        page->is_mapped = uct->map(transport, page->inside / PAGE * PAGE, PAGE, &page->mapping);
        has_failed_to_map = !page->is_mapped;
    }
    smipc_gpu_pop_context();
}

static void drop(page_t *page)
{
    if (page->is_mapped) {
        uct->unmap(transport, &page->mapping);
    }
    smipc_map_take(&pages, page->key);
    ucs_list_del(&page->link);
    free(page);
}

static uint64_t key_of(const smipc_gpu_memory_t *memory, uint64_t address)
{
    return memory->id << PAGE_BITS | (address / PAGE - memory->base / PAGE);
}

static bool use_page(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory,
                     uint64_t address)
{
    const uint64_t key = key_of(memory, address);
    page_t *page = smipc_map_find(&pages, key);

    if (page == NULL) {
        if (kh_size(&pages) >= smipc_tuning.gdrcopy_pages) {
            drop(ucs_list_head(&by_last_use, page_t, link));
        }
        page = smipc_allocate(sizeof(*page));
        *page = (page_t){.key = key, .allocation = memory->id, .inside = address, .uses = 1};
        *smipc_map_insert(&pages, key) = page;
        ucs_list_add_tail(&by_last_use, &page->link);
        return false;
    }
    smipc_list_move_to_tail(&by_last_use, &page->link);
    /* The progress thread keeps the program out of MPI for as long as it takes. */
    if (!page->is_mapped && ++page->uses >= smipc_tuning.gdrcopy_min_uses && !has_failed_to_map &&
        !smipc_is_in_background) {
        page->uses = 0;
        map_page(context, page);
    }
    return page->is_mapped;
}

/* GDRCopy takes cudaMalloc memory whose plain copies are synchronous, as binding has made them. */
bool smipc_cpu_pages_reach(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory,
                           uint64_t address, size_t length)
{
    const uint64_t end = address + length;
    bool are_mapped = true;

    if (!is_on_offer() || context->cpu_access == SMIPC_CPU_ACCESS_NONE ||
        memory->sharing != SMIPC_SHARED_BY_HANDLE || !memory->is_ordered ||
        memory->cu_context != context->handle || end > memory->base + memory->size ||
        memory->size / PAGE + 1 >= 1U << PAGE_BITS) {
        return false;
    }
    for (; address < end && !smipc_cpu_pages_are_ruled_out; address += PAGE - address % PAGE) {
        are_mapped &= use_page(context, memory, address);
    }
    return are_mapped;
}

bool smipc_cpu_pages_copy(const smipc_gpu_memory_t *memory, uint64_t address, void *host,
                          size_t length, bool is_write)
{
    for (size_t done = 0; done < length;) {
        const page_t *page = smipc_map_find(&pages, key_of(memory, address + done));
        const size_t part = smipc_min(length - done, PAGE - (address + done) % PAGE);

        /* The page is missing if the program has freed the buffer meanwhile. */
        if (page == NULL || !page->is_mapped ||
            !copy_mapped(&page->mapping, address + done, (char *)host + done, part, is_write)) {
            return smipc_cuda_check(CUDA_ERROR_UNKNOWN, "a copy by GDRCopy");
        }
        done += part;
    }
    return true;
}

void smipc_cpu_pages_sweep(void)
{
    page_t *page = NULL;
    page_t *next = NULL;

    ucs_list_for_each_safe(page, next, &by_last_use, link)
    {
        uint64_t id = 0;

        if (page->is_mapped && smipc_memory_identify(page->inside, &id) && id != page->allocation) {
            drop(page);
        }
    }
}

void smipc_cpu_pages_stop(void)
{
    size_t cursor = 0;

    for (page_t *page; (page = smipc_map_next(&pages, &cursor)) != NULL;) {
        drop(page);
    }
    smipc_map_clear(&pages, NULL);
    if (ep != NULL) {
        uct->disconnect(ep);
    }
    if (transport != NULL) {
        uct->close(transport);
    }
    ep = NULL;
    transport = NULL;
    smipc_cpu_pages_are_ruled_out = has_found_driver = has_failed_to_map = false;
}
