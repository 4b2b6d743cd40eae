/* Reads names off the command line. Each function steps over one and returns its index, or -1. */
#ifndef SMIPC_BENCH_NAMES_H
#define SMIPC_BENCH_NAMES_H

/* The name must fill the text up to a separator. */
int smipc_take_name(const char **text, const char *separators, const char *const *names, int count);

/* These also know MPI's names, and such as fp16. */
int smipc_take_type(const char **text);
int smipc_take_op(const char **text);

#endif
