/*
 * Adds the 16-bit floating-point types to Open MPI's predefined ones, which alone pass its checks
 * for a predefined operator. Its tables have no room to spare, but some entries are never reached:
 * no handle has the two ids below, and no id leads to the operators' functions for REAL2.
 *
 * coll/smipc reduces in float. The functions here serve the rest, such as MPI_Accumulate.
 */
#include "config.h"

#include "mca/patches/float16_types.h"

#include "mca/compat_osc.h"
#include "mca/float16.h"

#include "ompi/datatype/ompi_datatype_internal.h"
#include "ompi/op/op.h"

#include <mpi-ext.h>
#include <stdio.h>

/* Open MPI does not promise to export it. */
#pragma weak ompi_datatype_basicDatatypes

enum {
    FLOAT16_ID = OMPI_DATATYPE_MPI_BOOL,
    BFLOAT16_ID = OMPI_DATATYPE_MPI_LONG_DOUBLE_COMPLEX,
    FUNCTION_SLOT = OMPI_OP_BASE_TYPE_REAL2
};

#define OPERATORS(X)                                                                               \
    X(SUM, a + b)                                                                                  \
    X(PROD, (a) * (b))                                                                             \
    X(MIN, a < b ? a : b)                                                                          \
    X(MAX, a > b ? a : b)

/* NOLINTBEGIN(bugprone-macro-parentheses): `result` is a whole argument */
#define DEFINE_FUNCTIONS(NAME, result)                                                             \
    static void combine_##NAME(const void *first, const void *second, void *out, int *count,       \
                               ompi_datatype_t **type, ompi_op_base_module_t *module)              \
    {                                                                                              \
        const bool is_bfloat16 =                                                                   \
            smipc_type_is_bfloat16(ompi_datatype_get_single_predefined_type_from_args(*type));     \
        (void)module;                                                                              \
        for (size_t i = 0; i < (size_t)count[0]; i++) {                                            \
            const float a = smipc_load_16(first, i, is_bfloat16);                                  \
            const float b = smipc_load_16(second, i, is_bfloat16);                                 \
            smipc_store_16(out, i, is_bfloat16, result);                                           \
        }                                                                                          \
    }                                                                                              \
    static void update_##NAME(const void *in, void *inout, int *count, ompi_datatype_t **type,     \
                              ompi_op_base_module_t *module)                                       \
    {                                                                                              \
        combine_##NAME(inout, in, inout, count, type, module);                                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

OPERATORS(DEFINE_FUNCTIONS)

#define INSTALL_FUNCTIONS(NAME, result)                                                            \
    MPI_##NAME->o_func.intrinsic.fns[FUNCTION_SLOT] = update_##NAME;                               \
    MPI_##NAME->o_3buff_intrinsic.fns[FUNCTION_SLOT] = combine_##NAME;

/* Composed, as MPI_2INT is, so that offloading components do not take it for an integer. */
static ompi_datatype_t *create(int id, const char *name)
{
    ompi_datatype_t *type = ompi_datatype_create(1);

    if (type == NULL || ompi_datatype_add(type, MPI_UINT16_T, 1, 0, 2) != OMPI_SUCCESS ||
        ompi_datatype_commit(&type) != OMPI_SUCCESS) {
        smipc_fatal("out-of-memory", sizeof(*type));
    }
    type->super.flags |= OMPI_DATATYPE_FLAG_PREDEFINED | OMPI_DATATYPE_FLAG_DATA_C |
                         OMPI_DATATYPE_FLAG_DATA_FLOAT | OMPI_DATATYPE_FLAG_ANALYZED |
                         OMPI_DATATYPE_FLAG_MONOTONIC;
    type->id = id;
    snprintf(type->name, MPI_MAX_OBJECT_NAME, "%s", name);
    return type;
}

/* A type is never freed, since those derived from it hold no reference. Each time that sessions
 * start Open MPI anew, it has new tables. */
static ompi_datatype_t *enter(ompi_datatype_t **type, int id, const char *name)
{
    const ompi_datatype_t **by_id = ompi_datatype_basicDatatypes;

    if (by_id == NULL && SMIPC_OSC_FINDS_TYPES_BY_ID) {
        return NULL;
    }
    if (*type == NULL) {
        *type = create(id, name);
    }
    if (by_id != NULL) {
        by_id[id] = *type;
    }
    (*type)->d_f_to_c_index = -1;
    ompi_op_ddt_map[id] = FUNCTION_SLOT;
    return *type;
}

void smipc_patch_float16_types(void)
{
    static ompi_datatype_t *bfloat16;
#ifdef MPIX_C_FLOAT16
    smipc_services.float16 = MPIX_C_FLOAT16;
#else
    static ompi_datatype_t *float16;
    smipc_services.float16 = enter(&float16, FLOAT16_ID, "MPIX_C_FLOAT16");
#endif
    smipc_services.bfloat16 = enter(&bfloat16, BFLOAT16_ID, "MPIX_BFLOAT16");
    OPERATORS(INSTALL_FUNCTIONS)
}
