/* Random epochs of one-sided operations, and what they must lead to. Every rank makes the same plan
 * from the same seed, and follows it in host images with no help from MPI. */
#ifndef SMIPC_TEST_RMA_PLAN_H
#define SMIPC_TEST_RMA_PLAN_H

#include "support/job.h"

enum {
    PLAN_ARENAS = 2 /* buffers of each rank, in which its operands and results lie */
};

typedef enum {
    PLAN_PUT,
    PLAN_GET,
    PLAN_ACCUMULATE,
    PLAN_GET_ACCUMULATE,
    PLAN_FETCH_AND_OP,
    PLAN_COMPARE_AND_SWAP
} plan_verb_t;

typedef enum {
    PLAN_CONTIGUOUS,
    PLAN_VECTOR,
    PLAN_REPEATED,  /* one resized block, by the count */
    PLAN_BACKWARDS, /* a negative stride */
    PLAN_IRREGULAR,
    PLAN_FORMS
} plan_form_t;

/* Where one side's elements lie. */
typedef struct {
    int arena; /* not for the target */
    size_t offset;
    plan_form_t form;
    size_t block; /* elements */
} plan_side_t;

typedef struct {
    plan_verb_t verb;
    bool has_request;
    int origin;
    int target;
    size_t element_size; /* of a signed integer */
    size_t count;
    MPI_Op op;
    plan_side_t window;
    plan_side_t operand;
    plan_side_t comparand;
    plan_side_t result;
} plan_operation_t;

typedef struct {
    test_random_t random;
    size_t size; /* of each window; no operation crosses its middle */
    size_t arena_size;
    uint8_t **windows;            /* by rank, after the epoch */
    uint8_t *before[PLAN_ARENAS]; /* these two: this rank's */
    uint8_t *after[PLAN_ARENAS];
    size_t *used;                 /* of each arena of each rank */
    plan_operation_t *operations; /* of all ranks */
    size_t count;
    size_t capacity;
} plan_t;

plan_t plan_create(uint64_t seed, size_t size);
void plan_destroy(plan_t *plan);
void plan_next_epoch(plan_t *plan);

MPI_Datatype plan_element(const plan_operation_t *operation);
/* Sets the count too. The caller frees the type unless the side is contiguous. */
MPI_Datatype plan_type(const plan_operation_t *operation, const plan_side_t *side, int *count);

#endif
