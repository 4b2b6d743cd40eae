/* Strays: ordinary messages that an enqueued receive waits for. The two never match, and the stream
 * would wait for ever, so it fails instead.
 *
 * A program may use a tag for both kinds of traffic, and its peer may be late. So the watchdog
 * first waits until the stream has been without news for a while, and then the message must lie
 * there for as long again. */
#ifndef SMIPC_STREAM_STRAYS_H
#define SMIPC_STREAM_STRAYS_H

#include "stream/watchdog.h"

/* Looks for them where the watchdog has asked for that, after the lanes have been polled. */
void smipc_strays_seek(void);

static inline void smipc_strays_progress(void)
{
    if (smipc_streams_are_stalled()) {
        smipc_strays_seek();
    }
}

#endif
