/* Drives the layers beneath. Safe from any thread. Needs no header of UCX's. */
#ifndef SMIPC_ENGINE_PROGRESS_H
#define SMIPC_ENGINE_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* pml/smipc was selected and has not been finalized. */
bool smipc_is_active(void);
/* `is_oversubscribed`: the node has more ranks than they have CPUs. `summon_thread` is called,
 * without the lock, in place of the progress that a thread cannot make itself. */
void smipc_activate(bool is_oversubscribed, void (*summon_thread)(void));
void smipc_deactivate(void);

/* Returns the number of events. */
int smipc_progress(void);
/* The same for the progress thread. It does nothing while another thread holds the lock. */
int smipc_progress_in_background(void);
/* How often the program has made progress. */
uint64_t smipc_program_polls(void);

/* Bracket a call that may block, and may nest. Only progress within one yields the CPU, or launches
 * a waiting kernel. The second returns `result`. */
void smipc_wait_begin(void);
int smipc_wait_end(int result);

#endif
