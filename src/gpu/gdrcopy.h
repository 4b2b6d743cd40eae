/* Where a site has GDRCopy, the CPU can read and write device memory. Needs the engine's lock. */
#ifndef SMIPC_GPU_GDRCOPY_H
#define SMIPC_GPU_GDRCOPY_H

#include "gpu/buffer.h"

/* For a lone send from a bound buffer: would it arrive soonest if this CPU read it, and the
 * receiver's wrote it? Asking often is what gets the buffer mapped. */
bool smipc_gdrcopy_is_quickest(const smipc_buffer_t *buffer);

#endif
