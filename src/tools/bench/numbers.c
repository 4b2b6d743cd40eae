#include "config.h"

#include "tools/bench/numbers.h"

#include "reduce/float16.h"
#include "tools/bench/fail.h"
#include "tools/bench/payload.h"
#include "tools/bench/stream_calls.h"

enum {
    LARGEST_OPERAND = 127,
    /* Four factors of up to 3 fit every type. */
    FACTORS = 4,
    LARGEST_FACTOR = 3
};

const char *const smipc_type_names[SMIPC_TYPE_COUNT] = {"float", "double", "float16", "bfloat16",
                                                        "int8",  "uint8",  "int32",   "int64"};
const char *const smipc_op_names[SMIPC_OP_COUNT] = {"sum",  "prod", "min", "max",
                                                    "band", "bor",  "bxor"};

static const struct {
    size_t size;
    int64_t exact; /* it holds every whole number from 0 to this */
} types[SMIPC_TYPE_COUNT] = {
    [SMIPC_TYPE_FLOAT] = {4, 1 << 24},   [SMIPC_TYPE_DOUBLE] = {8, (int64_t)1 << 53},
    [SMIPC_TYPE_FLOAT16] = {2, 1 << 11}, [SMIPC_TYPE_BFLOAT16] = {2, 1 << 8},
    [SMIPC_TYPE_INT8] = {1, INT8_MAX},   [SMIPC_TYPE_UINT8] = {1, UINT8_MAX},
    [SMIPC_TYPE_INT32] = {4, INT32_MAX}, [SMIPC_TYPE_INT64] = {8, (int64_t)1 << 62},
};

size_t smipc_type_size(enum smipc_type type)
{
    return types[type].size;
}

bool smipc_op_is_bitwise(enum smipc_op op)
{
    return op >= SMIPC_OP_BAND;
}

bool smipc_op_takes(enum smipc_op op, enum smipc_type type)
{
    return !smipc_op_is_bitwise(op) || type >= SMIPC_TYPE_INT8;
}

/* MPI_DATATYPE_NULL if the library lacks it. */
static MPI_Datatype find_16_bit_type(enum smipc_type type)
{
#ifdef OPEN_MPI
    typedef MPI_Datatype type_fn(void);
    return ((type_fn *)smipc_find_call(type == SMIPC_TYPE_FLOAT16 ? "smipc_float16_type"
                                                                  : "smipc_bfloat16_type"))();
#elif defined(MPIX_BFLOAT16)
    return type == SMIPC_TYPE_FLOAT16 ? MPIX_C_FLOAT16 : MPIX_BFLOAT16;
#elif defined(MPIX_C_FLOAT16)
    return type == SMIPC_TYPE_FLOAT16 ? MPIX_C_FLOAT16 : MPI_DATATYPE_NULL;
#else
    (void)type;
    return MPI_DATATYPE_NULL;
#endif
}

void smipc_numbers_open(struct smipc_trial *trial)
{
    const MPI_Datatype datatypes[SMIPC_TYPE_COUNT] = {
        [SMIPC_TYPE_FLOAT] = MPI_FLOAT,   [SMIPC_TYPE_DOUBLE] = MPI_DOUBLE,
        [SMIPC_TYPE_INT8] = MPI_INT8_T,   [SMIPC_TYPE_UINT8] = MPI_UINT8_T,
        [SMIPC_TYPE_INT32] = MPI_INT32_T, [SMIPC_TYPE_INT64] = MPI_INT64_T};
    const MPI_Op ops[SMIPC_OP_COUNT] = {MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,
                                        MPI_BAND, MPI_BOR,  MPI_BXOR};
    const enum smipc_type type = trial->point->type;
    trial->count = (int)(trial->point->bytes / types[type].size);
    if (trial->options->peer != NULL) {
        return;
    }
    trial->op = ops[trial->point->op];
    trial->datatype = type == SMIPC_TYPE_FLOAT16 || type == SMIPC_TYPE_BFLOAT16
                          ? find_16_bit_type(type)
                          : datatypes[type];
    if (trial->datatype == MPI_DATATYPE_NULL) {
        smipc_fail("this MPI library has no %s; use smipc-run, or another --type",
                   smipc_type_names[type]);
    }
}

static int64_t divide_up(int64_t value, int64_t unit)
{
    return (value + unit - 1) / unit;
}

/* Where the operands of all ranks could overflow the type, the ranks take turns from one index to
 * the next, and the others give the operator's identity. */
int64_t smipc_numbers_operand(const struct smipc_point *point, int ranks, int rank, size_t index)
{
    int64_t turns = 1;
    int64_t largest = LARGEST_OPERAND;
    if (point->op == SMIPC_OP_PROD) {
        turns = divide_up(ranks, FACTORS);
        largest = LARGEST_FACTOR;
    } else if (point->op == SMIPC_OP_SUM && !smipc_numbers_can_add(point->type, (size_t)ranks)) {
        turns = divide_up(ranks, types[point->type].exact / 2);
        largest = types[point->type].exact / divide_up(ranks, turns);
    }
    if (turns > 1 && ((size_t)rank + index) % (size_t)turns != 0) {
        return point->op == SMIPC_OP_PROD ? 1 : 0;
    }
    return (int64_t)(smipc_payload_word(rank, 0, index) % (uint64_t)largest) + 1;
}

int64_t smipc_numbers_combine(enum smipc_op op, int64_t a, int64_t b)
{
    switch (op) {
    case SMIPC_OP_SUM:
        return a + b;
    case SMIPC_OP_PROD:
        return a * b;
    case SMIPC_OP_MIN:
        return a < b ? a : b;
    case SMIPC_OP_MAX:
        return a > b ? a : b;
    case SMIPC_OP_BAND:
        return a & b;
    case SMIPC_OP_BOR:
        return a | b;
    default:
        return a ^ b;
    }
}

bool smipc_numbers_can_add(enum smipc_type type, size_t operands)
{
    return operands * LARGEST_OPERAND <= (uint64_t)types[type].exact;
}

void smipc_numbers_store(enum smipc_type type, void *elements, size_t index, int64_t value)
{
    switch (type) {
    case SMIPC_TYPE_FLOAT:
        ((float *)elements)[index] = (float)value;
        break;
    case SMIPC_TYPE_DOUBLE:
        ((double *)elements)[index] = (double)value;
        break;
    case SMIPC_TYPE_FLOAT16:
        ((uint16_t *)elements)[index] = smipc_to_float16((float)value);
        break;
    case SMIPC_TYPE_BFLOAT16:
        ((uint16_t *)elements)[index] = smipc_to_bfloat16((float)value);
        break;
    case SMIPC_TYPE_INT32:
        ((int32_t *)elements)[index] = (int32_t)value;
        break;
    case SMIPC_TYPE_INT64:
        ((int64_t *)elements)[index] = value;
        break;
    default:
        ((uint8_t *)elements)[index] = (uint8_t)value;
    }
}
