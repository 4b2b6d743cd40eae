/* Preloaded into sanitized jobs. Open MPI unloads its components in MPI_Finalize, and a sanitizer
 * could then neither name their code in a report nor match it with a suppression. */
#include "config.h"

#include <dlfcn.h>

int dlclose(void *handle)
{
    (void)handle;
    return 0;
}
