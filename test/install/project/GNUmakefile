# The ways in which makefiles use MPI's wrappers.
MPICC ?= mpicc
MPICXX ?= mpicxx
MPIFC ?= mpifort
STRICT = -Wall -Wextra -Werror

in-c: detect.c
	$(MPICC) -std=c99 -Wpedantic $(STRICT) -c $< -o $@.o
	$(MPICC) $@.o -o $@

in-cxx: detect.c
	$(MPICXX) -DOMPI_SKIP_MPICXX $(STRICT) -x c++ $< -o $@

by-flags: detect.c
	$(CC) $(shell $(MPICC) --showme:compile) $< -o $@ $(shell $(MPICC) --showme:link)

in-fortran: ranks.f90
	$(MPIFC) $< -o $@
