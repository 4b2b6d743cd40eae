/* smipc_ucx.so holds all the code that calls into UCX's libraries. Loading those installs signal
 * handlers and memory hooks and takes time, which a job that has no use for them should not pay. */
#ifndef SMIPC_UCX_MODULE_H
#define SMIPC_UCX_MODULE_H

#include <stdbool.h>

/* Loads the module for good, and returns one of its tables of functions. NULL if that fails, for
 * the reason in dlerror. Needs no lock. */
const void *smipc_ucx_module_load(const char *table, bool may_take_signals);

#endif
