#include "config.h"

#include "util/tuning.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((uint64_t)SMIPC_KIB)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define US ((uint64_t)SMIPC_US)
#define MS (1000 * US)
#define S (1000 * MS)
#define HOUR (3600 * S)

enum {
    SUFFIXES = 4,
    VALUE_TEXT_SIZE = 32
};

typedef struct unit {
    const char *name;
    struct {
        const char *text;
        uint64_t factor;
    } suffixes[SUFFIXES]; /* the largest first */
} unit_t;

/* A time needs its suffix, since a bare number would be taken for microseconds as often as not. */
static const unit_t unit_TIME = {"a time", {{"s", S}, {"ms", MS}, {"us", US}, {"ns", 1}}};
static const unit_t unit_BYTES = {"bytes", {{"g", GIB}, {"m", MIB}, {"k", KIB}, {"", 1}}};
static const unit_t unit_COUNT = {"a count", {{"", 1}}};
static const unit_t unit_RATE = {"MB/s", {{"", 1}}};

typedef struct entry {
    const char *name;
    uint64_t *value;
    const unit_t *unit;
    uint64_t initial;
    uint64_t least;
    uint64_t most;
    const char *reason;
} entry_t;

#define INITIAL(name, unit, initial, least, most, reason) initial,
smipc_tuning_t smipc_tuning = {SMIPC_TUNING(INITIAL)};

#define ENTRY(name, unit, initial, least, most, reason)                                            \
    {#name, &smipc_tuning.name, &unit_##unit, initial, least, most, reason},
static const entry_t entries[] = {SMIPC_TUNING(ENTRY){0}};

static const char *format(const unit_t *unit, uint64_t value, char text[VALUE_TEXT_SIZE])
{
    size_t i = 0;

    while (unit->suffixes[i].factor != 1 && (value == 0 || value % unit->suffixes[i].factor != 0)) {
        i++;
    }
    snprintf(text, VALUE_TEXT_SIZE, "%" PRIu64 "%s", value / unit->suffixes[i].factor,
             unit->suffixes[i].text);
    return text;
}

static void describe(const entry_t *entry)
{
    char initial[VALUE_TEXT_SIZE];
    char least[VALUE_TEXT_SIZE];
    char most[VALUE_TEXT_SIZE];

    smipc_warn("tuning-entry", entry->name, format(entry->unit, entry->initial, initial),
               entry->unit->name, format(entry->unit, entry->least, least),
               format(entry->unit, entry->most, most), entry->reason);
}

static bool parse(const entry_t *entry, const char *text)
{
    char *suffix = NULL;

    errno = 0;

    const uint64_t number = strtoull(text, &suffix, 10);

    if (!isdigit((unsigned char)*text) || errno != 0) {
        return false;
    }
    for (size_t i = 0; i < SUFFIXES && entry->unit->suffixes[i].text != NULL; i++) {
        if (strcasecmp(suffix, entry->unit->suffixes[i].text) == 0) {
            return !__builtin_mul_overflow(number, entry->unit->suffixes[i].factor, entry->value) &&
                   *entry->value >= entry->least && *entry->value <= entry->most;
        }
    }
    return false;
}

static bool override(char *item)
{
    const char *name = strsep(&item, "=");
    const char *value = item != NULL ? item : "";

    for (const entry_t *entry = entries; entry->name != NULL; entry++) {
        if (strcmp(entry->name, name) != 0) {
            continue;
        }
        if (parse(entry, value)) {
            return true;
        }
        smipc_warn("bad-tuning-value", name, value);
        describe(entry);
        return false;
    }
    smipc_warn("bad-tuning-name", name);
    for (const entry_t *entry = entries; entry->name != NULL; entry++) {
        describe(entry);
    }
    return false;
}

bool smipc_tuning_set(const char *overrides)
{
    const size_t size = strlen(overrides) + 1;
    char *list = memcpy(smipc_allocate(size), overrides, size);
    char *rest = NULL;
    bool is_valid = true;

    for (const entry_t *entry = entries; entry->name != NULL; entry++) {
        *entry->value = entry->initial;
    }
    for (char *item = strtok_r(list, ",", &rest); item != NULL && is_valid;
         item = strtok_r(NULL, ",", &rest)) {
        is_valid = override(item);
    }
    free(list);
    return is_valid;
}
