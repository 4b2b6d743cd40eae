#ifndef SMIPC_MCA_PATCHES_HAN_H
#define SMIPC_MCA_PATCHES_HAN_H

#include "mca/coll/coll.h"

/* Attach once `beneath` is set. */
void smipc_coll_han_attach(struct smipc_coll_module *module);
void smipc_coll_han_detach(struct smipc_coll_module *module);
/* The most elements that han can safely be given at once in a blocking reduction. */
size_t smipc_coll_han_limit(const struct smipc_coll_call *call);
/* Bracket every blocking call beneath, which goes through the table that is returned. */
const mca_coll_base_comm_coll_t *smipc_coll_step_aside(struct smipc_coll_module *module);
void smipc_coll_step_back(struct smipc_coll_module *module);

#endif
