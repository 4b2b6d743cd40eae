#include "config.h"

#include "util/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECOND UINT64_C(1000000000)

enum {
    LONGEST_NAME = 63 /* the edit distance ignores the rest of a longer one */
};

typedef struct suffix {
    const char *text;
    uint64_t factor;
} suffix_t;

/* The largest first. A time has no bare form, which would be taken for microseconds as often as
 * not. */
static const suffix_t multiples[] = {{"t", UINT64_C(1) << 40},
                                     {"g", UINT64_C(1) << 30},
                                     {"m", UINT64_C(1) << 20},
                                     {"k", UINT64_C(1) << 10},
                                     {"", 1},
                                     {0}};
static const suffix_t times[] = {
    {"h", 3600 * SECOND}, {"min", 60 * SECOND}, {"s", SECOND}, {"ms", 1000000},
    {"us", 1000},         {"\u00b5s", 1000},    {"ns", 1},     {0}};

static const suffix_t *suffixes_of(smipc_unit_t unit)
{
    return unit == SMIPC_UNIT_TIME ? times : multiples;
}

static const char *skip_blanks(const char *text)
{
    while (isspace((unsigned char)*text)) {
        text++;
    }
    return text;
}

static bool take_prefix(const char **text, const char *prefix)
{
    const size_t length = strlen(prefix);
    const bool is_there = strncasecmp(*text, prefix, length) == 0;

    *text += is_there ? length : 0;
    return is_there;
}

bool smipc_take_character(const char **text, char character)
{
    const char *next = skip_blanks(*text);
    const bool is_there = tolower((unsigned char)*next) == character;

    *text = is_there ? skip_blanks(next + 1) : *text;
    return is_there;
}

bool smipc_take_word(const char **text, const char *word, const char *separators)
{
    const char *next = skip_blanks(*text);
    const bool is_there = take_prefix(&next, word) && (*next == '\0' || skip_blanks(next) != next ||
                                                       strchr(separators, *next) != NULL);

    *text = is_there ? skip_blanks(next) : *text;
    return is_there;
}

/* The number is `digits` over `divisor`. Not by strtod, which rounds and follows the locale. */
static bool take_digits(const char **text, uint64_t *digits, uint64_t *divisor)
{
    const bool is_hexadecimal = strncasecmp(*text, "0x", 2) == 0;
    char *end = NULL;

    if (!isdigit((unsigned char)(*text)[**text == '.'])) {
        return false;
    }
    errno = 0;
    *digits = strtoull(*text, &end, is_hexadecimal ? 16 : 10);
    *divisor = 1;

    bool fits = errno != ERANGE;

    if (*end == '.' && !is_hexadecimal) {
        for (end++; fits && isdigit((unsigned char)*end); end++) {
            fits = !__builtin_mul_overflow(*digits, 10, digits) &&
                   !__builtin_add_overflow(*digits, *end - '0', digits) &&
                   !__builtin_mul_overflow(*divisor, 10, divisor);
        }
    }
    *text = end;
    return fits;
}

/* Returns the suffix's factor, or 0 if there is none. */
static uint64_t take_suffix(const char **text, smipc_unit_t unit)
{
    const suffix_t *suffix = suffixes_of(unit);

    while (suffix->text != NULL && !take_prefix(text, suffix->text)) {
        suffix++;
    }
    if (unit == SMIPC_UNIT_BYTES) {
        *text += suffix->factor > 1 && tolower((unsigned char)**text) == 'i';
        *text += tolower((unsigned char)**text) == 'b';
    }
    return suffix->factor;
}

bool smipc_take_number(const char **text, smipc_unit_t unit, uint64_t *value)
{
    const char *next = skip_blanks(*text);
    uint64_t digits = 0;
    uint64_t divisor = 1;

    if (!take_digits(&next, &digits, &divisor)) {
        return false;
    }
    next = skip_blanks(next);

    const uint64_t factor = take_suffix(&next, unit);

    if (factor == 0 || __builtin_mul_overflow(digits, factor, &digits) || digits % divisor != 0) {
        return false;
    }
    *value = digits / divisor;
    *text = skip_blanks(next);
    return true;
}

bool smipc_parse_number(const char *text, smipc_unit_t unit, uint64_t *value)
{
    return smipc_take_number(&text, unit, value) && *text == '\0';
}

bool smipc_parse_flag(const char *text, bool *value)
{
    static const char *const words[][2] = {
        {"false", "true"},       {"f", "t"},           {"no", "yes"}, {"n", "y"}, {"off", "on"},
        {"disabled", "enabled"}, {"disable", "enable"}};
    uint64_t number = 0;

    for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
        for (int meaning = 0; meaning < 2; meaning++) {
            const char *rest = text;

            if (smipc_take_word(&rest, words[i][meaning], "") && *rest == '\0') {
                *value = meaning != 0;
                return true;
            }
        }
    }
    if (!smipc_parse_number(text, SMIPC_UNIT_COUNT, &number)) {
        return false;
    }
    *value = number != 0;
    return true;
}

const char *smipc_format_number(uint64_t value, smipc_unit_t unit,
                                char text[SMIPC_NUMBER_TEXT_SIZE])
{
    const suffix_t *suffix = suffixes_of(unit);

    while (suffix->factor != 1 &&
           (unit == SMIPC_UNIT_COUNT || value == 0 || value % suffix->factor != 0)) {
        suffix++;
    }
    snprintf(text, SMIPC_NUMBER_TEXT_SIZE, "%" PRIu64 "%s", value / suffix->factor, suffix->text);
    return text;
}

char *smipc_trim_value(char *text)
{
    size_t length = 0;

    text += skip_blanks(text) - text;
    /* The three kinds of comment that Open MPI's files have on lines of their own. */
    while (text[length] != '\0' && text[length] != '#' &&
           (text[length] != '/' || (text[length + 1] != '/' && text[length + 1] != '*'))) {
        length++;
    }
    while (length > 0 && isspace((unsigned char)text[length - 1])) {
        length--;
    }
    if (length >= 2 && (text[0] == '"' || text[0] == '\'') && text[length - 1] == text[0]) {
        text++;
        length -= 2;
    }
    text[length] = '\0';
    return text;
}

static size_t least_of(size_t a, size_t b)
{
    return a < b ? a : b;
}

size_t smipc_edit_distance(const char *typed, size_t length, const char *name)
{
    const size_t name_length = strnlen(name, LONGEST_NAME);
    size_t row[LONGEST_NAME + 1]; /* from the typed characters so far to each start of the name */

    for (size_t j = 0; j <= name_length; j++) {
        row[j] = j;
    }
    for (size_t i = 0; i < length; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 0; j < name_length; j++) {
            const size_t replaced = diagonal + (tolower((unsigned char)typed[i]) != name[j]);

            diagonal = row[j + 1];
            row[j + 1] = least_of(replaced, least_of(row[j], diagonal) + 1);
        }
    }
    return row[name_length];
}
