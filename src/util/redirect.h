/* Changes to a loaded library, such as Open MPI's. They reach every caller of that library, however
 * and whenever it found a function, and they last as long as the process. */
#ifndef SMIPC_UTIL_REDIRECT_H
#define SMIPC_UTIL_REDIRECT_H

#include <stdbool.h>

/* Makes the library that holds the address `inside` call `replacement` wherever it calls the
 * function `name` of another library. Other libraries still call the original. False if it has no
 * such call, or its table of imports cannot be written. */
bool smipc_rebind_import(const void *inside, const char *name, void (*replacement)(void));

/* Rewrites a function that takes no argument, so that it returns `answer` and does nothing else.
 * False if the function is too short, the system forbids it, or the CPU is of an unknown kind. */
bool smipc_fix_answer(int (*function)(void), bool answer);

/* Rewrites a function, which no thread may be in, so that `replacement` runs in its place. False
 * for NULL, and for the same reasons. */
bool smipc_redirect(void *function, void (*replacement)(void));

#endif
