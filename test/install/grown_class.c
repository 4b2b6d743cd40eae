/* Starts MPI as if Open MPI had been built with a larger structure, named by the argument. */
#include "ompi_config.h"

#include "opal/class/opal_object.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    opal_class_t *class = argc == 2 ? dlsym(RTLD_DEFAULT, argv[1]) : NULL;

    if (class == NULL) {
        fputs("usage: grown_class NAME_t_class\n", stderr);
        return 2;
    }
    class->cls_sizeof += 64;
    MPI_Init(&argc, &argv);
    puts("started");
    return MPI_Finalize();
}
