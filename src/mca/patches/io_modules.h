/* Puts smipc's functions in front of those of the io module that Open MPI chooses for a file.
 *
 * An io component of smipc's own would not do: a file has just one, and a list such as
 * "--mca io romio321" would leave it out. */
#ifndef SMIPC_MCA_PATCHES_IO_MODULES_H
#define SMIPC_MCA_PATCHES_IO_MODULES_H

#include "ompi_config.h"

#include "mca/compat_mpi.h"

#include "ompi/file/file.h"

typedef __typeof__(((ompi_file_t *)NULL)->f_io_selected_module.SMIPC_IO_VERSION) smipc_io_module_t;

/* `wrap` gets a copy of the module of each file that is opened from now on, and may change it. */
void smipc_io_modules_wrap(void (*wrap)(smipc_io_module_t *module));
/* The file's module as its component made it. */
const smipc_io_module_t *smipc_io_module_beneath(const ompi_file_t *file);

#endif
