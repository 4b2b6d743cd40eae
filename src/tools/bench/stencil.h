/* The parts of stencil.c that the sweep with a fused exchange shares. */
#ifndef SMIPC_BENCH_STENCIL_H
#define SMIPC_BENCH_STENCIL_H

#include "tools/bench/test.h"

void smipc_stencil_open_rows(struct smipc_trial *trial);
/* Each swaps the grids and starts a sweep. The second then exchanges the rows. */
void smipc_stencil_start_sweep(struct smipc_trial *trial);
void smipc_stencil_step(struct smipc_trial *trial);
bool smipc_stencil_verify_sweep(const struct smipc_trial *trial);
/* It also requires the bits of the synchronized loop. */
bool smipc_stencil_verify_queued(const struct smipc_trial *trial);

#endif
