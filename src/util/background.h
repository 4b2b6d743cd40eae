/* Work that must go on while the program is outside MPI. Everything here needs the engine's lock,
 * but for the progress thread's look at the two counts. */
#ifndef SMIPC_UTIL_BACKGROUND_H
#define SMIPC_UTIL_BACKGROUND_H

#include <stdbool.h>
#include <stdint.h>

/* The lock's holder is the progress thread. The program may then be doing anything on the GPU. */
extern bool smipc_is_in_background;

/* While any hold exists, the progress thread, if started, stands in for an absent program. */
void smipc_background_hold(void);
void smipc_background_release(void);

bool smipc_background_is_held(void);
/* How many holds there have been. */
uint64_t smipc_background_holds_taken(void);
/* The next hold calls `wake`, once. NULL withdraws that. */
void smipc_background_wake_by(void (*wake)(void));
/* Forgets the holds of operations that the program has abandoned. */
void smipc_background_stop(void);

#endif
