#include "config.h"

#include "rma/tables.h"

#include "gpu/copy.h"
#include "util/assert.h"
#include "util/containers.h"
#include "util/tuning.h"

#include <string.h>

typedef struct table {
    smipc_layout_t layout;
    ucs_list_link_t link;
    size_t users;
} table_t;

static UCS_LIST_HEAD(tables); /* the least recently used first */
static size_t table_count;

static void trim(size_t limit)
{
    table_t *table = NULL;
    table_t *next = NULL;

    ucs_list_for_each_safe(table, next, &tables, link)
    {
        if (table_count > limit && table->users == 0) {
            smipc_gpu_forget_layout(&table->layout);
            ucs_list_del(&table->link);
            free(table->layout.nodes);
            free(table);
            table_count--;
        }
    }
}

smipc_layout_t *smipc_rma_table_acquire(smipc_node_t *nodes, size_t count)
{
    table_t *table = NULL;

    ucs_list_for_each(table, &tables, link)
    {
        if (table->layout.node_count == count &&
            memcmp(table->layout.nodes, nodes, count * sizeof(*nodes)) == 0) {
            free(nodes);
            smipc_list_move_to_tail(&tables, &table->link);
            table->users++;
            return &table->layout;
        }
    }
    table = smipc_allocate(sizeof(*table));
    *table = (table_t){.layout = {.nodes = nodes, .node_count = count}, .users = 1};
    ucs_list_add_tail(&tables, &table->link);
    table_count++;
    return &table->layout;
}

void smipc_rma_table_release(smipc_layout_t *layout)
{
    ucs_container_of(layout, table_t, layout)->users--;
    if (table_count > smipc_tuning.rma_tables) {
        trim(smipc_tuning.rma_tables);
    }
}

void smipc_rma_tables_clear(void)
{
    trim(0);
    SMIPC_ASSERT(table_count == 0);
}
