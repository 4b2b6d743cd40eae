#include "config.h"

#include "mca/coll/help.h"

#include "ompi_config.h"

#include "util/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/util/show_help.h"

/* Not through mpirun, which can lose a message when the job ends right behind it. */
void smipc_coll_help(const char *topic, ...)
{
    va_list arguments;
    va_start(arguments, topic);
    char *text = opal_show_help_vstring("help-coll-smipc.txt", topic, false, arguments);
    va_end(arguments);
    if (NULL != text) {
        fputs(text, stderr);
        free(text);
    }
}

void smipc_coll_abandon_job(void)
{
    smipc_coll_help("input-lost");
    smipc_reporter.end_job();
    abort();
}
