#ifndef SMIPC_MCA_PATCHES_SESSIONS_H
#define SMIPC_MCA_PATCHES_SESSIONS_H

/* Between these calls, a session that opens makes the engine safe for threads. */
void smipc_watch_sessions(void);
void smipc_unwatch_sessions(void);

#endif
