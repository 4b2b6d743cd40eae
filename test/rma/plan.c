#include "config.h"

#include "rma/plan.h"

#include <stdlib.h>
#include <string.h>

enum {
    GRAIN = 16,
    SPREAD = 3, /* no form spans more than so many times its data */
    MOST_CELLS = 6,
    MOST_OPERATIONS = 4 /* in a cell */
};

/* Bytes of a target's window that the epoch uses in one way. */
typedef struct {
    int target;
    size_t first;
    size_t end;
} cell_t;

plan_t plan_create(uint64_t seed, size_t size)
{
    plan_t plan = {
        .random = {seed},
        .size = size,
        .arena_size = 4 * size,
        .windows = test_calloc((size_t)test_ranks, sizeof(uint8_t *)),
        .used = test_calloc((size_t)test_ranks * PLAN_ARENAS, sizeof(size_t)),
    };

    CHECK_EQ(size % (2 * GRAIN), 0);
    for (int rank = 0; rank < test_ranks; rank++) {
        plan.windows[rank] = test_calloc(size, 1);
        test_pattern_fill(plan.windows[rank], size, test_random_next(&plan.random), 0);
    }
    for (int arena = 0; arena < PLAN_ARENAS; arena++) {
        plan.before[arena] = test_calloc(plan.arena_size, 1);
        plan.after[arena] = test_calloc(plan.arena_size, 1);
    }
    return plan;
}

void plan_destroy(plan_t *plan)
{
    for (int rank = 0; rank < test_ranks; rank++) {
        free(plan->windows[rank]);
    }
    for (int arena = 0; arena < PLAN_ARENAS; arena++) {
        free(plan->before[arena]);
        free(plan->after[arena]);
    }
    free((void *)plan->windows);
    free(plan->used);
    free(plan->operations);
}

static size_t below(plan_t *plan, size_t limit)
{
    return test_random_below(&plan->random, limit);
}

/* In elements. */
static size_t start_of_block(const plan_side_t *side, size_t blocks, size_t index)
{
    switch (side->form) {
    case PLAN_CONTIGUOUS:
        return index * side->block;
    case PLAN_BACKWARDS:
        return (blocks - 1 - index) * (side->block + 1);
    case PLAN_IRREGULAR:
        return index * (side->block + 2) + index * index % 7 % 3;
    default:
        return index * (side->block + 1);
    }
}

static size_t offset_of(const plan_operation_t *operation, const plan_side_t *side, size_t index)
{
    return side->offset +
           (start_of_block(side, operation->count / side->block, index / side->block) +
            index % side->block) *
               operation->element_size;
}

static size_t room_for(const plan_operation_t *operation, const plan_side_t *side)
{
    return operation->count * operation->element_size *
           (side->form == PLAN_CONTIGUOUS ? 1 : SPREAD);
}

MPI_Datatype plan_element(const plan_operation_t *operation)
{
    return operation->element_size == 1   ? MPI_INT8_T
           : operation->element_size == 2 ? MPI_INT16_T
           : operation->element_size == 4 ? MPI_INT32_T
                                          : MPI_INT64_T;
}

MPI_Datatype plan_type(const plan_operation_t *operation, const plan_side_t *side, int *count)
{
    MPI_Datatype element = plan_element(operation);
    const int block = (int)side->block;
    const int blocks = (int)operation->count / block;
    const MPI_Aint pitch = (MPI_Aint)((side->block + 1) * operation->element_size);
    MPI_Datatype inner = MPI_DATATYPE_NULL;
    MPI_Datatype type = MPI_DATATYPE_NULL;

    *count = side->form == PLAN_CONTIGUOUS ? blocks * block
             : side->form == PLAN_REPEATED ? blocks
                                           : 1;
    if (side->form == PLAN_CONTIGUOUS) {
        return element;
    }
    if (side->form == PLAN_VECTOR) {
        MPI_Type_vector(blocks, block, block + 1, element, &type);
    } else if (side->form == PLAN_REPEATED) {
        MPI_Type_contiguous(block, element, &inner);
        MPI_Type_create_resized(inner, 0, pitch, &type);
    } else if (side->form == PLAN_BACKWARDS) {
        MPI_Type_create_hvector(blocks, block, -pitch, element, &inner);
        MPI_Type_create_hindexed_block(1, 1, &(MPI_Aint){(blocks - 1) * pitch}, inner, &type);
    } else {
        int *starts = test_calloc((size_t)blocks, sizeof(int));

        for (int i = 0; i < blocks; i++) {
            starts[i] = (int)start_of_block(side, (size_t)blocks, (size_t)i);
        }
        MPI_Type_create_indexed_block(blocks, block, starts, element, &type);
        free(starts);
    }
    if (inner != MPI_DATATYPE_NULL) {
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    return type;
}

static int64_t load(const uint8_t *bytes, size_t size)
{
    const int unused_bits = 64 - 8 * (int)size;
    uint64_t bits = 0;

    memcpy(&bits, bytes, size);
    return (int64_t)(bits << unused_bits) >> unused_bits;
}

static int64_t combine(MPI_Op op, int64_t old, int64_t operand)
{
    return op == MPI_SUM     ? (int64_t)((uint64_t)old + (uint64_t)operand)
           : op == MPI_PROD  ? (int64_t)((uint64_t)old * (uint64_t)operand)
           : op == MPI_BXOR  ? old ^ operand
           : op == MPI_MAX   ? (old > operand ? old : operand)
           : op == MPI_MIN   ? (old < operand ? old : operand)
           : op == MPI_NO_OP ? old
                             : operand;
}

static plan_side_t choose_form(plan_t *plan, const plan_operation_t *operation, bool has_room)
{
    plan_side_t side = {.form = PLAN_CONTIGUOUS, .block = 1 + below(plan, 32)};

    if (has_room && operation->verb < PLAN_FETCH_AND_OP && below(plan, 3) == 0) {
        side.form = (plan_form_t)below(plan, PLAN_FORMS);
    }
    while (operation->count % side.block != 0) {
        side.block--;
    }
    return side;
}

/* False if the arena is full. Now and then the elements are not aligned. */
static bool place(plan_t *plan, const plan_operation_t *operation, plan_side_t *side)
{
    *side = choose_form(plan, operation, true);
    side->arena = (int)below(plan, PLAN_ARENAS);

    size_t *used = &plan->used[operation->origin * PLAN_ARENAS + side->arena];
    const size_t room = (room_for(operation, side) / GRAIN + 2) * GRAIN;

    side->offset = *used + (below(plan, 8) == 0 ? 1 : 0);
    if (*used + room > plan->arena_size) {
        return false;
    }
    *used += room;
    return true;
}

static void give(plan_t *plan, const plan_operation_t *operation, const plan_side_t *side,
                 size_t index, int64_t value)
{
    const size_t offset = offset_of(operation, side, index);

    if (operation->origin == test_rank) {
        memcpy(plan->after[side->arena] + offset, &value, operation->element_size);
        if (side != &operation->result) {
            memcpy(plan->before[side->arena] + offset, &value, operation->element_size);
        }
    }
}

/* Chooses the operands, and does to the images what the operation must do. */
static void apply(plan_t *plan, const plan_operation_t *operation)
{
    const size_t size = operation->element_size;

    for (size_t i = 0; i < operation->count; i++) {
        uint8_t *element =
            plan->windows[operation->target] + offset_of(operation, &operation->window, i);
        const uint64_t noise = test_random_next(&plan->random);
        const int64_t old = load(element, size);
        const int64_t operand = load((const uint8_t *)&noise, size);
        int64_t updated = combine(operation->op, old, operand);

        if (operation->verb == PLAN_COMPARE_AND_SWAP) {
            const int64_t comparand = old ^ (int64_t)below(plan, 2);

            give(plan, operation, &operation->comparand, i, comparand);
            updated = comparand == old ? operand : old;
        }
        if (operation->verb != PLAN_GET) {
            give(plan, operation, &operation->operand, i, operand);
        }
        if (operation->verb != PLAN_PUT && operation->verb != PLAN_ACCUMULATE) {
            give(plan, operation, &operation->result, i, old);
        }
        memcpy(element, &updated, size);
    }
}

/* The caller has chosen the verb, the origin, the element and the operator. */
static void add(plan_t *plan, const cell_t *cell, plan_operation_t operation)
{
    const size_t room = cell->end - cell->first;
    const size_t most = room / operation.element_size;

    operation.target = cell->target;
    operation.has_request = operation.verb < PLAN_FETCH_AND_OP && below(plan, 3) == 0;
    operation.count = operation.verb >= PLAN_FETCH_AND_OP ? 1
                      : below(plan, 2) == 0               ? 1 + below(plan, most)
                                            : 1 + test_random_size(&plan->random, most - 1);
    operation.window = choose_form(plan, &operation, operation.count * SPREAD <= most);

    const size_t slack = room - room_for(&operation, &operation.window);

    operation.window.offset =
        cell->first + (below(plan, 2) == 0 ? 0 : below(plan, slack + 1) / 8 * 8);
    if ((operation.verb != PLAN_GET && !place(plan, &operation, &operation.operand)) ||
        (operation.verb != PLAN_PUT && operation.verb != PLAN_ACCUMULATE &&
         !place(plan, &operation, &operation.result)) ||
        (operation.verb == PLAN_COMPARE_AND_SWAP &&
         !place(plan, &operation, &operation.comparand))) {
        return;
    }
    if (plan->count == plan->capacity) {
        plan->capacity = 2 * plan->capacity + MOST_CELLS;
        plan->operations = realloc(plan->operations, plan->capacity * sizeof(operation));
        CHECK(plan->operations != NULL);
    }
    plan->operations[plan->count++] = operation;
    apply(plan, &operation);
}

static MPI_Op choose_operator(plan_t *plan, bool may_replace)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_BXOR, MPI_MAX, MPI_MIN, MPI_REPLACE};

    return ops[below(plan, TEST_COUNT(ops) - (may_replace ? 0 : 1))];
}

/* One put; gets; accumulates that commute, from any ranks; or any atomics from one rank. */
static void fill_cell(plan_t *plan, const cell_t *cell)
{
    const size_t way = below(plan, 4);
    plan_operation_t operation = {.origin = (int)below(plan, (size_t)test_ranks),
                                  .element_size = (size_t)1 << below(plan, 4)};

    operation.verb = way == 0 ? PLAN_PUT : way == 1 ? PLAN_GET : PLAN_ACCUMULATE;
    operation.op = way == 0 ? MPI_REPLACE : way == 1 ? MPI_NO_OP : choose_operator(plan, false);
    for (size_t left = way == 0 ? 1 : 1 + below(plan, MOST_OPERATIONS); left > 0; left--) {
        if (way == 3) {
            operation.verb = PLAN_ACCUMULATE + (plan_verb_t)below(plan, 4);
            operation.op = operation.verb != PLAN_ACCUMULATE && below(plan, 4) == 0
                               ? MPI_NO_OP
                               : choose_operator(plan, true);
        } else {
            operation.origin = (int)below(plan, (size_t)test_ranks);
        }
        add(plan, cell, operation);
    }
}

void plan_next_epoch(plan_t *plan)
{
    const size_t half = plan->size / 2;

    plan->count = 0;
    memset(plan->used, 0, (size_t)test_ranks * PLAN_ARENAS * sizeof(size_t));
    for (int arena = 0; arena < PLAN_ARENAS; arena++) {
        memset(plan->before[arena], TEST_BLANK, plan->arena_size);
        memset(plan->after[arena], TEST_BLANK, plan->arena_size);
    }
    for (size_t part = 0; part < 2 * (size_t)test_ranks; part++) {
        const size_t end = (part % 2 + 1) * half;
        cell_t cell = {.target = (int)(part / 2), .end = end - half};

        for (size_t left = below(plan, MOST_CELLS + 1); left > 0 && cell.end < end; left--) {
            cell.first = cell.end;
            cell.end = left == 1
                           ? end
                           : cell.first + GRAIN * (1 + below(plan, (end - cell.first) / GRAIN));
            fill_cell(plan, &cell);
        }
    }
}
