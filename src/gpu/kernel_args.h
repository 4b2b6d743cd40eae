/* What the host passes to the kernels. Lists travel as launch arguments, which hold 4 KiB. */
#ifndef SMIPC_GPU_KERNEL_ARGS_H
#define SMIPC_GPU_KERNEL_ARGS_H

#include "layout/shape.h"
#include "reduce/operators.h"
#include "util/portable.h"

#include <stdbool.h>
#include <stdint.h>

/* The work of a launch is cut into tiles, numbered through all its entries, and dealt to blocks. */
enum {
    SMIPC_BLOCK_THREADS = 256,
    SMIPC_RANGE_TILE = 16384,
    SMIPC_SHAPE_TILE = 4096,
    SMIPC_FEW_RANGES = 4, /* short arguments launch half a microsecond sooner */
    SMIPC_MANY_RANGES = 120,
    SMIPC_FEW_SHAPES = 4,
    SMIPC_MANY_SHAPES = 16,
};

/* Device memory through which the host can withdraw a stream's kernels that have found no room. A
 * block passes by one atomic addition to the first two fields, so either the host sees it running
 * or it sees the host's ticket. */
typedef struct smipc_gate {
    uint32_t running;   /* blocks */
    uint32_t withdrawn; /* a ticket */
    uint64_t finished;  /* blocks of this launch; in the upper half, those that were turned away */
    uint64_t next_command; /* where one waiting kernel has left off for the next */
    uint64_t verdict;      /* of a reduction's first block, for the others; 0 between launches */
} smipc_gate_t;

enum {
    SMIPC_GATES = 4,
    SMIPC_TICKET_RANGE = 1 << 16 /* far more launches than a stream holds */
};

/* Withdrawing a ticket withdraws those before it. */
#define SMIPC_IS_WITHDRAWN(ticket, withdrawn)                                                      \
    ((uint32_t)((withdrawn) - (ticket)) < SMIPC_TICKET_RANGE)

/* What a copy kernel does when every byte has landed. */
typedef struct smipc_signal {
    uint64_t flag; /* 0 for nothing */
    uint64_t sequence;
    uint64_t scope;
} smipc_signal_t;

/* Where the bytes go. Waiting for this GPU's memory alone is half a microsecond faster. */
enum {
    SMIPC_SCOPE_NONE, /* they have been released already, or there are none */
    SMIPC_SCOPE_GPU,
    SMIPC_SCOPE_SYSTEM
};

typedef struct smipc_pass {
    uint64_t gate;
    uint64_t ticket;
} smipc_pass_t;

/* How every list of copies starts. */
typedef struct smipc_list_head {
    smipc_pass_t pass;
    smipc_signal_t signal;
    uint64_t count;
    uint64_t tiles;
} smipc_list_head_t;

typedef struct smipc_range_copy {
    uint64_t first_tile;
    uint64_t length;
    uint64_t from;
    uint64_t to;
} smipc_range_copy_t;

typedef struct smipc_few_ranges {
    smipc_list_head_t head;
    smipc_range_copy_t entry[SMIPC_FEW_RANGES];
} smipc_few_ranges_t;

/* Starts like smipc_few_ranges_t, so one list serves either kernel. */
typedef struct smipc_many_ranges {
    smipc_list_head_t head;
    smipc_range_copy_t entry[SMIPC_MANY_RANGES];
} smipc_many_ranges_t;

/* One end of a copy, in the addresses of the context that makes it. */
typedef struct smipc_view {
    uint64_t origin;
    uint64_t position;
    uint64_t nodes;
    uint32_t spans_allocations; /* not 0 if it does, which no driver copy may */
    uint32_t may_be_on_host;    /* not 0 for managed memory, and VMM memory placed there */
    smipc_shape_t shape;
} smipc_view_t;

typedef struct smipc_shaped_copy {
    uint64_t first_tile;
    uint64_t length;
    smipc_view_t from;
    smipc_view_t to;
} smipc_shaped_copy_t;

typedef struct smipc_few_shapes {
    smipc_list_head_t head;
    smipc_shaped_copy_t entry[SMIPC_FEW_SHAPES];
} smipc_few_shapes_t;

typedef struct smipc_many_shapes {
    smipc_list_head_t head;
    smipc_shaped_copy_t entry[SMIPC_MANY_SHAPES];
} smipc_many_shapes_t;

enum {
    SMIPC_WAITER_THREADS = 1024,
    SMIPC_COMMAND_RANGES = 8,
    SMIPC_COMMANDS_AT_ONCE = 4, /* the kernel takes so many of those that came while it was busy */
    SMIPC_MAILBOX_COMMANDS = 16
};

/* One end of a command's copy: every `unit` bytes start `stride` further on. */
typedef struct smipc_rows {
    uint64_t address;
    uint32_t unit; /* 0 for adjacent bytes */
    uint32_t stride;
} smipc_rows_t;

/* Does a smipc_rows_t describe it? A stride that goes backwards counts as too long. */
SMIPC_PORTABLE bool smipc_shape_is_rows(const smipc_shape_t *shape)
{
    return shape->roots == 0 &&
           (shape->levels == 0 ||
            (shape->levels == 1 &&
             (shape->level[0].unit | (uint64_t)shape->level[0].stride) <= UINT32_MAX));
}

typedef struct smipc_command_range {
    uint64_t length;
    smipc_rows_t from;
    smipc_rows_t to;
} smipc_command_range_t;

/* A batch for the waiting kernel, which fetches it in one trip over the bus, in no order. So it is
 * written over zeros, and is whole when none of the words in use is zero. */
typedef struct smipc_command {
    uint64_t number; /* a kernel ends at one that is greater than it expects */
    uint64_t count;
    smipc_signal_t signal;
    smipc_command_range_t range[SMIPC_COMMAND_RANGES];
    uint64_t unused[3]; /* fills the cache lines */
} smipc_command_t;

/* Each of its bits is set if any address, length or stride of the range has it. */
#define SMIPC_RANGE_ALIGNMENTS(range)                                                              \
    ((range).length | (range).from.address | (range).from.unit | (range).from.stride |             \
     (range).to.address | (range).to.unit | (range).to.stride)

/* In pinned memory. */
typedef struct smipc_mailbox {
    smipc_command_t command[SMIPC_MAILBOX_COMMANDS];
    uint64_t presence; /* changes with any news, and is odd while the rank waits */
    uint64_t launch;   /* the last one's ticket, and below it the low half of its first command */
    uint64_t unused[14];
    uint64_t closed; /* the ticket of the last kernel to promise no more than the commands before */
} smipc_mailbox_t;

/* The times are in nanoseconds. */
typedef struct smipc_wait {
    uint64_t gate;
    uint64_t mailbox;
    uint64_t timeout; /* without news, while the rank waits */
    uint64_t linger;  /* the same while it does not */
    uint64_t lifetime;
} smipc_wait_t;

enum {
    SMIPC_TEAM_LIMIT = 64, /* ranks in a direct collective */
    SMIPC_FEW_OPERANDS = 8,
    SMIPC_REDUCE_WORD = 16,
    SMIPC_REDUCE_GRAIN = 768 /* whole elements of any type, and whole cache lines */
};

/* The result's bytes [first, end) go to `output` plus their position. */
typedef struct smipc_operand {
    uint64_t input;
    uint64_t output;
    uint64_t first;
    uint64_t end;
} smipc_operand_t;

/* Reduces the bytes [first, end), up to end_of_words in aligned words of SMIPC_REDUCE_WORD. A
 * conversion counts them on its 16-bit side. */
typedef struct smipc_reduction_head {
    smipc_pass_t pass;
    smipc_signal_t signal;
    smipc_arithmetic_t arithmetic;
    uint16_t mode; /* a smipc_reduce_mode_t */
    uint16_t ranks;
    uint64_t first;
    uint64_t end_of_words;
    uint64_t end;
} smipc_reduction_head_t;

typedef struct smipc_few_operands {
    smipc_reduction_head_t head;
    smipc_operand_t rank[SMIPC_FEW_OPERANDS];
} smipc_few_operands_t;

/* Starts like smipc_few_operands_t, so it serves either kernel. */
typedef struct smipc_reduction {
    smipc_reduction_head_t head;
    smipc_operand_t rank[SMIPC_TEAM_LIMIT];
} smipc_reduction_t;

#define SMIPC_KERNELS(X)                                                                           \
    X(smipc_reduce_few, smipc_few_operands_t)                                                      \
    X(smipc_reduce, smipc_reduction_t)                                                             \
    X(smipc_copy_few_ranges, smipc_few_ranges_t)                                                   \
    X(smipc_copy_many_ranges, smipc_many_ranges_t)                                                 \
    X(smipc_copy_few_shapes, smipc_few_shapes_t)                                                   \
    X(smipc_copy_many_shapes, smipc_many_shapes_t)                                                 \
    X(smipc_wait_and_copy, smipc_wait_t)

#endif
