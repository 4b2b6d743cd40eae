/* Brings the counters of the ranks that have pml_smipc_stats on to the lowest of them, the root.
 * The other ranks take no part. */
#ifndef SMIPC_ENGINE_CENSUS_H
#define SMIPC_ENGINE_CENSUS_H

#include "util/runtime.h"

void smipc_census_start(void);
/* For a rank that takes part. Only the root needs to know how many do. */
void smipc_census_join(smipc_name_t root, unsigned members, unsigned job_size);
/* In MPI_Finalize, without the lock, while the lanes are connected. */
void smipc_census_take(void);
/* At the root, prints the sums. */
void smipc_census_print(void);

#endif
