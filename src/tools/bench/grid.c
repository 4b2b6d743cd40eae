#include "config.h"

#include "tools/bench/grid.h"

#include "tools/bench/fail.h"
#include "tools/bench/steps.h"

#include <stdlib.h>

size_t smipc_grid_pitch(const struct smipc_trial *trial)
{
    return trial->options->grid + 2;
}

size_t smipc_grid_bytes(const struct smipc_trial *trial)
{
    return smipc_grid_pitch(trial) * smipc_grid_pitch(trial) * sizeof(double);
}

/* Where line number `line` starts: 0 and grid + 1 are the halos, 1 and grid the edges. */
static double *line_at(const struct smipc_trial *trial, void *grid, size_t line)
{
    const bool columns = trial->derived_type != MPI_DATATYPE_NULL;
    return (double *)grid +
           (columns ? smipc_grid_pitch(trial) + line : line * smipc_grid_pitch(trial) + 1);
}

void smipc_grid_exchange(const struct smipc_trial *trial, void *grid)
{
    const size_t edge = trial->options->grid;
    const int next = (trial->rank + 1) % trial->ranks;
    const int previous = (trial->rank + trial->ranks - 1) % trial->ranks;
    MPI_Datatype type = trial->datatype;
    const struct smipc_halo halos[] = {
        {{line_at(trial, grid, edge), type, next}, {line_at(trial, grid, 0), type, previous}},
        {{line_at(trial, grid, 1), type, previous}, {line_at(trial, grid, edge + 1), type, next}},
    };
    smipc_steps_exchange(trial, halos, sizeof(halos) / sizeof(halos[0]));
}

void smipc_grid_expect_halos(const struct smipc_trial *trial, double *grid)
{
    const size_t edge = trial->options->grid;
    const size_t spacing = trial->derived_type != MPI_DATATYPE_NULL ? smipc_grid_pitch(trial) : 1;
    double *line = smipc_resize(NULL, edge, sizeof(*line));
    for (int forward = 0; forward < 2; forward++) {
        const int shift = forward ? 1 : trial->ranks - 1;
        const double *outgoing = line_at(trial, grid, forward ? edge : 1);
        double *halo = line_at(trial, grid, forward ? 0 : edge + 1);
        for (size_t i = 0; i < edge; i++) {
            line[i] = outgoing[i * spacing];
        }
        MPI_Sendrecv_replace(line, (int)edge, MPI_DOUBLE, (trial->rank + shift) % trial->ranks, 0,
                             (trial->rank + trial->ranks - shift) % trial->ranks, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        for (size_t i = 0; i < edge; i++) {
            halo[i * spacing] = line[i];
        }
    }
    free(line);
}
