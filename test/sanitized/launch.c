/* launch COMMAND...: runs a plain program under the sanitizer that this one is built with. mpirun
 * cannot preload the runtime itself, since bash, which starts each rank, crashes under TSan. */
#include "config.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const void *symbol = dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path");
    const char *others = getenv("LD_PRELOAD");
    char *preload = NULL;
    Dl_info runtime;

    if (argc < 2) {
        errx(EXIT_FAILURE, "name a command");
    }
    if (symbol == NULL || dladdr(symbol, &runtime) == 0) {
        errx(EXIT_FAILURE, "this build has no sanitizer");
    }
    if (asprintf(&preload, "%s:%s", runtime.dli_fname, others != NULL ? others : "") >= 0 &&
        setenv("LD_PRELOAD", preload, 1) == 0) {
        execvp(argv[1], &argv[1]);
    }
    err(EXIT_FAILURE, "%s", argv[1]);
}
