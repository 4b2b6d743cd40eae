/* MPI_Pack, MPI_Unpack, their external forms and MPI_Sendrecv_replace touch the program's data only
 * through one call of Open MPI's convertor. These functions take the place of that call, and accept
 * GPU memory on either side. */
#ifndef SMIPC_MCA_CALLS_PACK_H
#define SMIPC_MCA_CALLS_PACK_H

#include "ompi_config.h"

#include "opal/datatype/opal_convertor.h"

/* Looks up Open MPI's own two functions by a library's handle. Call it before the others. */
void smipc_convertor_find(void *library);

__typeof__(opal_convertor_pack) smipc_convertor_pack;
__typeof__(opal_convertor_unpack) smipc_convertor_unpack;

#endif
