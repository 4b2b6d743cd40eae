/* Between any two buffers on any lane, in fragments through the segment, which is pinned where a
 * GPU needs that. Within a node the receiver copies from there; otherwise the lane sends it. */
#ifndef SMIPC_P2P_PROTOCOLS_STAGED_H
#define SMIPC_P2P_PROTOCOLS_STAGED_H

#include "p2p/fragment.h"

/* Stages the bytes of a fragment that was refused, beyond the budget if need be. */
void smipc_staged_resend(const smipc_fragment_t *refused);
/* Stages those as pml_smipc_staging_size leaves room. */
int smipc_staged_progress(void);

#endif
