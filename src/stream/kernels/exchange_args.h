/* What the exchange kernel shares with the host and with its peers' kernels. It does the steps of a
 * stream's sends and receives, and keeps all its counts on the device, so a graph can replay it. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_ARGS_H
#define SMIPC_STREAM_KERNELS_EXCHANGE_ARGS_H

#include "gpu/kernel_args.h"

#include <stdbool.h>

enum {
    SMIPC_EXCHANGE_THREADS = 512,
    SMIPC_EXCHANGE_SCHEDULERS =
        16,                      /* threads that decide what to copy, each in a warp of its own */
    SMIPC_EXCHANGE_ACTIONS = 64, /* copies in one pass */
    SMIPC_EXCHANGE_TILE = 32768, /* the least that is worth a block */
    SMIPC_FEW_STEPS = 8,
    SMIPC_MANY_STEPS = 24,
    SMIPC_QUICK_STEPS = 16,

    /* In nanoseconds: how long the quick kernel polls before it turns to passes, and how often the
     * passes look across the bus at the stream's watch. */
    SMIPC_QUICK_PATIENCE = 2000000,
    SMIPC_WATCH_INTERVAL = 1000000,

    SMIPC_STREAM_REQUESTS = 1024, /* of the program's, not yet waited for */
    SMIPC_STREAM_STEPS = 4096,    /* three for each of those, and a collective's */
    SMIPC_NO_STEP = SMIPC_STREAM_STEPS,

    SMIPC_EAGER_SLOTS = 32,
    SMIPC_EAGER_SLOT_SIZE = 32768,
    SMIPC_FRAGMENT_SLOTS = 2,
    /* More than can be unmatched, which is one for each request and each eager slot. So a sender
     * never waits for room, and no order of tags can block a port. */
    SMIPC_ENVELOPES = 2 * SMIPC_STREAM_REQUESTS
};

/* One end of the path between two ranks of a communicator, in device memory that the other end has
 * mapped. The eager slots and then the fragment slots for what arrives here follow it. */
typedef struct smipc_port {
    uint64_t peer;           /* the other end */
    uint64_t peer_semaphore; /* 0 unless the peer's stream sleeps */
    uint64_t truncated;      /* the communicator's flag, in pinned memory */
    uint32_t fragment_size;
    bool is_near; /* both ends are on one GPU */
    bool sleeps;

    uint32_t sent;   /* envelopes; each has the eager slot of its number, if that is free */
    uint32_t taken;  /* envelopes */
    uint32_t posted; /* receives without a message */
    uint32_t unexpected_count;
    uint32_t is_granted; /* a message is coming through the fragment slots */
    uint32_t unused[19]; /* the peer writes the cache lines that follow */

    uint64_t grant;
    uint64_t filled[SMIPC_FRAGMENT_SLOTS];
    uint64_t is_busy[SMIPC_EAGER_SLOTS + SMIPC_FRAGMENT_SLOTS]; /* the peer's slots */
    uint64_t wanted_end; /* the peer reads `wanted` so far, to wake only a stream that can go on */
    uint64_t padding[26];
    uint64_t wanted[SMIPC_STREAM_STEPS]; /* by step: 1 + the tag of a posted receive, or 0 */
    uint64_t envelope[SMIPC_ENVELOPES];
    uint64_t unexpected[SMIPC_ENVELOPES];
} smipc_port_t;

typedef enum smipc_step_kind {
    SMIPC_STEP_SEND,    /* `other` is a smipc_port_t */
    SMIPC_STEP_RECEIVE, /* likewise */
    SMIPC_STEP_PACK,    /* `other` is the packed bytes */
    SMIPC_STEP_UNPACK,  /* likewise, as many as the step before has received */
    SMIPC_STEP_CALL,    /* `other` is a proxy operation */
    SMIPC_STEP_AWAIT    /* no step: the one of this index, launched earlier, is awaited now */
} smipc_step_kind_t;

/* What a step passes to the one after it. */
#define SMIPC_OUTCOME(length, is_truncated) ((uint64_t)(length) << 1 | ((is_truncated) ? 1U : 0U))
#define SMIPC_OUTCOME_LENGTH(outcome) ((outcome) >> 1)
#define SMIPC_OUTCOME_IS_TRUNCATED(outcome) (((outcome)&1) != 0)

typedef struct smipc_step {
    smipc_view_t view;
    uint64_t length;
    uint64_t other;
    int32_t tag;
    uint16_t index;
    uint16_t after; /* the step that must end first, or SMIPC_NO_STEP */
    uint8_t kind;
    uint8_t scheduler; /* one thread serves all the steps of a direction of a port, in order */
    bool is_ordered;   /* it must start before its scheduler's later steps do */
    bool is_awaited;

    /* The kernel's, from zero. */
    uint8_t phase;
    uint8_t fragments; /* so far; only its remainder counts */
    bool is_truncated;
    bool is_delivered; /* by the quick kernel, so that only its envelope is left to take */
    uint64_t moved;
    uint64_t envelope;
} smipc_step_t;

/* A copy between a step's buffer and adjacent bytes, and the word to write after it. */
typedef struct smipc_action {
    uint64_t position;
    uint64_t flat;
    uint64_t signal; /* 0 for none */
    uint64_t value;
    uint64_t length;
    uint32_t first_tile;
    uint16_t step;
    uint8_t scope; /* of the fence between the two; 0 for none */
    bool packs;
    bool ends_step;
    bool wakes;
} smipc_action_t;

/* How the first block of a launch shares large copies with the others. */
typedef struct smipc_board {
    uint64_t arrived; /* blocks */
    uint64_t left;
    uint64_t offered; /* tiles, through all passes */
    uint64_t claimed;
    uint64_t copied;
    uint64_t tile_size;
    uint64_t action_count;
    smipc_action_t action[SMIPC_EXCHANGE_ACTIONS];
} smipc_board_t;

/* A stream's device memory. A whole wait keeps its steps here only while it sleeps. */
typedef struct smipc_step_table {
    uint32_t count;
    uint32_t calls;
    bool has_failed;
    bool is_asleep;
    uint64_t tally; /* of the quick kernel's blocks */
    uint64_t ended; /* those of them that are done, if it has a reduction */
    smipc_board_t board;
    uint16_t order[SMIPC_STREAM_STEPS];
    smipc_step_t step[SMIPC_STREAM_STEPS];
} smipc_step_table_t;

typedef enum smipc_failure {
    SMIPC_FAILURE_NONE,
    SMIPC_FAILURE_PEER,
    SMIPC_FAILURE_ENDING,  /* the stream's own process is about to end, or has */
    SMIPC_FAILURE_OVERLAP, /* a graph ran while requests were under way */
    SMIPC_FAILURE_ENQUEUE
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
} smipc_stream_watch_t;

typedef struct smipc_call {
    uint64_t op;
    uint64_t outcome; /* of the step before */
    uint64_t reply;   /* 1 + the operation's outcome */
} smipc_call_t;

/* In pinned memory. The progress thread takes the doorbells in order, and zeroes them. */
typedef struct smipc_calls {
    uint64_t doorbell[SMIPC_STREAM_STEPS]; /* 1 + a step */
    smipc_call_t call[SMIPC_STREAM_STEPS];
} smipc_calls_t;

typedef enum smipc_exchange_mode {
    SMIPC_EXCHANGE_LOAD, /* only adds its steps to the table */
    SMIPC_EXCHANGE_POLL,
    SMIPC_EXCHANGE_SLEEP /* where it would poll, it lowers the semaphore and ends */
} smipc_exchange_mode_t;

typedef struct smipc_exchange_head {
    uint64_t table;
    uint64_t watch;
    uint64_t calls;
    uint64_t life; /* a robust futex, in which Linux sets FUTEX_OWNER_DIED when the process dies */
    uint16_t count;
    uint8_t mode;
    bool is_first;   /* the table should be empty */
    bool is_whole;   /* and stay so: the steps are numbered from 0, and all are awaited */
    bool is_resumed; /* it goes on with a wait that may have slept */
} smipc_exchange_head_t;

typedef struct smipc_few_steps {
    smipc_exchange_head_t head;
    smipc_step_t step[SMIPC_FEW_STEPS];
} smipc_few_steps_t;

/* Starts like smipc_few_steps_t, so it serves either kernel. */
typedef struct smipc_many_steps {
    smipc_exchange_head_t head;
    smipc_step_t step[SMIPC_MANY_STEPS];
} smipc_many_steps_t;

/* A send or receive that fits an eager slot, in aligned words of at most one stride. */
typedef struct smipc_quick_step {
    smipc_rows_t rows;
    uint64_t port;
    uint64_t peer; /* the port's */
    uint32_t length;
    int32_t tag;
    uint8_t word;    /* 4, 8 or 16 bytes */
    uint8_t ordinal; /* among the port's sends, or among its receives of this tag */
    uint8_t fellows; /* the port's steps of this direction */
    uint8_t scheduler;
    bool is_send;
    bool is_last; /* of those */
    bool is_near;
    bool wakes;
} smipc_quick_step_t;

/* Combines operands that lie `pitch` apart, in their order. */
typedef struct smipc_stream_reduce {
    smipc_arithmetic_t arithmetic;
    uint32_t ranks;
    uint64_t operands;
    uint64_t pitch;
    uint64_t length;
    uint64_t result;
} smipc_stream_reduction_t;

/* A whole wait, with the sends first. Each step has a block. */
typedef struct smipc_quick_steps {
    smipc_exchange_head_t head;
    smipc_quick_step_t step[SMIPC_QUICK_STEPS];
    smipc_stream_reduction_t reduction; /* of what has arrived, unless its length is 0 */
} smipc_quick_steps_t;

#define SMIPC_EXCHANGE_KERNELS(X)                                                                  \
    X(smipc_exchange_quick, smipc_quick_steps_t)                                                   \
    X(smipc_exchange_few, smipc_few_steps_t)                                                       \
    X(smipc_exchange_many, smipc_many_steps_t)                                                     \
    X(smipc_stream_reduce, smipc_stream_reduction_t)

#endif
