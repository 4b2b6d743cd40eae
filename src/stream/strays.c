#include "config.h"

#include "stream/strays.h"

#include "p2p/receive.h"
#include "stream/proxy.h"
#include "util/tuning.h"

static smipc_probed_t stray;

/* The tags of collectives are below the wildcard. */
static bool has_stray(const smipc_stream_comm_t *comm, int source, int tag)
{
    stray = (smipc_probed_t){.source = source, .tag = tag};
    return tag >= SMIPC_ANY && smipc_p2p_probe(comm->program_comm, &stray, false);
}

static bool pattern_has_stray(const smipc_stream_comm_t *comm, uint64_t pattern)
{
    const int32_t tag = (int32_t)pattern;

    for (int rank = 0; rank < comm->comm->size; rank++) {
        const uint64_t port = comm->peers[rank].port;

        if (port != 0 && pattern == smipc_pattern(port, false, tag)) {
            return has_stray(comm, rank, tag);
        }
    }
    return pattern == smipc_pattern(comm->memory, true, tag) && has_stray(comm, SMIPC_ANY, tag);
}

static bool find_stray(const smipc_stream_comm_t *comm)
{
    const smipc_calls_t *calls = smipc_segment_at(comm->stream->calls_chunk->address);
    const uint64_t count = __atomic_load_n(&calls->step_count, __ATOMIC_RELAXED);

    for (uint64_t at = 0; at < count; at++) {
        const uint64_t pattern = __atomic_load_n(&calls->pattern[at], __ATOMIC_RELAXED);

        if (pattern != 0 && pattern_has_stray(comm, pattern)) {
            return true;
        }
    }
    return smipc_proxy_find_receive(comm, has_stray);
}

void smipc_strays_seek(void)
{
    smipc_stream_comm_t *comm = NULL;

    smipc_stall_is_news = false;
    ucs_list_for_each(comm, &smipc_stream_comms, all_link)
    {
        smipc_stream_watch_t *watch = comm->stream->watch;
        const uint64_t waited = comm->watched.waited;

        if (waited < smipc_tuning.stream_stray_timeout || comm->program_comm == NULL ||
            smipc_watch_failure(watch) != SMIPC_FAILURE_NONE || !find_stray(comm)) {
            comm->stray_since = 0;
        } else if (comm->stray_since == 0 || comm->stray_wait != comm->watched.wait_began) {
            comm->stray_since = waited;
            comm->stray_wait = comm->watched.wait_began;
        } else if (waited >= comm->stray_since + smipc_tuning.stream_stray_timeout) {
            smipc_warn("stream-stray", comm->rank, stray.source, stray.tag);
            smipc_watch_fail(watch, SMIPC_FAILURE_STRAY);
        }
    }
}
