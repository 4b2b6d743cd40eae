/* What --help prints. */
#ifndef SMIPC_BENCH_HELP_H
#define SMIPC_BENCH_HELP_H

#include <stdio.h>

void smipc_print_help(FILE *stream);

#endif
