/* What kernels and the host share of a partitioned request. Only the name MPIX_Prequest is public.
 * It includes nothing, since NVRTC has no standard headers.
 *
 * A "piece" is a partition of the sender's. Rounds count from 1, and a "mark" is a word that holds
 * twice a round's number, plus a bit whose meaning depends on the word. */
#ifndef SMIPC_PREQUEST_H
#define SMIPC_PREQUEST_H

typedef unsigned long long smipc_word_t;

enum {
    SMIPC_DEVICE_PARTITIONS = 32768, /* the most at either end */
    SMIPC_MARK_WATCHED = 1,          /* in device memory: the host awaits the end of this round */
    SMIPC_MARK_STAGED = 1            /* in host memory: the piece lies in the staging buffer */
};

/* Open MPI's numbers, for code that cannot include mpi.h. */
enum {
    SMIPC_DEVICE_SUCCESS = 0,
    SMIPC_DEVICE_ERR_REQUEST = 7,
    SMIPC_DEVICE_ERR_ARG = 13,
    SMIPC_DEVICE_ERR_OTHER = 16
};

/* For MPI_PROC_NULL, where Open MPI does not tell whether the request sends. */
enum {
    SMIPC_EITHER_END = 2
};

/* A buffer as a kernel reaches it: blocks of `unit` bytes, `stride` apart. */
typedef struct smipc_part_view {
    smipc_word_t origin;
    smipc_word_t unit; /* 0 if it is contiguous */
    smipc_word_t stride;
} smipc_part_view_t;

/* Kernels take it by value, so that they load only what changes. All zero is no request. */
typedef struct MPIX_Prequest {
    smipc_part_view_t own;
    smipc_part_view_t peer; /* the receiver's buffer, if the sender has mapped it */
    smipc_word_t size;      /* of a partition */
    smipc_word_t state;     /* a smipc_part_head_t; 0 for MPI_PROC_NULL */
    smipc_word_t outbox;    /* the peer's inbox; 0 unless the two ends have mapped each other */
    smipc_word_t request;   /* the host's handle */
    unsigned partitions;
    unsigned peer_partitions;
    unsigned look_interval; /* nanoseconds between looks at host memory */
    unsigned char is_send;  /* or SMIPC_EITHER_END */
    unsigned char is_far;   /* the data may lie outside this GPU, so a fence needs system scope */
} MPIX_Prequest;

/* In device memory. A slot for each partition follows, and then the inbox: a mark for each of the
 * peer's partitions, with the last round that the receiver has started or the sender has stored. */
typedef struct smipc_part_head {
    smipc_word_t board;       /* this end's smipc_part_board_t */
    smipc_word_t peer_pieces; /* the marks behind the receiver's board */
    smipc_word_t staging;     /* pinned memory, for the pieces that the host carries */
    smipc_word_t piece_size;
    smipc_word_t process; /* a smipc_part_process_t */
    smipc_word_t life;    /* a robust mutex that Linux marks when this process dies */
    smipc_word_t peer_life;
    smipc_word_t patience;   /* nanoseconds that a sender waits for the receiver's start */
    smipc_word_t given_up;   /* the last round in which it has waited in vain */
    smipc_word_t next_check; /* when a kernel that waits looks for a failure again */
    smipc_word_t unused[6];
} smipc_part_head_t;

typedef struct smipc_part_slot {
    smipc_word_t mark; /* the last round that a sender has made ready, or a receiver has started */
    smipc_word_t goal; /* a sender's last started round, or the last that a receiver has fetched */
    smipc_word_t staged;    /* the last round that a kernel began to stage, or to fetch */
    smipc_word_t next_look; /* when a receiver looks at host memory again */
} smipc_part_slot_t;

/* In host memory. A mark for each piece follows: its last round that is ready, or has arrived. Then
 * comes a word for each partition: its last round that has left the staging buffer. */
typedef struct smipc_part_board {
    smipc_word_t failure;  /* 0, or an error class, which ends the request's waits for good */
    smipc_word_t doorbell; /* a sender has staged pieces; the round that a receiver waits in */
} smipc_part_board_t;

/* In host memory. */
typedef struct smipc_part_process {
    smipc_word_t is_ending;
    smipc_word_t heartbeat;  /* changes while a kernel waits, or keeps asking */
    smipc_word_t is_waiting; /* a kernel has been in one call for a while */
} smipc_part_process_t;

#endif
