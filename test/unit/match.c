/* The matcher against two arrays that are searched from the start, and what its work touches. */
#include "config.h"

#include "p2p/match.h"
#include "unit/unit.h"

#include <sys/mman.h>

enum {
    ROUNDS = 300,
    STEPS = 400,
    CROWD = 50000
};

/* Entries are in the order of their creation. */
typedef struct {
    smipc_matcher_t matcher;
    smipc_posted_t receives[STEPS];
    smipc_unexpected_t messages[STEPS];
    bool is_posted[STEPS];
    bool is_kept[STEPS];
    bool is_used[SMIPC_PATTERN_KINDS];
} model_t;

static bool fits(const smipc_posted_t *pattern, const smipc_unexpected_t *message)
{
    return (pattern->source == SMIPC_ANY || pattern->source == message->source) &&
           (pattern->tag == SMIPC_ANY ? message->tag >= 0 : pattern->tag == message->tag);
}

static void arrive(model_t *model, size_t step, int32_t source, int32_t tag)
{
    smipc_unexpected_t *message = &model->messages[step];
    const smipc_posted_t *taken = smipc_match_take_posted(&model->matcher, source, tag);

    *message = (smipc_unexpected_t){.source = source, .tag = tag};
    for (size_t i = 0; i < step; i++) {
        if (model->is_posted[i] && fits(&model->receives[i], message)) {
            CHECK(taken == &model->receives[i]);
            model->is_posted[i] = false;
            return;
        }
    }
    CHECK(taken == NULL);
    smipc_match_keep(&model->matcher, message);
    model->is_kept[step] = true;
}

static void receive(model_t *model, size_t step, int32_t source, int32_t tag, bool only_probes)
{
    smipc_posted_t *pattern = &model->receives[step];
    smipc_unexpected_t *found = smipc_match_peek(&model->matcher, source, tag);

    *pattern = (smipc_posted_t){.source = source, .tag = tag};
    for (size_t i = 0; i < step; i++) {
        if (model->is_kept[i] && fits(pattern, &model->messages[i])) {
            CHECK(found == &model->messages[i]);
            if (!only_probes) {
                smipc_match_remove(&model->matcher, found);
                model->is_kept[i] = false;
            }
            return;
        }
    }
    CHECK(found == NULL);
    if (!only_probes) {
        smipc_match_post(&model->matcher, pattern);
        model->is_posted[step] = true;
    }
}

static void take_out(model_t *model, size_t step)
{
    if (model->is_posted[step]) {
        smipc_match_withdraw(&model->matcher, &model->receives[step]);
    } else if (model->is_kept[step]) {
        smipc_match_remove(&model->matcher, &model->messages[step]);
    }
    model->is_posted[step] = model->is_kept[step] = false;
}

/* Each kind of pattern first appears at some random step, and builds its index over a backlog. */
static void play_round(model_t *model, test_random_t *random, size_t round)
{
    static const int32_t sources[] = {0, 1, INT32_MAX, 2, 65536};
    static const int32_t tags[] = {0, -2, 1, INT32_MAX, INT32_MIN, -17, 65536};
    const uint64_t source_count = 1 + test_random_below(random, TEST_COUNT(sources));
    const uint64_t tag_count = 1 + test_random_below(random, TEST_COUNT(tags));
    const uint64_t arrival_percent = 20 + test_random_below(random, 50);
    uint64_t first_step[SMIPC_PATTERN_KINDS];

    for (unsigned kind = 0; kind < SMIPC_PATTERN_KINDS; kind++) {
        first_step[kind] = test_random_size(random, 2 * STEPS);
    }
    for (size_t step = 0; step < STEPS; step++) {
        const int32_t source = sources[test_random_below(random, source_count)];
        const int32_t tag = tags[test_random_below(random, tag_count)];
        const uint64_t kind = test_random_below(random, SMIPC_PATTERN_KINDS);
        const uint64_t action = test_random_below(random, 100);

        test_describe("round %zu, step %zu", round, step);
        if (action < arrival_percent) {
            arrive(model, step, source, tag);
        } else if (action >= 90) {
            take_out(model, test_random_below(random, step + 1));
        } else if (step >= first_step[kind]) {
            model->is_used[kind] = true;
            receive(model, step, (kind & SMIPC_WILD_SOURCE) != 0 ? SMIPC_ANY : source,
                    (kind & SMIPC_WILD_TAG) != 0 ? SMIPC_ANY : tag, action >= 85);
        }
        CHECK(model->is_used[kind] || !model->matcher.indexed[kind]);
    }
}

static void expect_empty(const smipc_matcher_t *matcher)
{
    CHECK_EQ(kh_size(&matcher->posted), 0);
    CHECK_EQ(kh_size(&matcher->unexpected), 0);
    CHECK(!smipc_list_has_items(&matcher->arrivals));
    for (unsigned kind = 0; kind < SMIPC_PATTERN_KINDS; kind++) {
        CHECK_EQ(matcher->posted_count[kind], 0);
    }
}

void test_match(void)
{
    test_random_t random = unit_random();

    for (size_t round = 0; round < ROUNDS; round++) {
        model_t *model = test_calloc(1, sizeof(*model));

        smipc_matcher_init(&model->matcher);
        play_round(model, &random, round);
        for (size_t step = 0; step < STEPS; step++) {
            take_out(model, step);
        }
        expect_empty(&model->matcher);
        smipc_matcher_destroy(&model->matcher);
        free(model);
    }
}

typedef struct {
    smipc_posted_t receive;
    smipc_unexpected_t message;
} pending_t;

static void add_pending(smipc_matcher_t *matcher, pending_t *pending, int32_t number)
{
    pending->message = (smipc_unexpected_t){.source = 1 + number % 100, .tag = 1 + number / 200};
    pending->receive = (smipc_posted_t){.source = number % 2 == 0 ? SMIPC_ANY : 1000 + number % 7,
                                        .tag = CROWD + number / 4};
    smipc_match_keep(matcher, &pending->message);
    smipc_match_post(matcher, &pending->receive);
}

/* The crowd's memory is made inaccessible, so any search through it crashes. */
static void others_are_not_visited(void)
{
    static const int32_t patterns[][2] = {{0, 0}, {SMIPC_ANY, 0}, {0, SMIPC_ANY}};
    const size_t size = CROWD * sizeof(pending_t);
    pending_t *crowd = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pending_t first;
    pending_t last;
    smipc_matcher_t matcher;

    CHECK(crowd != MAP_FAILED);
    smipc_matcher_init(&matcher);
    add_pending(&matcher, &first, 0);
    for (int32_t i = 0; i < CROWD; i++) {
        add_pending(&matcher, &crowd[i], i);
    }
    add_pending(&matcher, &last, 0);
    CHECK_EQ(kh_size(&matcher.unexpected), 0);
    for (size_t i = 0; i < TEST_COUNT(patterns); i++) {
        CHECK(smipc_match_peek(&matcher, patterns[i][0], patterns[i][1]) == NULL);
    }
    CHECK(smipc_match_peek(&matcher, SMIPC_ANY, SMIPC_ANY) == &first.message);
    CHECK(smipc_match_take_posted(&matcher, 0, 0) == NULL); /* indexes the receives, once */
    CHECK_EQ(mprotect(crowd, size, PROT_NONE), 0);
    for (size_t i = 0; i < TEST_COUNT(patterns); i++) {
        smipc_posted_t receive = {.source = patterns[i][0], .tag = patterns[i][1]};
        smipc_unexpected_t message = {.source = 0, .tag = 0};

        CHECK(smipc_match_take_posted(&matcher, 0, 0) == NULL);
        smipc_match_keep(&matcher, &message);
        CHECK(smipc_match_peek(&matcher, receive.source, receive.tag) == &message);
        smipc_match_remove(&matcher, &message);
        smipc_match_post(&matcher, &receive);
        CHECK(smipc_match_take_posted(&matcher, 0, 0) == &receive);
    }
    smipc_matcher_destroy(&matcher);
    CHECK_EQ(munmap(crowd, size), 0);
}

/* The buckets that looking up every key visits, by khash's quadratic probing. */
static size_t count_probes(const smipc_map_t *map)
{
    const khint_t mask = kh_n_buckets(map) - 1;
    size_t probes = 0;

    for (khiter_t at = 0; at < kh_end(map); at++) {
        if (kh_exist(map, at)) {
            khint_t step = 0;

            for (khint_t i = smipc_hash(kh_key(map, at)) & mask; i != at; i = (i + step) & mask) {
                step++;
            }
            probes += step + 1;
        }
    }
    return probes;
}

static void regular_patterns_do_not_collide(void)
{
    static const int32_t widths[] = {1, 16, 256, CROWD};
    smipc_posted_t *receives = test_calloc(CROWD, sizeof(*receives));

    for (size_t i = 0; i < TEST_COUNT(widths); i++) {
        for (int32_t spacing = 1; spacing <= 1 << 15; spacing *= 8) {
            smipc_matcher_t matcher;

            test_describe("%d sources, tags %d apart", widths[i], spacing);
            smipc_matcher_init(&matcher);
            for (int32_t n = 0; n < CROWD; n++) {
                receives[n].source = n % widths[i];
                receives[n].tag = n / widths[i] * spacing;
                smipc_match_post(&matcher, &receives[n]);
            }
            CHECK(smipc_match_take_posted(&matcher, CROWD, 0) == NULL); /* indexes them */
            CHECK_EQ(kh_size(&matcher.posted), CROWD);
            CHECK(count_probes(&matcher.posted) < 8 * CROWD);
            smipc_matcher_destroy(&matcher);
        }
    }
    free(receives);
}

void test_match_cost(void)
{
    others_are_not_visited();
    regular_patterns_do_not_collide();
}
