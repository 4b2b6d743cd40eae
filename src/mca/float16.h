/* The 16-bit floating-point datatypes. To Open MPI's datatype engine, those that smipc makes
 * consist of one uint16_t, so ask these functions before looking at a type's description. */
#ifndef SMIPC_MCA_FLOAT16_H
#define SMIPC_MCA_FLOAT16_H

#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"

#include "mca/services.h"
#include "reduce/float16.h"

static inline bool smipc_type_is_float16(const ompi_datatype_t *type)
{
    return type == smipc_services.float16;
}

static inline bool smipc_type_is_bfloat16(const ompi_datatype_t *type)
{
    return type == smipc_services.bfloat16;
}

/* Elements of an array that need not be aligned. */
static inline float smipc_load_16(const void *array, size_t index, bool is_bfloat16)
{
    uint16_t bits = 0;

    memcpy(&bits, (const char *)array + index * sizeof(bits), sizeof(bits));
    return is_bfloat16 ? smipc_from_bfloat16(bits) : smipc_from_float16(bits);
}

static inline void smipc_store_16(void *array, size_t index, bool is_bfloat16, float value)
{
    const uint16_t bits = is_bfloat16 ? smipc_to_bfloat16(value) : smipc_to_float16(value);

    memcpy((char *)array + index * sizeof(bits), &bits, sizeof(bits));
}

#endif
