/* Readies a request for kernels. Each end offers its memory, maps the other's, and says whether it
 * could. If both could, the two are linked, and their kernels need no host. */
#ifndef SMIPC_PART_LINK_H
#define SMIPC_PART_LINK_H

#include "part/request.h"

/* NULL if kernels can work on the request, or else why not. */
const char *smipc_link_objection(const smipc_part_t *part);

/* For the program's own kernels. Call it, and make progress, until it returns true. Then the
 * request has failed, or smipc_link_prequest can be had. */
bool smipc_link_prepare(smipc_part_t *part);
MPIX_Prequest smipc_link_prequest(const smipc_part_t *part);

/* Takes an offer or a verdict. */
void smipc_link_arrive(smipc_part_t *part, const smipc_part_header_t *message);
/* Does it have a step of that exchange to make? */
bool smipc_link_is_due(const smipc_part_t *part);
int smipc_link_advance(smipc_part_t *part);

/* Gives back what only this end uses. The rest must stay while the other's kernels may run. */
void smipc_link_close(smipc_part_t *part);
void smipc_link_destroy(smipc_part_t *part);

#endif
