#include "config.h"

#include "util/tuning.h"

#include "util/text.h"

#include <ctype.h>
#include <string.h>

#define KIB ((uint64_t)SMIPC_KIB)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define US ((uint64_t)SMIPC_US)
#define MS (1000 * US)
#define S (1000 * MS)
#define HOUR (3600 * S)

typedef struct unit {
    const char *name;
    smipc_unit_t syntax;
} unit_t;

static const unit_t unit_TIME = {"a time", SMIPC_UNIT_TIME};
static const unit_t unit_BYTES = {"bytes", SMIPC_UNIT_BYTES};
static const unit_t unit_COUNT = {"a count", SMIPC_UNIT_COUNT};
static const unit_t unit_RATE = {"MB/s", SMIPC_UNIT_COUNT};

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

static const char separators[] = ",; \t\r\n";

static void describe(const entry_t *entry)
{
    const smipc_unit_t syntax = entry->unit->syntax;
    char initial[SMIPC_NUMBER_TEXT_SIZE];
    char least[SMIPC_NUMBER_TEXT_SIZE];
    char most[SMIPC_NUMBER_TEXT_SIZE];

    smipc_warn("tuning-entry", entry->name, smipc_format_number(entry->initial, syntax, initial),
               entry->unit->name, smipc_format_number(entry->least, syntax, least),
               smipc_format_number(entry->most, syntax, most), entry->reason);
}

static bool take_value(const char **text, const entry_t *entry)
{
    const bool has_value = smipc_take_character(text, '=');
    const char *value = *text;

    if (has_value && smipc_take_number(text, entry->unit->syntax, entry->value) &&
        (strchr(separators, **text) != NULL || isspace((unsigned char)(*text)[-1])) &&
        *entry->value >= entry->least && *entry->value <= entry->most) {
        return true;
    }
    smipc_warn("bad-tuning-value", entry->name, (int)strcspn(value, ",;"), value);
    describe(entry);
    return false;
}

static void refuse_name(const char *name)
{
    const size_t length = strcspn(name, "=,; \t");
    const entry_t *nearest = entries;

    for (const entry_t *entry = entries; entry->name != NULL; entry++) {
        describe(entry);
        if (smipc_edit_distance(name, length, entry->name) <
            smipc_edit_distance(name, length, nearest->name)) {
            nearest = entry;
        }
    }
    smipc_warn("bad-tuning-name", (int)length, name, nearest->name);
}

static bool take_override(const char **text)
{
    for (const entry_t *entry = entries; entry->name != NULL; entry++) {
        if (smipc_take_word(text, entry->name, "=,;")) {
            return take_value(text, entry);
        }
    }
    refuse_name(*text);
    return false;
}

bool smipc_tuning_set(const char *overrides)
{
    bool is_valid = true;

    for (const entry_t *entry = entries; entry->name != NULL; entry++) {
        *entry->value = entry->initial;
    }
    while (is_valid && *(overrides += strspn(overrides, separators)) != '\0') {
        is_valid = take_override(&overrides);
    }
    return is_valid;
}
