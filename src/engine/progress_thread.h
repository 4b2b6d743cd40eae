/* The thread that makes progress while the program is outside MPI. util/background.h says when. */
#ifndef SMIPC_ENGINE_PROGRESS_THREAD_H
#define SMIPC_ENGINE_PROGRESS_THREAD_H

/* These are for the program's threads, without the lock. */

/* Cheap if it has been called before. From then on the engine takes its lock at any thread level.
 * If no thread can be created, it warns, and operations advance only within MPI calls. */
void smipc_progress_thread_start(void);
/* Has it make progress for a while, in place of a caller that may not use CUDA. */
void smipc_progress_thread_summon(void);
/* Has it look for work, if it has been started. For any thread; this never blocks. */
void smipc_progress_thread_wake(void);
void smipc_progress_thread_stop(void);

#endif
