/* What the exchange kernel shares with the host and with its peers' kernels. It does the steps of a
 * stream's sends and receives, and keeps all its counts on the device, so a graph can replay it. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_ARGS_H
#define SMIPC_STREAM_KERNELS_EXCHANGE_ARGS_H

#include "gpu/kernel_args.h"

#include <stdbool.h>

enum {
    SMIPC_EXCHANGE_THREADS = 512,
    SMIPC_WARP_COPY = 2048,      /* bytes that one warp of the leader copies by itself */
    SMIPC_LEADER_COPY = 32768,   /* and all that it copies in a pass without its helpers */
    SMIPC_EXCHANGE_TILE = 16384, /* the least that is worth a helper */
    SMIPC_REDUCTION_TILE = 10 * SMIPC_REDUCE_GRAIN,
    SMIPC_FEW_STEPS = 4,
    SMIPC_ARGUMENT_STEPS = 17, /* the most that fit a launch's arguments */
    SMIPC_QUICK_STEPS = 256,
    SMIPC_QUICK_BLOCKS = 512,
    SMIPC_QUICK_PORTS = 32,
    SMIPC_QUICK_RANKS = 16,

    /* In nanoseconds: how long a quick way polls at most before it turns to passes, and how often
     * the passes look across the bus at the stream's watch. */
    SMIPC_QUICK_PATIENCE = 2000000,
    SMIPC_WATCH_INTERVAL = 1000000,

    SMIPC_STREAM_REQUESTS = 1024, /* of the program's, not yet waited for */
    SMIPC_STREAM_STEPS = 5120,    /* four for each of those, and a collective's */
    SMIPC_NO_STEP = SMIPC_STREAM_STEPS,

    SMIPC_LOANS = 4096, /* of a process */
    SMIPC_STREAM_TEAM_LIMIT = 32,

    SMIPC_EAGER_SLOTS = 32,
    SMIPC_EAGER_SLOT_SIZE = 32768,
    SMIPC_INBOX_UNIT = 1024,
    /* Lines take twice the bytes that they carry. */
    SMIPC_MESSAGE_IN_LINES = 8192,
    SMIPC_OPERAND_IN_LINES = 65536,
    SMIPC_RANKS_IN_LINES = 8,
    SMIPC_LINE_CHUNK = 2048, /* of an operand, for one block */
    /* More than can be unmatched, which is one for each request and each eager slot. So a sender
     * never waits for room, and no order of tags can block a port. */
    SMIPC_ENVELOPES = 2 * SMIPC_STREAM_REQUESTS
};

/* Where the receiver may fetch a message. */
typedef struct smipc_offer {
    uint64_t length;
    smipc_view_t view; /* only its origin, unless the envelope says that it has a shape */
    uint64_t unused;
} smipc_offer_t;

/* A receive whose stream sleeps, so that the sender may fill its buffer. It is for the message that
 * is the `ordinal`-th of its tag, from the envelope on that the port's `wish_from` names. */
typedef struct smipc_wish {
    int32_t tag;
    uint32_t ordinal;
    uint64_t capacity;
    smipc_view_t view;
} smipc_wish_t;

/* One end of the path between two ranks of a communicator, in device memory that the other end has
 * mapped. What arrives here follows it: the lines of each eager slot, an offer for each of the
 * peer's steps, the peer's wishes, the eager slots, and the inbox. All up to the offers starts as
 * zero. */
typedef struct smipc_port {
    uint64_t peer;           /* the other end */
    uint64_t peer_semaphore; /* 0 unless the peer's stream sleeps */
    uint64_t truncated;      /* the communicator's flag, in pinned memory */
    uint64_t shift;          /* from the peer's addresses of its outbox to this rank's */
    uint32_t inbox_size;
    int32_t rank; /* the peer's */
    bool is_near; /* both ends are on one GPU */

    uint64_t sent;  /* envelopes; each has the eager slot of its number, if that is free */
    uint64_t taken; /* envelopes */
    uint32_t unexpected_count;
    uint64_t inbox_use; /* messages, above the bytes that have been dealt out */
    uint64_t unused[6];
    /* One of the peer's eager slots is free while these two are equal. Each end has its own, so no
     * fence is needed between their changes. */
    uint64_t slot_filled[SMIPC_EAGER_SLOTS];
    uint64_t slot_freed[SMIPC_EAGER_SLOTS];
    uint64_t slot_number[SMIPC_EAGER_SLOTS]; /* of the envelope that came for this end's slot */

    /* The peer uses these. */
    uint64_t wanted; /* a bit for each hash of a posted tag, so the peer wakes no stream in vain */
    uint64_t padding[15];
    /* For each step of this rank's: its offer is fetched, or a fragment is granted or filled. */
    uint64_t reply[SMIPC_STREAM_STEPS];
    uint64_t wish_from[SMIPC_QUICK_STEPS]; /* 1 + an envelope's number; 0 while the wish changes */
    uint64_t envelope[SMIPC_ENVELOPES];
    uint64_t unexpected[SMIPC_ENVELOPES];
} smipc_port_t;

enum {
    SMIPC_PORT_OFFERS = sizeof(smipc_port_t) + SMIPC_EAGER_SLOTS * 2 * SMIPC_MESSAGE_IN_LINES,
    SMIPC_PORT_WISHES = SMIPC_PORT_OFFERS + SMIPC_STREAM_STEPS * sizeof(smipc_offer_t),
    SMIPC_PORT_SLOTS = SMIPC_PORT_WISHES + SMIPC_QUICK_STEPS * sizeof(smipc_wish_t),
    SMIPC_PORT_INBOX = SMIPC_PORT_SLOTS + SMIPC_EAGER_SLOTS * SMIPC_EAGER_SLOT_SIZE
};

/* A rank's place at the reductions of a communicator that lies within a node. All of the node's
 * ranks have mapped it. Two banks of lines follow it, and then the scratch memory. */
typedef struct smipc_stream_team {
    uint32_t size;
    uint32_t rank;
    uint64_t round_size; /* what the scratch memory takes */
    uint32_t workers; /* all, or where the ranks take turns on one GPU, only the last to arrive */
    bool is_on_one_gpu;
    bool wakes;          /* some rank's stream sleeps */
    uint64_t reductions; /* so far, other than in lines */
    uint64_t round;      /* counted through all those */
    uint64_t line_round; /* likewise, for those in lines */
    uint64_t unused[10];
    /* By rank. */
    uint64_t team[SMIPC_STREAM_TEAM_LIMIT];
    uint64_t scratch[SMIPC_STREAM_TEAM_LIMIT];
    uint64_t semaphore[SMIPC_STREAM_TEAM_LIMIT]; /* 0 unless its stream sleeps */

    /* The ranks write the rest. Each word of an operand has the parity of its reduction's number
     * in its top bit, so that it needs no fence. */
    smipc_operand_t operand[SMIPC_STREAM_TEAM_LIMIT];
    uint64_t arrived[SMIPC_STREAM_TEAM_LIMIT];
    uint64_t finished[SMIPC_STREAM_TEAM_LIMIT];
    uint64_t tally; /* with one worker, rank 0's takes the place of `arrived` */
} smipc_stream_team_t;

enum {
    SMIPC_TEAM_LINES = 4096,
    SMIPC_TEAM_BANK = SMIPC_RANKS_IN_LINES * SMIPC_OPERAND_IN_LINES,
    SMIPC_TEAM_SCRATCH = SMIPC_TEAM_LINES + 2 * SMIPC_TEAM_BANK
};

/* The longest operand that each of so many ranks has room for in a bank. */
SMIPC_PORTABLE uint32_t smipc_line_pitch(uint32_t ranks)
{
    return ranks <= SMIPC_RANKS_IN_LINES / 2 ? SMIPC_OPERAND_IN_LINES : SMIPC_OPERAND_IN_LINES / 2;
}

/* Where a peer reaches a buffer of this process. */
typedef struct smipc_loan_ref {
    uint64_t address; /* 0 if it does not. With a serial, the offset from the peer's answer. */
    uint32_t serial;  /* not 0 if the kernel must look the loan up, each time that it runs */
    uint32_t slot;
} smipc_loan_ref_t;

/* A loan's word in the segment has its serial at the top. The peer adds the address of the
 * allocation, in units of 256 bytes. When the loan ends, the word is 0. */
enum {
    SMIPC_LOAN_UNIT = 256,
    SMIPC_SERIAL_SHIFT = 40
};

/* 0 unless the word is the answer for this serial. */
SMIPC_PORTABLE uint64_t smipc_loan_base(uint64_t word, uint32_t serial)
{
    return word >> SMIPC_SERIAL_SHIFT == serial
               ? word % ((uint64_t)1 << SMIPC_SERIAL_SHIFT) * SMIPC_LOAN_UNIT
               : 0;
}

typedef enum smipc_step_kind {
    SMIPC_STEP_SEND,    /* `other` is a smipc_port_t */
    SMIPC_STEP_RECEIVE, /* likewise */
    SMIPC_STEP_PACK,    /* `other` is the packed bytes */
    SMIPC_STEP_UNPACK,  /* likewise, as many as the step before has received */
    SMIPC_STEP_CALL,    /* `other` is a proxy operation */
    SMIPC_STEP_JOIN,    /* `other` is a smipc_operand_t in a rank's smipc_stream_team_t */
    SMIPC_STEP_REDUCE,  /* `other` is this rank's smipc_stream_team_t */
    SMIPC_STEP_SUM,     /* the same, for a reduction whose operands travel in lines */
    SMIPC_STEP_AWAIT    /* no step: the one of this index, launched earlier, is awaited now */
} smipc_step_kind_t;

/* What a step passes to the one after it. */
#define SMIPC_OUTCOME(length, is_truncated) ((uint64_t)(length) << 1 | ((is_truncated) ? 1U : 0U))
#define SMIPC_OUTCOME_LENGTH(outcome) ((outcome) >> 1)
#define SMIPC_OUTCOME_IS_TRUNCATED(outcome) (((outcome)&1) != 0)

enum {
    SMIPC_STEP_ANY_TAG = -1 /* it matches no other negative tag */
};

typedef struct smipc_step {
    smipc_view_t view;
    uint64_t length;
    uint64_t other;
    union {
        struct {
            smipc_loan_ref_t loan; /* of the view's origin */
            uint64_t outbox;       /* room for a packed copy that the peer reaches, or 0 */
            uint16_t ordinal;      /* among the launch's sends through this port */
            uint16_t tag_ordinal;  /* among those that have its tag */
            bool may_fill;         /* the buffer of a receive that has made a wish */
            bool is_last;          /* of those */
        } send;
        struct {
            smipc_loan_ref_t loan; /* of the view's origin, for a wish; or all zero */
            uint64_t staging; /* where the step before leaves a message from beyond the ports */
            uint32_t port_size;
            uint32_t ports;   /* 0, or so many from `other` on are its sources */
            uint16_t ordinal; /* among the launch's receives of this port and tag */
            uint16_t fellows; /* all those of this port */
        } receive;
        /* The view is of the bytes [first, length) of the result, which this rank gets. */
        struct {
            smipc_loan_ref_t input;
            smipc_loan_ref_t output; /* of the result's byte 0, were it there */
            uint64_t first;
        } join;
        struct {
            smipc_arithmetic_t arithmetic;
            uint16_t join; /* any of its steps of that kind */
            uint8_t rank;
            uint8_t size;
            bool is_private; /* the others cannot work on its buffers */
            bool is_staged;  /* they are copies, which is to be counted */
        } reduce;
    };
    uint64_t peer; /* the port at the other end, or the team of the rank that is joined */
    int32_t tag;
    uint16_t first_block; /* in the quick way, which gives each part of the step a block */
    uint16_t parts;
    uint16_t index;
    uint16_t after; /* the step that must end first, or SMIPC_NO_STEP */
    uint16_t place; /* among the launch's new steps */
    uint8_t kind;
    bool is_near;     /* all whom it concerns are on this GPU */
    bool wakes;       /* their streams */
    bool is_in_words; /* the view is of aligned 8-byte words, with two strides at most */
    bool is_ordered;  /* a call that must start before later ones of this sort do */
    bool is_awaited;
} smipc_step_t;

/* Each bit is set that an address or a run's length may have, in `length` bytes from `position` on.
 * It is odd for a view with a table, more than two strides, or numbers beyond 32 bits. */
SMIPC_PORTABLE uint64_t smipc_view_alignments(const smipc_view_t *view, uint64_t position,
                                              uint64_t length)
{
    const smipc_shape_t *shape = &view->shape;
    const uint64_t start = view->position + position;
    uint64_t bits = view->origin | start;
    bool is_plain = shape->roots == 0 && shape->levels <= 2 &&
                    (shape->levels == 0 || start + length <= UINT32_MAX);

    for (uint32_t depth = 0; depth < 2 && depth < shape->levels; depth++) {
        const smipc_level_t level = shape->level[depth];

        bits |= level.unit | (uint64_t)level.stride;
        is_plain &= level.unit <= UINT32_MAX && level.stride == (int32_t)level.stride;
    }
    return is_plain ? bits : 1;
}

/* What a step does in a pass: perhaps a copy, and perhaps a word to write after it. */
typedef struct smipc_action {
    uint64_t position;
    uint64_t flat;
    uint64_t length;
    uint64_t signal; /* 0 for none */
    uint64_t value;
    uint16_t viewer; /* the step whose view `position` lies in */
    uint8_t work;
    uint8_t news;
    uint8_t scope; /* of the fence before the signal */
    bool is_due;
} smipc_action_t;

/* A step under way. */
typedef struct smipc_task {
    smipc_step_t step;
    smipc_action_t action;
    uint64_t moved;
    uint64_t envelope; /* or a reduction's tally */
    uint64_t number;   /* of a send's envelope, a receive's place in the inbox, or a round */
    int32_t source;
    uint16_t head; /* where in the order the first posted receive of its port is */
    uint8_t phase;
    bool uses_inbox;
    bool is_truncated;
    bool is_delivered; /* by the quick way, so that only its envelope is left to take */
    bool is_unusual;   /* the port's receives must be matched one after another */
} smipc_task_t;

/* An action for the helpers. A reduction has `team`, and of the views only from.position. */
typedef struct smipc_job {
    smipc_view_t from;
    smipc_view_t to;
    uint64_t length;
    uint64_t team;
    uint64_t round_start;
    uint64_t private_ranks;
    smipc_arithmetic_t arithmetic;
    uint32_t tile_size;
} smipc_job_t;

/* How the leader of a launch shares large actions with the other blocks. The words that many blocks
 * use at once have a cache line each. */
typedef struct smipc_board {
    uint64_t arrived; /* blocks, below the number of launches that have had helpers */
    uint64_t present; /* helpers */
    uint64_t unused_1[14];
    uint64_t unclaimed; /* tiles; it goes below 0 */
    uint64_t closed;    /* 1 + the number of the last launch to dismiss its helpers */
    uint64_t verdict;   /* of a quick reduction's leader, below that number */
    uint64_t unused_2[13];
    uint64_t copied;
    uint64_t unused_3[15];
    uint64_t job_count;
} smipc_board_t;

typedef struct smipc_tile_range {
    uint32_t first;
    uint32_t end;
} smipc_tile_range_t;

/* A stream's device memory. A short, whole wait keeps its tasks here only while it sleeps. */
typedef struct smipc_step_table {
    uint32_t count;
    uint32_t calls;
    bool has_failed;
    uint8_t sleep[2]; /* what the launch of each `turn` finds; the launch before has set it */
    uint64_t tally;   /* of the steps or blocks of a quick way */
    uint64_t pieces;  /* that a quick reduction has dealt out, beyond the first of each block */
    uint64_t staged;
    uint64_t unused[11];
    smipc_board_t board;
    uint64_t parts[SMIPC_QUICK_STEPS]; /* a tally for each step */
    uint8_t progress[SMIPC_QUICK_STEPS];
    uint64_t pattern[SMIPC_QUICK_STEPS]; /* of a receive whose envelope is missing */
    uint64_t loan[SMIPC_LOANS]; /* copies of the words that have answers; the bus is slow */

    /* The rest need not start as zero. */
    uint16_t order[SMIPC_STREAM_STEPS];
    uint64_t key[SMIPC_STREAM_STEPS];
    uint64_t seen[SMIPC_STREAM_STEPS];
    smipc_tile_range_t tiles[SMIPC_STREAM_STEPS];
    smipc_job_t job[SMIPC_STREAM_STEPS];
    smipc_task_t task[SMIPC_STREAM_STEPS];
} smipc_step_table_t;

typedef enum smipc_failure {
    SMIPC_FAILURE_NONE,
    SMIPC_FAILURE_PEER,
    SMIPC_FAILURE_ENDING,  /* the stream's own process is about to end, or has */
    SMIPC_FAILURE_OVERLAP, /* a graph ran while requests were under way */
    SMIPC_FAILURE_ENQUEUE,
    SMIPC_FAILURE_STALE_LOAN,
    SMIPC_FAILURE_STRAY /* a receive waited for a message that came by an ordinary call */
} smipc_failure_t;

/* The word that reports a failure has the cause in its upper half. Behind each call, the stream
 * waits until the lower half is 0. So the one store that ends the kernels also holds the stream. */
enum {
    SMIPC_STREAM_IS_HELD = 1,
    SMIPC_FAILURE_SHIFT = 32
};
#define SMIPC_FAILURE_WORD(cause) ((uint64_t)(cause) << SMIPC_FAILURE_SHIFT | SMIPC_STREAM_IS_HELD)

/* A stream's words in the segment. */
typedef struct smipc_stream_watch {
    uint64_t semaphore; /* a sleeping stream waits for this to be 1 */
    uint64_t sleeps;
    uint64_t failure;       /* 0, or a SMIPC_FAILURE_WORD, which ends every wait for good */
    uint64_t polling_since; /* by the GPU's clock; 0 unless a kernel has been polling for a while */
    uint64_t receipt;
    uint64_t overruns; /* waits that used up their sleeps, and polled */
    uint64_t staged;   /* large messages and operands so far that were not fetched in place */
    uint64_t expects_fragments; /* a peer has sent much from memory that it cannot lend */
} smipc_stream_watch_t;

typedef struct smipc_call {
    uint64_t op;
    uint64_t outcome; /* of the step before */
    int32_t source;   /* likewise, and then of the operation */
    int32_t tag;
    uint64_t reply; /* 1 + the operation's outcome */
    /* A port has a message for this receive. If it can be cancelled, its source stays negative. */
    uint64_t is_withdrawn;
} smipc_call_t;

/* What a posted receive matches, in one word that is never 0: whether it takes any source, its
 * (first) port's address without the low bits, and its tag. */
enum {
    SMIPC_PORT_BITS = 20,
    SMIPC_PATTERN_SHIFT = 32
};

SMIPC_PORTABLE uint64_t smipc_pattern(uint64_t port, bool is_any_source, int32_t tag)
{
    return (is_any_source ? (uint64_t)1 << 63 : 0) |
           port >> SMIPC_PORT_BITS << SMIPC_PATTERN_SHIFT | (uint32_t)tag;
}

/* In pinned memory. The progress thread takes the doorbells in order, and zeroes them. */
typedef struct smipc_calls {
    uint64_t doorbell[SMIPC_STREAM_STEPS]; /* 1 + a step */
    smipc_call_t call[SMIPC_STREAM_STEPS];
    /* While a wait sleeps or has polled for long: the pattern of each awaited receive that has no
     * message yet, and 0 for any other step. */
    uint64_t step_count;
    uint64_t pattern[SMIPC_STREAM_STEPS];
} smipc_calls_t;

typedef enum smipc_exchange_mode {
    SMIPC_EXCHANGE_POKE, /* it awaits nothing, and ends when nothing moves */
    SMIPC_EXCHANGE_POLL,
    SMIPC_EXCHANGE_SLEEP /* where it would poll, it lowers the semaphore and ends */
} smipc_exchange_mode_t;

/* The quick ways serve the usual cases of a whole wait, and leave any other to the passes. */
typedef enum smipc_exchange_way {
    SMIPC_IN_PASSES,
    SMIPC_QUICK_MESSAGES,
    SMIPC_QUICK_SUM,
    SMIPC_QUICK_REDUCTION
} smipc_exchange_way_t;

typedef struct smipc_exchange_head {
    uint64_t table;
    uint64_t watch;
    uint64_t calls;
    uint64_t life; /* a robust futex, in which Linux sets FUTEX_OWNER_DIED when the process dies */
    uint64_t loans;
    uint64_t list;    /* 0, or the steps in pinned memory, where there may be any number */
    uint64_t receipt; /* a word to set once those have been read, or 0 */
    /* In nanoseconds: how long a quick way polls, a helper that has no work, and one of the first
     * `residents` helpers. */
    uint32_t patience;
    uint32_t helper_patience;
    uint32_t resident_patience;
    uint16_t residents;
    uint16_t count;
    uint16_t new_count; /* without those of SMIPC_STEP_AWAIT */
    uint8_t mode;
    uint8_t way;
    uint8_t port_count;
    bool has_new_sends;
    /* Among all the steps under way. */
    bool has_receives;
    bool has_any_source;
    bool has_calls;
    bool is_first;   /* the table should be empty */
    bool is_whole;   /* and stay so: the steps are numbered from 0, and all are awaited */
    bool is_resumed; /* it goes on with a wait that may have slept */
    uint8_t turn;    /* 0 and 1 by turns, among the launches of a wait */
} smipc_exchange_head_t;

/* How far the quick way moves a port's counts. */
typedef struct smipc_port_use {
    uint64_t port;
    uint32_t sends;
    uint32_t receives;
} smipc_port_use_t;

/* The blocks before `end`, from those of the entry before, have the parts of this step. It lies
 * apart from the steps, since each cache line of the arguments that a search touches costs time. */
typedef struct smipc_block_range {
    uint16_t end;
    uint16_t step;
} smipc_block_range_t;

/* Short arguments launch sooner. */
typedef struct smipc_few_steps {
    smipc_exchange_head_t head;
    smipc_block_range_t range[SMIPC_FEW_STEPS];
    smipc_port_use_t port[SMIPC_FEW_STEPS];
    smipc_step_t step[SMIPC_FEW_STEPS];
} smipc_few_steps_t;

typedef struct smipc_steps {
    smipc_exchange_head_t head;
    smipc_block_range_t range[SMIPC_ARGUMENT_STEPS];
    smipc_port_use_t port[SMIPC_QUICK_PORTS];
    union {
        smipc_step_t step[SMIPC_ARGUMENT_STEPS];
        uint8_t step_of_block[SMIPC_QUICK_BLOCKS]; /* if they are in a list */
    };
} smipc_steps_t;

typedef struct smipc_byte_range {
    uint64_t first;
    uint64_t length;
} smipc_byte_range_t;

/* The bytes of a round that a rank reduces. */
SMIPC_PORTABLE smipc_byte_range_t smipc_slice_of(uint64_t length, uint32_t rank, uint32_t workers)
{
    const uint64_t size =
        ((uint32_t)(length / SMIPC_REDUCE_GRAIN) / workers + 1) * (uint64_t)SMIPC_REDUCE_GRAIN;
    const uint64_t first = rank % workers * size < length ? rank % workers * size : length;
    const smipc_byte_range_t slice = {first, size < length - first ? size : length - first};

    return slice;
}

/* A rank's part in a reduction. It gets the bytes [first, end) of the result, at `output`. */
typedef struct smipc_team_part {
    uint64_t team;
    uint64_t input;
    uint64_t output;
    uint64_t length;
    uint64_t first;
    uint64_t end;
    smipc_arithmetic_t arithmetic;
    uint8_t rank;
    uint8_t size;
} smipc_team_part_t;

SMIPC_PORTABLE smipc_team_part_t smipc_team_part_of(const smipc_step_t *reduce,
                                                    const smipc_step_t *join)
{
    const smipc_team_part_t part = {
        reduce->other,      reduce->view.origin, join->view.origin,         reduce->length,
        join->join.first,   join->length,        reduce->reduce.arithmetic, reduce->reduce.rank,
        reduce->reduce.size};

    return part;
}

/* All that the quick ways need of a reduction's steps, in few cache lines. */
typedef struct smipc_team_plan {
    smipc_team_part_t part;
    smipc_byte_range_t slice;
    uint32_t piece; /* of the slice, for one block at a time */
    uint8_t workers;
    bool is_near;
    bool wakes;
    bool is_staged;
    uint64_t team[SMIPC_QUICK_RANKS];
    struct {
        smipc_loan_ref_t input;
        smipc_loan_ref_t output;
    } loan[SMIPC_QUICK_RANKS];
} smipc_team_plan_t;

/* For any wait with a reduction. Its steps are in a list. */
typedef struct smipc_team_steps {
    smipc_exchange_head_t head;
    smipc_team_plan_t plan;
} smipc_team_steps_t;

/* Combines operands that lie `pitch` apart, in their order. */
typedef struct smipc_stream_reduce {
    smipc_arithmetic_t arithmetic;
    uint32_t ranks;
    uint64_t operands;
    uint64_t pitch;
    uint64_t length;
    uint64_t result;
} smipc_stream_reduction_t;

#define SMIPC_EXCHANGE_KERNELS(X)                                                                  \
    X(smipc_exchange_few, smipc_few_steps_t)                                                       \
    X(smipc_exchange, smipc_steps_t)                                                               \
    X(smipc_exchange_team, smipc_team_steps_t)                                                     \
    X(smipc_stream_reduce, smipc_stream_reduction_t)

#endif
