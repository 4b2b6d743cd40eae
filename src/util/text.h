/* Reads values as people type them. Case does not matter, nor do blanks between the parts. */
#ifndef SMIPC_UTIL_TEXT_H
#define SMIPC_UTIL_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum smipc_unit {
    SMIPC_UNIT_COUNT, /* may have k, m, g or t, which are powers of 1024 */
    SMIPC_UNIT_BYTES, /* the same, also as in KB and KiB */
    SMIPC_UNIT_TIME   /* needs one of ns, us, ms, s, min and h, and gives nanoseconds */
} smipc_unit_t;

enum {
    SMIPC_NUMBER_TEXT_SIZE = 32
};

/* Each smipc_take function steps over what it names if that comes next, and over the blanks around
 * it. Otherwise it returns false, and changes nothing. */

bool smipc_take_character(const char **text, char character);
/* Only as a whole word: the end of the text, a blank or one of `separators` must follow. */
bool smipc_take_word(const char **text, const char *word, const char *separators);
/* Decimal or hexadecimal. A fraction, as in 1.5k, must come to a whole number. */
bool smipc_take_number(const char **text, smipc_unit_t unit, uint64_t *value);

/* The same for a whole text. */
bool smipc_parse_number(const char *text, smipc_unit_t unit, uint64_t *value);
/* Words such as on and off. Any number above 0 is true. */
bool smipc_parse_flag(const char *text, bool *value);

/* Writes the shortest form that reads back as the value, and returns `text`. */
const char *smipc_format_number(uint64_t value, smipc_unit_t unit,
                                char text[SMIPC_NUMBER_TEXT_SIZE]);

/* Cuts a comment, blanks and quotes off the ends of a value, and returns where the rest starts. */
char *smipc_trim_value(char *text);

/* How many characters must be added, removed or replaced to turn the first `length` of `typed`
 * into `name`. */
size_t smipc_edit_distance(const char *typed, size_t length, const char *name);

#endif
