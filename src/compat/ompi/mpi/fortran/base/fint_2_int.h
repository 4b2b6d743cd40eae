/* Debian's Open MPI packages omit this header, of which ompi/op/op.h uses one macro. */
#ifndef SMIPC_COMPAT_FINT_2_INT_H
#define SMIPC_COMPAT_FINT_2_INT_H

#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))

#endif
