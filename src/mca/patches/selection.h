/* Gets smipc's component into a framework whose list of components leaves it out. */
#ifndef SMIPC_MCA_PATCHES_SELECTION_H
#define SMIPC_MCA_PATCHES_SELECTION_H

#include <stdbool.h>

struct mca_base_framework_t;

/* The framework must be open, and must not have queried its components yet. False, with a message,
 * if the component cannot be loaded. */
bool smipc_join_framework(struct mca_base_framework_t *framework);

#endif
