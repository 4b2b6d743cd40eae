/* Finding the definitions that the preloaded library stands in front of. */
#ifndef SMIPC_PRELOAD_NEXT_H
#define SMIPC_PRELOAD_NEXT_H

/* Like dlsym(RTLD_NEXT, name), but also searches the libraries that were loaded with RTLD_LOCAL, as
 * Python's modules load MPI. Returns NULL if none has the symbol. */
void *smipc_find_next(const char *name);

#endif
