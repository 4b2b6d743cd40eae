/* Open MPI 6's MPI_Pack and MPI_Unpack copy contiguous data with memcpy, unless the accelerator
 * component knows one of the buffers. A stock build's knows none. */
#ifndef SMIPC_MCA_PATCHES_PACK_SHORTCUT_H
#define SMIPC_MCA_PATCHES_PACK_SHORTCUT_H

#include "mca/bindings.h"

/* Sends their GPU buffers to the convertor. */
void smipc_pack_shortcut_close(const smipc_bindings_t *bindings);

#endif
