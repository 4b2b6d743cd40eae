#include "config.h"

#include "stream/loans.h"

#include "gpu/gpu.h"
#include "shm/segment.h"
#include "stream/watch.h"
#include "util/tuning.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    SERIALS = 1 << (64 - SMIPC_SERIAL_SHIFT),
    LOCAL_RANK_BITS = 16 /* in a key, below the followers and the allocation's id */
};

typedef struct loan {
    smipc_allocation_key_t allocation;
    uint64_t key;
    uint64_t context;
    uint64_t base;
    uint64_t size;
    uint32_t serial;          /* counts the slot's loans */
    _Atomic bool is_captured; /* so a kernel may look for it after its memory has gone */
} loan_t;

typedef struct request_header {
    smipc_header_t header;
    uint32_t serial;
    uint64_t gpu;
    smipc_allocation_key_t allocation;
    uint64_t context;
    uint64_t word; /* a segment offset */
} request_header_t;

typedef struct request {
    ucs_list_link_t link;
    request_header_t header;
    int local_rank;
    uint64_t due;
    bool needs_owner; /* to send descriptors */
} request_t;

UCS_LIST_HEAD(smipc_loan_requests);

static uint8_t request_type;
static smipc_chunk_t *words;
static _Atomic uint64_t *answers; /* those words */
static loan_t *loans;             /* by slot */
static smipc_map_t by_key;
static uint32_t next_slot;
static size_t slots_used;
static UCS_LIST_HEAD(all_copies);
/* Frees are heard without the engine's lock. So this guards changes to `loans`, and to the words.
 */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    smipc_require(pthread_mutex_lock(&mutex) == 0, "pthread_mutex_lock");
}

static void unlock(void)
{
    smipc_require(pthread_mutex_unlock(&mutex) == 0, "pthread_mutex_unlock");
}

static void end_loan(size_t slot)
{
    const smipc_loan_copies_t *each = NULL;

    if (atomic_exchange(&answers[slot], 0) == 0 || !loans[slot].is_captured) {
        return;
    }
    ucs_list_for_each(each, &all_copies, link)
    {
        if (!smipc_user_stream_clear_now(each->stream, each->address + slot * sizeof(*answers))) {
            smipc_watch_fail(each->watch, SMIPC_FAILURE_STALE_LOAN);
        }
    }
}

void smipc_loans_add_copies(smipc_loan_copies_t *copies)
{
    lock();
    ucs_list_add_tail(&all_copies, &copies->link);
    unlock();
}

void smipc_loans_remove_copies(smipc_loan_copies_t *copies)
{
    lock();
    ucs_list_del(&copies->link);
    unlock();
}

static void on_free(uint64_t address, size_t size)
{
    lock();
    for (size_t slot = 0; slot < slots_used; slot++) {
        if (loans[slot].base < address + smipc_max(size, 1) &&
            address < loans[slot].base + loans[slot].size) {
            end_loan(slot);
        }
    }
    unlock();
}

static void on_request(const smipc_arrival_t *arrival)
{
    request_t *request = smipc_allocate(sizeof(*request));

    *request = (request_t){.local_rank = arrival->endpoint->local_rank};
    memcpy(&request->header, arrival->header, sizeof(request->header));
    ucs_list_add_tail(&smipc_loan_requests, &request->link);
}

void smipc_loans_start(void)
{
    request_type = smipc_am_register(on_request);
}

void smipc_loans_stop(void)
{
    request_t *each = NULL;
    request_t *next = NULL;

    ucs_list_for_each_safe(each, next, &smipc_loan_requests, link)
    {
        free(each);
    }
    ucs_list_head_init(&smipc_loan_requests);
    lock();
    slots_used = 0;
    unlock();
    next_slot = 0;
    smipc_map_clear(&by_key, NULL);
    smipc_pool_put(words);
    free(loans);
    words = NULL;
    loans = NULL;
}

uint64_t smipc_loan_words(void)
{
    if (words == NULL) {
        words = smipc_segment_get_chunk(SMIPC_LOANS * sizeof(uint64_t));
        loans = smipc_allocate_zeroed(SMIPC_LOANS * sizeof(*loans));
        answers = memset(smipc_segment_at(words->address), 0, SMIPC_LOANS * sizeof(uint64_t));
        smipc_gpu_listen_to_frees(on_free);
    }
    return words->address;
}

/* A buffer may span several VMM mappings, and only the hook tells that a later one has been
 * replaced. A pool's allocations are mostly gone before a peer has mapped them. A table of blocks
 * would have to be mapped too, and is read quicker by its owner. */
bool smipc_is_lendable(const smipc_buffer_t *buffer)
{
    const smipc_gpu_memory_t *memory = &buffer->memory;

    return buffer->on_device && smipc_settings.ipc_cache &&
           (memory->sharing == SMIPC_SHARED_BY_HANDLE ||
            (memory->sharing == SMIPC_SHARED_BY_VMM && !memory->may_be_on_host &&
             smipc_gpu_hears_frees())) &&
           (buffer->layout == NULL || buffer->shape.roots == 0);
}

static bool has_ended(const loan_t *loan)
{
    return answers[loan - loans] == 0 ||
           ((const smipc_allocation_t *)smipc_segment_at(loan->allocation.record))->id !=
               loan->allocation.id;
}

/* NULL if none is found among the next few, which keeps a full table from costing much. */
static loan_t *take_slot(void)
{
    for (size_t tries = 0; tries < SMIPC_LOANS / 64; tries++) {
        loan_t *loan = &loans[next_slot++ % SMIPC_LOANS];

        if (has_ended(loan)) {
            smipc_map_take(&by_key, loan->key);
            return loan;
        }
    }
    return NULL;
}

/* The rank's watchdog, or its next enqueued call, then sees to it. */
static void ask_for_progress(int local_rank)
{
    smipc_segment.header->ranks[local_rank].has_loan_work = true;
}

static void open_loan(loan_t *loan, uint64_t key, const smipc_region_t *region, uint64_t end,
                      const smipc_borrower_t *borrower)
{
    const smipc_allocation_t *record = smipc_segment_at(region->data.record);
    const size_t slot = (size_t)(loan - loans);
    const uint32_t serial = loan->serial % (SERIALS - 1) + 1;
    const request_header_t request = {{request_type, 0, sizeof(request)},
                                      serial,
                                      region->gpu,
                                      region->data,
                                      borrower->context,
                                      words->address + slot * sizeof(*answers)};

    lock();
    *loan = (loan_t){region->data,
                     key,
                     borrower->context,
                     record->base,
                     smipc_max(record->size, end - record->base),
                     serial,
                     false};
    answers[slot] = (uint64_t)serial << SMIPC_SERIAL_SHIFT;
    slots_used = smipc_max(slots_used, slot + 1);
    unlock();
    *smipc_map_insert(&by_key, key) = loan;
    smipc_peer_send(borrower->peer, &request.header, NULL);
    ask_for_progress(borrower->peer->endpoint.local_rank);
}

smipc_loan_ref_t smipc_lend(const smipc_buffer_t *buffer, uint64_t address,
                            const smipc_borrower_t *borrower, bool is_captured)
{
    const int local_rank = borrower->peer->endpoint.local_rank;
    smipc_region_t region;

    if ((is_captured && !smipc_gpu_hears_frees()) ||
        smipc_gpu_export(buffer, local_rank, &region) == 0) {
        return (smipc_loan_ref_t){0};
    }

    const uint64_t key = (region.data.id << SMIPC_FOLLOWER_BITS | region.data.followers)
                             << LOCAL_RANK_BITS |
                         (uint64_t)local_rank;
    loan_t *loan = smipc_map_find(&by_key, key);

    if (loan != NULL ? has_ended(loan) : (loan = take_slot()) != NULL) {
        open_loan(loan, key, &region, buffer->memory.end, borrower);
    }
    if (loan == NULL || loan->context != borrower->context) {
        return (smipc_loan_ref_t){0};
    }

    if (is_captured) {
        loan->is_captured = true;
    }

    const uint32_t slot = (uint32_t)(loan - loans);
    const uint64_t base = is_captured ? 0 : smipc_loan_base(answers[slot], loan->serial);

    return base != 0 ? (smipc_loan_ref_t){.address = base + (address - loan->base)}
                     : (smipc_loan_ref_t){address - loan->base, loan->serial, slot};
}

/* True if it needs no other try. A loan that is refused stays unanswered. */
static bool serve(request_t *request, uint64_t now)
{
    const request_header_t *header = &request->header;
    uint64_t asked = (uint64_t)header->serial << SMIPC_SERIAL_SHIFT;
    uint64_t base = 0;
    smipc_gpu_context_t *context = (smipc_gpu_context_t *)(uintptr_t)header->context;
    const smipc_map_result_t result =
        smipc_context_is_alive(context)
            ? smipc_gpu_borrow(context, request->local_rank, header->gpu, header->allocation, &base)
            : SMIPC_MAP_REFUSED;
    const uint64_t answer = asked | base / SMIPC_LOAN_UNIT;

    if (result == SMIPC_MAPPED && smipc_loan_base(answer, header->serial) == base) {
        /* The loan may have ended by now. */
        atomic_compare_exchange_strong((_Atomic uint64_t *)smipc_segment_at(header->word), &asked,
                                       answer);
    } else if (result == SMIPC_MAP_BLOCKED) {
        request->due = now + smipc_tuning.stream_loan_retry;
    }
    request->needs_owner |= result == SMIPC_MAP_PENDING;
    return result != SMIPC_MAP_BLOCKED && result != SMIPC_MAP_PENDING;
}

int smipc_loans_serve(uint64_t now)
{
    request_t *each = NULL;
    request_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(each, next, &smipc_loan_requests, link)
    {
        if (each->due <= now && serve(each, now)) {
            ucs_list_del(&each->link);
            free(each);
            events++;
        } else if (each->needs_owner) {
            ask_for_progress(each->local_rank);
            ask_for_progress(smipc_segment.self);
        }
    }
    return events;
}
