/* Turns the command line into the list of points to measure. */
#ifndef SMIPC_BENCH_COMMAND_LINE_H
#define SMIPC_BENCH_COMMAND_LINE_H

#include "tools/bench/options.h"

extern const char *const smipc_thread_names[SMIPC_THREADS_COUNT];

/* Each returns false with the reason in options->error. */
bool smipc_options_parse(struct smipc_options *options, int argc, char **argv);
bool smipc_options_fit_ranks(struct smipc_options *options, int ranks);

#endif
