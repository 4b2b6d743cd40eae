/* MPI-IO on GPU memory, through a host copy with the same layout. */
#ifndef SMIPC_MCA_CALLS_FILE_H
#define SMIPC_MCA_CALLS_FILE_H

#include "mca/patches/io_modules.h"

/* Replaces each function of the module that reads or writes the program's data. */
void smipc_file_calls_install(smipc_io_module_t *module);

#endif
