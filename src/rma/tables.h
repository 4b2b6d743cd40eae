/* The tables of the target layouts that origins have sent. Programs use the same few again and
 * again, and a new one costs an allocation on the GPU, an upload and perhaps a peer's mapping. */
#ifndef SMIPC_RMA_TABLES_H
#define SMIPC_RMA_TABLES_H

#include "layout/layout.h"

/* Takes over the allocated nodes. Returns a layout that has nothing but such a table. */
smipc_layout_t *smipc_rma_table_acquire(smipc_node_t *nodes, size_t count);
void smipc_rma_table_release(smipc_layout_t *layout);
/* None may be in use. */
void smipc_rma_tables_clear(void);

#endif
