#include "config.h"

#include "tools/common/json.h"

#include <stdint.h>

/* The length of the well-formed multi-byte UTF-8 sequence at text, or 0. */
static size_t sequence_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0xc0 || text[0] >= 0xf8) {
        return 0;
    }
    const size_t length = 2U + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3fU);
    }
    if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
        return 0;
    }
    return length;
}

void smipc_json_string(FILE *stream, const char *text)
{
    if (text == NULL) {
        fputs("null", stream);
        return;
    }
    fputc('"', stream);
    for (const unsigned char *next = (const unsigned char *)text; *next != '\0'; next++) {
        const size_t length = sequence_length(next);
        if (length > 0) {
            fwrite(next, 1, length, stream);
            next += length - 1;
        } else if (*next >= 0x80) {
            fputs("\\ufffd", stream);
        } else if (*next < ' ' || *next == '"' || *next == '\\') {
            fprintf(stream, "\\u%04x", *next);
        } else {
            fputc(*next, stream);
        }
    }
    fputc('"', stream);
}
