#include "config.h"

#include "tools/info/findings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void smipc_conclude(struct smipc_findings *findings, enum smipc_check_id id,
                    enum smipc_verdict verdict, const char *format, ...)
{
    struct smipc_check *check = &findings->checks[id];
    if (check->verdict != SMIPC_PENDING) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(check->detail, sizeof(check->detail), format, arguments);
    va_end(arguments);
    check->verdict = verdict;
}

void smipc_conclude_errno(struct smipc_findings *findings, enum smipc_check_id id, const char *call)
{
    smipc_conclude(findings, id, SMIPC_FAILED, "%s: %s", call, strerror(errno));
}
