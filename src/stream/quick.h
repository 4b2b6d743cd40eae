/* Deals the steps of a whole wait out to the blocks of the quick way. */
#ifndef SMIPC_STREAM_QUICK_H
#define SMIPC_STREAM_QUICK_H

#include "stream/ports.h"

/* For the steps that the launch's head counts, none of which follows another. `threads` is what the
 * launch may take of the GPU. False if they are not for the quick way. */
bool smipc_quick_plan(smipc_step_t *steps, size_t threads, smipc_steps_t *launch,
                      smipc_grid_t *grid);
/* For steps that end with a reduction's, on a grid that suits the passes. It sets the head's way
 * if there is nothing but a step that joins each rank before that. */
void smipc_quick_plan_team(const smipc_stream_comm_t *comm, const smipc_step_t *steps,
                           smipc_team_steps_t *launch, smipc_grid_t *grid);

#endif
