/* A rank's square of doubles inside a border one cell wide, and its halos round a periodic ring of
 * ranks. They are columns if the trial has a derived type, and otherwise rows. */
#ifndef SMIPC_BENCH_GRID_H
#define SMIPC_BENCH_GRID_H

#include "tools/bench/test.h"

size_t smipc_grid_pitch(const struct smipc_trial *trial);
size_t smipc_grid_bytes(const struct smipc_trial *trial);

void smipc_grid_exchange(const struct smipc_trial *trial, void *grid);

/* Fills a host grid's halos by a call and a layout of its own, to share no fault with the above. */
void smipc_grid_expect_halos(const struct smipc_trial *trial, double *grid);

#endif
