#include "config.h"

#include "engine/census.h"

#include "engine/lock.h"
#include "p2p/peer.h"
#include "util/totals.h"

enum {
    VALUES_PER_PART = 40,
    /* Open MPI lets no rank get here before all are in MPI_Finalize, unless it is told to. */
    PATIENCE_SECONDS = 10
};

/* Some of one rank's totals. */
typedef struct part {
    smipc_header_t header;
    uint32_t first;
    uint64_t values[VALUES_PER_PART];
} part_t;

_Static_assert(sizeof(part_t) <= SMIPC_LARGEST_HEADER, "lanes take it");

static struct {
    uint8_t type;
    smipc_name_t root;
    unsigned members; /* 0 if this rank takes no part */
    unsigned job_size;
    unsigned counted; /* ranks, at the root */
    unsigned unsent;  /* parts, elsewhere */
} census;

static void add_part(const part_t *part)
{
    const size_t count = smipc_min(VALUES_PER_PART, SMIPC_TOTAL_COUNT - part->first);

    for (size_t i = 0; i < count; i++) {
        smipc_totals_add(part->first + i, part->values[i]);
    }
    census.counted += part->first + count == SMIPC_TOTAL_COUNT;
}

static void on_part(const smipc_arrival_t *arrival)
{
    add_part((const part_t *)arrival->header);
}

void smipc_census_start(void)
{
    memset(&census, 0, sizeof(census));
    census.type = smipc_am_register(on_part);
}

void smipc_census_join(smipc_name_t root, unsigned members, unsigned job_size)
{
    census.root = root;
    census.members = members;
    census.job_size = job_size;
}

static bool is_root(void)
{
    return census.root == smipc_runtime.self;
}

static void note_sent(void *unused, smipc_status_t status)
{
    (void)unused;
    (void)status;
    census.unsent--;
}

static void contribute(void)
{
    for (uint32_t first = 0; first < SMIPC_TOTAL_COUNT; first += VALUES_PER_PART) {
        part_t part = {.header = {census.type, 0, sizeof(part)}, .first = first};

        for (size_t i = 0; i < VALUES_PER_PART && first + i < SMIPC_TOTAL_COUNT; i++) {
            part.values[i] = smipc_totals_own(first + i);
        }
        if (is_root()) {
            add_part(&part);
        } else {
            census.unsent++;
            smipc_endpoint_send(&smipc_peer_named(census.root)->endpoint, &part.header,
                                &(smipc_payload_t){.done = note_sent});
        }
    }
}

static bool is_done(void)
{
    return is_root() ? census.counted == census.members : census.unsent == 0;
}

void smipc_census_take(void)
{
    if (census.members == 0) {
        return;
    }
    smipc_lock();
    contribute();
    smipc_unlock();

    const uint64_t deadline = smipc_now() + (uint64_t)PATIENCE_SECONDS * SMIPC_SECOND;

    while (!SMIPC_LOCKED(is_done()) && smipc_now() < deadline) {
        smipc_mpi_callbacks.progress();
    }
}

void smipc_census_print(void)
{
    if (census.counted != 0) {
        smipc_totals_print(census.counted, census.job_size);
    }
}
