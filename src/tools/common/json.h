#ifndef SMIPC_TOOLS_JSON_H
#define SMIPC_TOOLS_JSON_H

#include <stdio.h>

/* Writes text as a JSON string, or null for NULL. Bytes that are not UTF-8 become U+FFFD. */
void smipc_json_string(FILE *stream, const char *text);

#endif
