/* Has Open MPI call a function for each object of a class that it constructs, or destroys. */
#ifndef SMIPC_MCA_PATCHES_CLASS_HOOK_H
#define SMIPC_MCA_PATCHES_CLASS_HOOK_H

#include "mca/compat.h"
#include "util/base.h"

enum {
    SMIPC_MAX_CLASS_METHODS = 8
};

/* Stands in for a class's list of constructors or of destructors, and has one more in front. */
typedef struct smipc_class_hook {
    opal_construct_t **place;
    opal_construct_t *original;
    opal_construct_t methods[SMIPC_MAX_CLASS_METHODS];
} smipc_class_hook_t;

/* `place` is where an initialized class points to that list. */
static inline void smipc_class_hook_add(smipc_class_hook_t *hook, opal_construct_t **place,
                                        opal_construct_t method)
{
    *hook = (smipc_class_hook_t){place, *place, {method}};
    for (size_t i = 0; hook->original[i] != NULL; i++) {
        smipc_require(i + 2 < SMIPC_MAX_CLASS_METHODS, "opal_class_initialize");
        hook->methods[i + 1] = hook->original[i];
    }
    __atomic_store_n(place, hook->methods, __ATOMIC_RELEASE);
}

/* Does nothing to a hook that is not in place. */
static inline void smipc_class_hook_remove(smipc_class_hook_t *hook)
{
    if (hook->place != NULL) {
        *hook->place = hook->original;
        hook->place = NULL;
    }
}

#endif
