#include "config.h"

#include "mca/coll/arithmetic.h"

#include "mca/float16.h"

#include "ompi/op/op.h"
#include "opal/datatype/opal_datatype_internal.h"

static bool find_operator(const ompi_op_t *op, smipc_operator_t *found)
{
#define OPERATOR_TYPE(name, result) [SMIPC_##name] = OMPI_OP_##name,
    static const enum ompi_op_type types[] = {SMIPC_OPERATORS(OPERATOR_TYPE)
                                                  SMIPC_PAIR_OPERATORS(OPERATOR_TYPE)};

    for (size_t i = 0; i < sizeof(types) / sizeof(types[0]); i++) {
        if (0 != (op->o_flags & OMPI_OP_FLAGS_INTRINSIC) && types[i] == op->op_type) {
            *found = (smipc_operator_t)i;
            return true;
        }
    }
    return false;
}

/* The GPU has no long double, and nothing wider than 64 bits. */
static bool find_number_kind(uint16_t basic_type, smipc_number_kind_t *kind)
{
    switch (basic_type) {
    case OPAL_DATATYPE_INT1:
    case OPAL_DATATYPE_INT2:
    case OPAL_DATATYPE_INT4:
    case OPAL_DATATYPE_INT8:
#ifdef OPAL_DATATYPE_LONG
    case OPAL_DATATYPE_LONG:
#endif
        *kind = SMIPC_SIGNED;
        return true;
    case OPAL_DATATYPE_UINT1:
    case OPAL_DATATYPE_UINT2:
    case OPAL_DATATYPE_UINT4:
    case OPAL_DATATYPE_UINT8:
    case OPAL_DATATYPE_BOOL:
#ifdef OPAL_DATATYPE_UNSIGNED_LONG
    case OPAL_DATATYPE_UNSIGNED_LONG:
#endif
        *kind = SMIPC_UNSIGNED;
        return true;
    case OPAL_DATATYPE_FLOAT4:
    case OPAL_DATATYPE_FLOAT8:
        *kind = SMIPC_REAL;
        return true;
    case OPAL_DATATYPE_FLOAT_COMPLEX:
    case OPAL_DATATYPE_DOUBLE_COMPLEX:
        *kind = SMIPC_COMPLEX;
        return true;
    default:
        return false;
    }
}

static bool find_pair_kind(const ompi_datatype_t *type, smipc_number_kind_t *kind)
{
    if (MPI_SHORT_INT == type || MPI_2INT == type || MPI_LONG_INT == type || MPI_2INTEGER == type) {
        *kind = SMIPC_INTEGER_AND_INT;
    } else if (MPI_FLOAT_INT == type || MPI_DOUBLE_INT == type) {
        *kind = SMIPC_REAL_AND_INT;
    } else if (MPI_2REAL == type || MPI_2DOUBLE_PRECISION == type) {
        *kind = SMIPC_TWO_REALS;
    } else {
        return false;
    }
    /* A Fortran compiler may have been told to widen its types. */
#define IS_PAIR(KIND, Value, Index)                                                                \
    || (SMIPC_##KIND == *kind && sizeof(Value) + sizeof(Index) == type->super.size)
    return false SMIPC_PAIRS(IS_PAIR);
}

static bool find_kind(const ompi_datatype_t *type, smipc_number_kind_t *kind)
{
    if (smipc_type_is_float16(type) || smipc_type_is_bfloat16(type)) {
        *kind = smipc_type_is_float16(type) ? SMIPC_FLOAT16 : SMIPC_BFLOAT16;
        return true;
    }
    if (MPI_OFFSET == type) { /* which Open MPI describes as unsigned */
        *kind = SMIPC_SIGNED;
        return true;
    }
    if (!ompi_datatype_is_predefined(type) || 0 == type->super.desc.used) {
        return false;
    }

    const uint16_t basic_type = type->super.desc.desc[0].elem.common.type;

    return (find_number_kind(basic_type, kind) &&
            opal_datatype_basicDatatypes[basic_type]->size == type->super.size) ||
           find_pair_kind(type, kind);
}

bool smipc_find_arithmetic(const ompi_op_t *op, const ompi_datatype_t *type,
                           smipc_arithmetic_t *arithmetic)
{
    arithmetic->element_size = (uint32_t)type->super.size;
    return find_operator(op, &arithmetic->op) && find_kind(type, &arithmetic->kind) &&
           smipc_arithmetic_is_defined(arithmetic);
}
