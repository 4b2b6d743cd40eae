/* Open MPI's own arithmetic, for the types that the engine lacks. */
#include "config.h"

#include "mca/osc/osc.h"

#include "ompi/op/op.h"

/* The only type with gaps that the kernel lacks. */
typedef struct long_double_int {
    long double value;
    int index;
} long_double_int_t;

enum {
    REAL16_TYPE = OMPI_DATATYPE_MAX_PREDEFINED /* it shares its id with long double */
};

/* Copies of Open MPI's tables, which the program may move by growing them while the progress thread
 * combines. Types go by id: the handles of Fortran's parameterized ones differ between ranks. */
static ompi_op_t *operators[OMPI_OP_BASE_FORTRAN_OP_MAX];
static ompi_datatype_t *types[REAL16_TYPE + 1];

int smipc_osc_combiner_type(const ompi_datatype_t *element)
{
#if OMPI_HAVE_FORTRAN_REAL16
    if (element == MPI_REAL16) {
        return REAL16_TYPE;
    }
#endif
    return element->id;
}

static void copy_tables(void)
{
    for (int index = 0; index < OMPI_OP_BASE_FORTRAN_OP_MAX; index++) {
        operators[index] = opal_pointer_array_get_item(ompi_op_f_to_c_table, index);
    }
    for (int index = 0; index < opal_pointer_array_get_size(&ompi_datatype_f_to_c_table); index++) {
        ompi_datatype_t *type = opal_pointer_array_get_item(&ompi_datatype_f_to_c_table, index);

        if (type != NULL && ompi_datatype_is_predefined(type) && type->id >= 0 &&
            type->id < OMPI_DATATYPE_MAX_PREDEFINED &&
            types[smipc_osc_combiner_type(type)] == NULL) {
            types[smipc_osc_combiner_type(type)] = type;
        }
    }
}

static void combine(int op, int type, const void *in, void *inout, size_t count)
{
    ompi_op_t *function = operators[op];
    ompi_datatype_t *element = types[type];
    const size_t size = element->super.size;

    if (smipc_type_is_packed(element)) {
        ompi_op_reduce(function, (void *)in, inout, count, element);
        return;
    }
    SMIPC_ASSERT(size <= sizeof(long_double_int_t));
    for (size_t at = 0; at < count * size; at += size) {
        long_double_int_t pairs[2];

        memcpy(&pairs[0], (const char *)in + at, size);
        memcpy(&pairs[1], (char *)inout + at, size);
        ompi_op_reduce(function, &pairs[0], &pairs[1], 1, element);
        memcpy((char *)inout + at, &pairs[1], size);
    }
}

smipc_rma_combiner_t smipc_osc_combiner(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    smipc_require(pthread_once(&once, copy_tables) == 0, "pthread_once");
    return combine;
}
