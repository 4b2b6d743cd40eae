#include "config.h"

#include "coll/choice.h"

#include "coll/algorithms/table.h"
#include "util/assert.h"
#include "util/settings.h"
#include "util/text.h"

#include <stdio.h>
#include <string.h>

smipc_overrides_t smipc_overrides;

/* Either end may be left out, as in ":1m-", which UCC writes as ":1m-inf". */
static bool take_sizes(const char **text, uint64_t *least, uint64_t *most)
{
    *least = 0;
    *most = UINT64_MAX;
    if (!smipc_take_character(text, ':')) {
        return true;
    }
    smipc_take_number(text, SMIPC_UNIT_BYTES, least);
    if (!smipc_take_character(text, '-')) {
        return false;
    }
    if (!smipc_take_word(text, "inf", ",;")) {
        smipc_take_number(text, SMIPC_UNIT_BYTES, most);
    }
    return *least <= *most;
}

static bool take_override(const char **text)
{
    const size_t index = smipc_overrides.count;

    for (size_t row = 0; smipc_algorithms[row] != NULL && index < SMIPC_OVERRIDES_MAX; row++) {
        if (smipc_take_word(text, smipc_algorithms[row]->name, ":,;")) {
            smipc_overrides.entry[smipc_overrides.count++].row = row;
            return take_sizes(text, &smipc_overrides.entry[index].least,
                              &smipc_overrides.entry[index].most);
        }
    }
    return false;
}

bool smipc_overrides_set(const char *text)
{
    const char *rest = text;
    bool is_valid = true;
    char names[512] = "";

    memset(&smipc_overrides, 0, sizeof(smipc_overrides));
    while (is_valid && *(rest += strspn(rest, ",; \t")) != '\0') {
        is_valid = take_override(&rest);
    }
    if (!is_valid) {
        for (size_t row = 0; smipc_algorithms[row] != NULL; row++) {
            snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s%s",
                     row != 0 ? ", " : "", smipc_algorithms[row]->name);
        }
        smipc_warn("bad-algorithms", text, SMIPC_OVERRIDES_MAX, names);
    }
    return is_valid;
}

/* `is_faster` is asked first, since it soon turns small calls away. */
static bool suits(const smipc_algorithm_t *algorithm, const smipc_problem_t *problem, bool is_named)
{
    return (algorithm->patterns & SMIPC_PATTERN(problem->pattern)) != 0 &&
           (algorithm->within_node != NULL) == (problem->plan != NULL) &&
           (is_named || algorithm->is_faster == NULL || algorithm->is_faster(problem)) &&
           (algorithm->applies == NULL || algorithm->applies(problem));
}

static size_t find_row(const smipc_problem_t *problem)
{
    for (size_t i = 0; i < smipc_overrides.count; i++) {
        if (problem->size >= smipc_overrides.entry[i].least &&
            problem->size <= smipc_overrides.entry[i].most &&
            suits(smipc_algorithms[smipc_overrides.entry[i].row], problem, true)) {
            return smipc_overrides.entry[i].row;
        }
    }
    for (size_t row = 0;; row++) {
        const smipc_algorithm_t *algorithm = smipc_algorithms[row];

        SMIPC_ASSERT(algorithm != NULL);
        if (suits(algorithm, problem, false)) {
            return row;
        }
    }
}

size_t smipc_choose_algorithm(const smipc_problem_t *problem)
{
    const size_t row = find_row(problem);

    if (smipc_settings.verbose >= SMIPC_VERBOSE_CHOICES) {
        fprintf(stderr, "smipc: rank %u: algorithm %s for %zu bytes\n",
                (unsigned)smipc_runtime.self, smipc_algorithms[row]->name, (size_t)problem->size);
    }
    return row;
}
