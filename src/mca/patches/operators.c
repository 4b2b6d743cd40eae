/*
 * Open MPI finds the function for an operator and a datatype in two tables: ompi_op_ddt_map gives
 * the type's slot, and the operator has a function in each slot. All of its collectives and
 * accumulates use them, so correcting the wrong entries makes those agree with smipc's kernel.
 */
#include "config.h"

#include "mca/patches/operators.h"

#include "ompi_config.h"

#include "ompi/op/op.h"

#include <stdint.h>
#include <string.h>

/* Defines both of the forms that Open MPI calls, from NAME(first, second, out, count, type). */
#define DEFINE_FORMS(name)                                                                         \
    static void name##_3_buffers(const void *first, const void *second, void *out, int *count,     \
                                 ompi_datatype_t **type, ompi_op_base_module_t *module)            \
    {                                                                                              \
        (void)module;                                                                              \
        name(first, second, out, (size_t)count[0], type[0]);                                       \
    }                                                                                              \
    static void name##_2_buffers(const void *in, void *inout, int *count, ompi_datatype_t **type,  \
                                 ompi_op_base_module_t *module)                                    \
    {                                                                                              \
        (void)module;                                                                              \
        name(inout, in, inout, (size_t)count[0], type[0]);                                         \
    }

#define INSTALL(op, slot, name)                                                                    \
    (op)->o_func.intrinsic.fns[OMPI_OP_BASE_TYPE_##slot] = name##_2_buffers;                       \
    (op)->o_3buff_intrinsic.fns[OMPI_OP_BASE_TYPE_##slot] = name##_3_buffers;

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and whole expressions */

/* Goes on from element `i` to `count`. Open MPI's buffers need not be aligned. */
#define LOOP(Element, result)                                                                      \
    for (const size_t step = sizeof(Element) / size; i + step <= count; i += step) {               \
        Element a;                                                                                 \
        Element b;                                                                                 \
        memcpy(&a, (const char *)first + i * size, sizeof(a));                                     \
        memcpy(&b, (const char *)second + i * size, sizeof(b));                                    \
        a = (Element)(result);                                                                     \
        memcpy((char *)out + i * size, &a, sizeof(a));                                             \
    }

#ifdef __x86_64__
#define FOR_EACH_VECTOR_UNIT __attribute__((target_clones("avx2", "default")))
#else
#define FOR_EACH_VECTOR_UNIT
#endif

/* op/avx saturates sums of 8 and 16 bits, where C wraps around. These serve either sign. */
#define DEFINE_SUM(name, Number)                                                                   \
    FOR_EACH_VECTOR_UNIT static void name(const void *first, const void *second, void *out,        \
                                          size_t count, ompi_datatype_t *type)                     \
    {                                                                                              \
        typedef Number vector_t __attribute__((vector_size(32)));                                  \
        const size_t size = sizeof(Number);                                                        \
        size_t i = 0;                                                                              \
        (void)type;                                                                                \
        _Pragma("GCC unroll 4") LOOP(vector_t, a + b) LOOP(Number, a + b)                          \
    }                                                                                              \
    DEFINE_FORMS(name)

DEFINE_SUM(sum_8, uint8_t)
DEFINE_SUM(sum_16, uint16_t)

/* On x86, Fortran's REAL*16 has IEEE's quadruple precision, but C's long double has the x87 format.
 * Open MPI gives both the functions for long double, since their sizes agree. */
#if defined(__x86_64__) && OMPI_HAVE_FORTRAN_REAL16 && OMPI_HAVE_FORTRAN_COMPLEX32

typedef _Complex float quad_complex_t __attribute__((mode(TC)));

#define DEFINE_WIDEST(name, quad_type, Quad, Extended, result)                                     \
    static void name(const void *first, const void *second, void *out, size_t count,               \
                     ompi_datatype_t *type)                                                        \
    {                                                                                              \
        const size_t size = sizeof(Quad);                                                          \
        size_t i = 0;                                                                              \
        if (ompi_datatype_get_single_predefined_type_from_args(type) == quad_type) {               \
            LOOP(Quad, result)                                                                     \
        } else {                                                                                   \
            LOOP(Extended, result)                                                                 \
        }                                                                                          \
    }                                                                                              \
    DEFINE_FORMS(name)

DEFINE_WIDEST(sum_real, MPI_REAL16, __float128, long double, a + b)
DEFINE_WIDEST(prod_real, MPI_REAL16, __float128, long double, (a) * (b))
DEFINE_WIDEST(max_real, MPI_REAL16, __float128, long double, a > b ? a : b)
DEFINE_WIDEST(min_real, MPI_REAL16, __float128, long double, a < b ? a : b)
DEFINE_WIDEST(sum_complex, MPI_COMPLEX32, quad_complex_t, long double _Complex, a + b)
DEFINE_WIDEST(prod_complex, MPI_COMPLEX32, quad_complex_t, long double _Complex, (a) * (b))

static void patch_quadruple_precision(void)
{
    INSTALL(MPI_SUM, LONG_DOUBLE, sum_real)
    INSTALL(MPI_PROD, LONG_DOUBLE, prod_real)
    INSTALL(MPI_MAX, LONG_DOUBLE, max_real)
    INSTALL(MPI_MIN, LONG_DOUBLE, min_real)
    INSTALL(MPI_SUM, C_LONG_DOUBLE_COMPLEX, sum_complex)
    INSTALL(MPI_PROD, C_LONG_DOUBLE_COMPLEX, prod_complex)
    ompi_op_ddt_map[MPI_COMPLEX32->id] = OMPI_OP_BASE_TYPE_C_LONG_DOUBLE_COMPLEX;
}

#else

static void patch_quadruple_precision(void)
{
}

#endif

/* NOLINTEND(bugprone-macro-parentheses) */

void smipc_patch_operators(void)
{
    /* Open MPI compares MPI_OFFSET as unsigned and, in 4.1.4, MPI_UNSIGNED_LONG as signed. */
    ompi_op_ddt_map[MPI_OFFSET->id] = sizeof(MPI_Offset) == sizeof(int64_t)
                                          ? OMPI_OP_BASE_TYPE_INT64_T
                                          : OMPI_OP_BASE_TYPE_INT32_T;
    ompi_op_ddt_map[MPI_UNSIGNED_LONG->id] =
        sizeof(long) == sizeof(int64_t) ? OMPI_OP_BASE_TYPE_UINT64_T : OMPI_OP_BASE_TYPE_UINT32_T;

    INSTALL(MPI_SUM, INT8_T, sum_8)
    INSTALL(MPI_SUM, UINT8_T, sum_8)
    INSTALL(MPI_SUM, INT16_T, sum_16)
    INSTALL(MPI_SUM, UINT16_T, sum_16)
    patch_quadruple_precision();
}
