/* The import cache against a table of every allocation that there can be. */
#include "config.h"

#include "gpu/cuda/ipc/import_cache.h"
#include "unit/unit.h"

enum {
    LOCAL_RANKS = 3,
    IDS = 8,
    ENTRIES = LOCAL_RANKS * IDS,
    ADDRESSES = 64,
    LARGEST = 16,
    ROUNDS = 200,
    STEPS = 500
};

typedef struct {
    smipc_import_t *import; /* NULL if it is not cached */
    smipc_import_t expected;
    size_t released_at;
} entry_t;

typedef struct {
    smipc_import_cache_t cache;
    entry_t entries[ENTRIES];
    size_t entry_limit;
    size_t byte_limit;
} model_t;

/* Any unused stale mapping may go first. Then the least recently used, while over a limit. */
static void expect_victim(const model_t *model, const smipc_import_t *victim, size_t incoming)
{
    const entry_t *oldest = NULL;
    size_t count = incoming != 0 ? 1 : 0;
    size_t bytes = 0;
    bool has_stale = false;

    for (const entry_t *entry = model->entries; entry < model->entries + ENTRIES; entry++) {
        if (entry->import == NULL) {
            continue;
        }
        count++;
        bytes += entry->expected.allocation.size;
        if (entry->expected.users != 0) {
            CHECK(victim != entry->import);
        } else if (entry->expected.is_stale) {
            has_stale = true;
        } else if (oldest == NULL || entry->released_at < oldest->released_at) {
            oldest = entry;
        }
    }
    CHECK_EQ(model->cache.bytes, bytes);
    if (has_stale) {
        CHECK(victim != NULL && victim->is_stale);
    } else if (oldest != NULL &&
               (count > model->entry_limit || bytes + incoming > model->byte_limit)) {
        CHECK(victim == oldest->import);
    } else {
        CHECK(victim == NULL);
    }
}

static void trim(model_t *model, size_t incoming)
{
    for (;;) {
        smipc_import_t *victim = smipc_import_cache_victim(&model->cache, incoming);

        expect_victim(model, victim, incoming);
        if (victim == NULL) {
            return;
        }
        model->entries[(size_t)victim->local_rank * IDS + victim->allocation.id - 1].import = NULL;
        smipc_import_cache_remove(&model->cache, victim);
    }
}

static void expect_overlaps(const model_t *model, int local_rank, uint64_t base, uint64_t size)
{
    size_t reports[ENTRIES] = {0};
    size_t cursor = 0;
    const smipc_import_t *import = NULL;

    while ((import =
                smipc_import_cache_next_overlap(&model->cache, local_rank, base, size, &cursor))) {
        reports[(size_t)import->local_rank * IDS + import->allocation.id - 1]++;
    }
    for (size_t i = 0; i < ENTRIES; i++) {
        const smipc_import_t *expected = &model->entries[i].expected;
        bool shares_a_byte = false;

        for (uint64_t byte = base; byte < base + size; byte++) {
            shares_a_byte |= byte - expected->allocation.base < expected->allocation.size;
        }
        CHECK_EQ(reports[i], model->entries[i].import != NULL &&
                                 expected->local_rank == local_rank && shares_a_byte);
    }
}

static void play_step(model_t *model, test_random_t *random, size_t step)
{
    const size_t index = test_random_below(random, ENTRIES);
    const uint64_t action = test_random_below(random, 10);
    entry_t *entry = &model->entries[index];
    const smipc_import_t fresh = {.local_rank = (int)(index / IDS),
                                  .allocation.id = 1 + index % IDS,
                                  .allocation.base =
                                      ((uint64_t)1 << 40) + test_random_below(random, ADDRESSES),
                                  .allocation.size = 1 + test_random_below(random, LARGEST)};

    CHECK(smipc_import_cache_find(&model->cache, fresh.local_rank, fresh.allocation.id) ==
          entry->import);
    expect_overlaps(model, fresh.local_rank, fresh.allocation.base, fresh.allocation.size);
    if (entry->import == NULL) {
        if (action < 3) {
            trim(model, fresh.allocation.size);
            *entry = (entry_t){smipc_import_cache_add(&model->cache, &fresh), fresh, 0};
            entry->expected.users = 1;
        }
    } else if (action < 2) {
        smipc_import_cache_acquire(entry->import);
        entry->expected.users++;
    } else if (action == 2) {
        smipc_import_cache_mark_stale(&model->cache, entry->import);
        entry->expected.is_stale = true;
    } else if (action == 3) {
        trim(model, 0);
    } else if (entry->expected.users != 0) {
        smipc_import_cache_release(&model->cache, entry->import);
        entry->expected.users--;
        entry->released_at = step;
    }
    expect_victim(model, smipc_import_cache_victim(&model->cache, 0), 0);
}

void test_import_cache(void)
{
    test_random_t random = unit_random();

    for (size_t round = 0; round < ROUNDS; round++) {
        model_t model = {.entry_limit = test_random_below(&random, ENTRIES)};

        model.byte_limit = test_random_below(&random, ENTRIES * LARGEST / 2);
        smipc_import_cache_init(&model.cache, model.entry_limit, model.byte_limit);
        for (size_t step = 0; step < STEPS; step++) {
            test_describe("round %zu, step %zu", round, step);
            play_step(&model, &random, step);
        }
        for (size_t i = 0; i < ENTRIES; i++) {
            if (model.entries[i].import != NULL) {
                smipc_import_cache_remove(&model.cache, model.entries[i].import);
            }
        }
        CHECK_EQ(model.cache.bytes, 0);
        CHECK(!smipc_list_has_items(&model.cache.unused));
        smipc_map_clear(&model.cache.by_identity, NULL);
    }
}
