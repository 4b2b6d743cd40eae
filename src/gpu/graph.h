/* A graph of the program's, with all its copies and executable forms. Needs no lock. */
#ifndef SMIPC_GPU_GRAPH_H
#define SMIPC_GPU_GRAPH_H

#include <stdbool.h>
#include <stdint.h>

typedef struct smipc_graph {
    _Atomic unsigned references;
    _Atomic bool is_gone; /* the program has destroyed it, and its last launch has ended */
} smipc_graph_t;

/* How many have gone, so that nobody need look at each. */
extern _Atomic uint64_t smipc_graphs_gone;

/* With one reference for the caller, and one for smipc_graph_note_gone. */
smipc_graph_t *smipc_graph_create(void);
void smipc_graph_note_gone(void *graph);
/* It may be NULL. */
void smipc_graph_release(smipc_graph_t *graph);

#endif
