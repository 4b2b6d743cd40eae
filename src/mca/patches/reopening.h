#ifndef SMIPC_MCA_PATCHES_REOPENING_H
#define SMIPC_MCA_PATCHES_REOPENING_H

/* For a process in which Open MPI is stopping, and has yet to leave its launcher. */
void smipc_prepare_reopening(void);

/* For one in which it is starting, has reached the launcher, and has yet to start the BTLs. The
 * result is an OPAL status. */
int smipc_begin_reopening(void);

/* For one in which it has stopped `restarts` times, and is starting. Returns when the node's other
 * ranks have come as far, so that a fence is safe. The others then read what this rank has put, so
 * nothing may be put for them later. The result is an OPAL status. */
int smipc_await_reopening(unsigned restarts);

#endif
