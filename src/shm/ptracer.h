/* Who may reach this process's memory where Yama admits only its ancestors. */
#ifndef SMIPC_SHM_PTRACER_H
#define SMIPC_SHM_PTRACER_H

#include <sys/types.h>

/* Admits the peers, and as few others as Yama can: it takes one process with its descendants, so
 * this names the nearest ancestor that they all share. A PID of 0 is skipped. */
void smipc_ptracer_admit(const pid_t *peers, int count);

#endif
