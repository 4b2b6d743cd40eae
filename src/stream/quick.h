/* Deals the steps of a whole wait out to the blocks of the quick way. */
#ifndef SMIPC_STREAM_QUICK_H
#define SMIPC_STREAM_QUICK_H

#include "stream/launch.h"

/* For the steps that the launch's head counts, none of which follows another. `threads` is what the
 * launch may take of the GPU. False if they are not for the quick way. */
bool smipc_quick_plan(smipc_step_t *steps, size_t threads, smipc_steps_t *launch,
                      smipc_grid_t *grid);

#endif
