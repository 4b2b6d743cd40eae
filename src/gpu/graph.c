#include "config.h"

#include "gpu/graph.h"

#include "util/base.h"

#include <stdlib.h>

_Atomic uint64_t smipc_graphs_gone;

smipc_graph_t *smipc_graph_create(void)
{
    smipc_graph_t *graph = smipc_allocate(sizeof(*graph));

    graph->references = 2;
    graph->is_gone = false;
    return graph;
}

void smipc_graph_note_gone(void *graph)
{
    ((smipc_graph_t *)graph)->is_gone = true;
    smipc_graphs_gone++;
    smipc_graph_release(graph);
}

void smipc_graph_release(smipc_graph_t *graph)
{
    if (graph != NULL && --graph->references == 0) {
        free(graph);
    }
}
