/* Follows each communicator from the moment that Open MPI allocates it, within the program's call.
 * No component hears of it so early, and an attribute's copy function may not run on every rank. */
#ifndef SMIPC_MCA_PATCHES_CONSTRUCTIONS_H
#define SMIPC_MCA_PATCHES_CONSTRUCTIONS_H

#include <stdint.h>

struct ompi_communicator_t;

/* For a communicator that has its context id. Following begins with the first. */
void smipc_construction_end(struct ompi_communicator_t *comm);
/* Which MPI_Comm_idup of its parent it is, from 1 on. Other constructors block, and all have 0. */
uint32_t smipc_construction_number(const struct ompi_communicator_t *comm);

#endif
