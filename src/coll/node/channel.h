/* The shared memory through which some ranks of a node agree on a series of collectives.
 *
 * The collectives are numbered. For each, a rank either publishes its arguments or abstains, which
 * costs it two stores and no wait. Its arguments stay until every rank has retired that number. */
#ifndef SMIPC_COLL_NODE_CHANNEL_H
#define SMIPC_COLL_NODE_CHANNEL_H

#include "coll/collective.h"
#include "gpu/ipc.h"
#include "gpu/links.h"

/* How a collective's data gets from rank to rank. The second serves if the first cannot. */
typedef enum smipc_medium {
    SMIPC_BY_MAPPING,
    SMIPC_BY_PINNED_MEMORY,
    SMIPC_MEDIA
} smipc_medium_t;

typedef enum smipc_verdict {
    SMIPC_NO_VERDICT,
    SMIPC_HAS_MAPPED,
    SMIPC_CANNOT_MAP
} smipc_verdict_t;

/* A rank's part in a collective, as the others see it. */
typedef struct smipc_args {
    _Alignas(SMIPC_CACHE_LINE) _Atomic uint64_t number;
    uint64_t gpu;      /* 0 if its buffers are empty */
    uint64_t priority; /* of the ranks on a GPU, the one with the highest does their work */
    uint64_t longest;  /* of the pieces that it sends */
    smipc_piece_t result;
    int local_rank;
    bool receives;
    bool is_private[SMIPC_SIDES]; /* the others cannot use the buffer as it is */
    bool lacks_scratch;
    bool can_reduce_alone; /* its kernel may write its result while the others read its operand */
    bool takes_turns;      /* with other processes on its GPU */
    bool is_with_cpu;
    bool has_bad_buffer;
    bool has_inbox; /* its scratch is for the others to write their operands to */
    bool has_pcie;  /* as far as it knows, like the next */
    uint8_t missing_count;

    /* How far it has got. The counts are of rounds. */
    _Alignas(SMIPC_CACHE_LINE) _Atomic smipc_verdict_t verdict;
    _Atomic smipc_status_t status;
    _Atomic uint64_t filled[SMIPC_MEDIA];
    _Atomic uint64_t worked;
    _Atomic uint64_t flag; /* unless 0, the GPU raises it to `sequence` after the last round */
    uint64_t sequence;
    uint64_t pinned; /* the segment offset of its pinned scratch, once it has filled that */

    smipc_region_t region[SMIPC_SIDES];
    smipc_region_t scratch;
    uint64_t missing[SMIPC_MISSING_LINKS]; /* the GPUs that its own cannot reach */
    smipc_exchange_t with[];
} smipc_args_t;

typedef enum smipc_turnout {
    SMIPC_SOME_MISSING,
    SMIPC_ALL_PUBLISHED,
    SMIPC_SOME_ABSTAINED
} smipc_turnout_t;

typedef struct smipc_channel smipc_channel_t;

/* Takes no message and no wait. The ranks must join the channels of one `name` in the
 * same order.
 *
 * With a `roll`, a rank that would only ever abstain need not join. Each rank starts `roll_number`
 * on that channel afterwards, whether it has joined or not. */
smipc_channel_t *smipc_channel_join(uint64_t name, int rank, int size, smipc_channel_t *roll,
                                    uint64_t roll_number);
/* Abstains from all that may follow. */
void smipc_channel_leave(smipc_channel_t *channel);
void smipc_channels_stop(void);

/* Where to write the arguments. NULL until the others have retired those that lie there. */
smipc_args_t *smipc_channel_reserve(smipc_channel_t *channel, uint64_t number);
void smipc_channel_publish(smipc_channel_t *channel, uint64_t number);

/* The rest need no lock. */

/* This rank has published or abstained up to `started`, and is done with all up to `retired`. */
void smipc_channel_advance(smipc_channel_t *channel, uint64_t started, uint64_t retired);
bool smipc_channel_have_all_started(const smipc_channel_t *channel, uint64_t number);
/* Fills in `args`, which must start as NULLs, as the ranks publish. This one needs the lock. */
smipc_turnout_t smipc_channel_poll(smipc_channel_t *channel, uint64_t number,
                                   const smipc_args_t **args);

#endif
