#include "config.h"

#include "tools/bench/names.h"

#include "tools/bench/numbers.h"
#include "util/text.h"

#include <string.h>

int smipc_take_name(const char **text, const char *separators, const char *const *names, int count)
{
    for (int i = 0; i < count; i++) {
        const char *next = *text;
        if (smipc_take_word(&next, names[i], separators) && strchr(separators, *next) != NULL) {
            *text = next;
            return i;
        }
    }
    return -1;
}

int smipc_take_type(const char **text)
{
    static const char *const aliases[][SMIPC_TYPE_COUNT] = {
        {"fp32", "fp64", "fp16", "bf16", "int8_t", "uint8_t", "int32_t", "int64_t"},
        {"float32", "float64", "half", "MPIX_BFLOAT16", "MPI_INT8_T", "MPI_UINT8_T", "int", "long"},
        {"MPI_FLOAT", "MPI_DOUBLE", "MPIX_C_FLOAT16", "bfloat", "char", "uchar", "MPI_INT",
         "MPI_LONG"},
    };
    int type = smipc_take_name(text, ",", smipc_type_names, SMIPC_TYPE_COUNT);
    for (size_t i = 0; type < 0 && i < sizeof(aliases) / sizeof(aliases[0]); i++) {
        type = smipc_take_name(text, ",", aliases[i], SMIPC_TYPE_COUNT);
    }
    return type;
}

int smipc_take_op(const char **text)
{
    static const char *const aliases[SMIPC_OP_COUNT] = {
        "MPI_SUM", "MPI_PROD", "MPI_MIN", "MPI_MAX", "MPI_BAND", "MPI_BOR", "MPI_BXOR"};
    const int op = smipc_take_name(text, ",", smipc_op_names, SMIPC_OP_COUNT);
    return op >= 0 ? op : smipc_take_name(text, ",", aliases, SMIPC_OP_COUNT);
}
