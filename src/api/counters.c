/* The counters' totals, which MPI_T cannot give: its handles count from their creation. */
#include "config.h"

#include "api/smipc.h"

#include "api/plugin.h"
#include "util/counters.h"

#include <stddef.h>

const char *smipc_read_counter(int index, unsigned long long *value)
{
    if (!smipc_api_has_plugin(__func__)) {
        return NULL;
    }
    for (int i = 0; smipc_counter_table[i].name != NULL; i++) {
        if (i == index) {
            *value = __atomic_load_n(smipc_counter_table[i].value, __ATOMIC_RELAXED);
            return smipc_counter_table[i].name;
        }
    }
    return NULL;
}
