#include "config.h"

#include "util/counters.h"

#include <stdio.h>
#include <string.h>

smipc_counters_t smipc_counters;

#define PATH_NAME(constant, name, how) #name,
const char *const smipc_path_names[SMIPC_PATH_COUNT] = {SMIPC_PATHS(PATH_NAME)};

#define PATH_COUNTER(constant, name, unit, how)                                                    \
    {#name "_" #unit, #unit " sent or received " how, &smipc_counters.unit[SMIPC_PATH_##constant], \
     false},
#define PATH_COUNTERS(constant, name, how)                                                         \
    PATH_COUNTER(constant, name, messages, how) PATH_COUNTER(constant, name, bytes, how)
#define EVENT_COUNTER(name, is_level, description)                                                 \
    {#name, description, &smipc_counters.name, is_level},

const smipc_counter_info_t smipc_counter_table[] = {SMIPC_PATHS(PATH_COUNTERS)
                                                        SMIPC_EVENTS(EVENT_COUNTER){0}};

void smipc_counters_print(unsigned rank)
{
    static const char fallback[] = "fallback_";

    for (const smipc_counter_info_t *counter = smipc_counter_table; counter->name != NULL;
         counter++) {
        if (*counter->value == 0) {
            continue;
        }
        fprintf(stderr, "smipc: rank %u: %s %llu\n", rank, counter->name, *counter->value);
        if (strncmp(counter->name, fallback, strlen(fallback)) == 0) {
            fprintf(stderr, "smipc: rank %u:   (%s)\n", rank, counter->description);
        }
    }
}
