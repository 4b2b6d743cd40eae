#ifndef SMIPC_INFO_REPORT_H
#define SMIPC_INFO_REPORT_H

#include "tools/info/findings.h"

/* Both write to standard output. */
void smipc_report_text(const struct smipc_findings *findings);
void smipc_report_json(const struct smipc_findings *findings);

#endif
