/* Tells a lone message from one of a burst. That shows only afterwards, so the last burst stands
 * for this one. All zero is a start. */
#ifndef SMIPC_UTIL_STREAK_H
#define SMIPC_UTIL_STREAK_H

#include <stdbool.h>
#include <stddef.h>

typedef struct smipc_streak {
    size_t length; /* messages since the last progress call */
    size_t last_length;
} smipc_streak_t;

/* Counts a message. Is it likely to stay the only one? */
static inline bool smipc_streak_add(smipc_streak_t *streak)
{
    return ++streak->length == 1 && streak->last_length <= 1;
}

/* In each progress call. */
static inline void smipc_streak_end(smipc_streak_t *streak)
{
    if (streak->length != 0) {
        *streak = (smipc_streak_t){0, streak->length};
    }
}

#endif
