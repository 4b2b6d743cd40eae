/* Open MPI's own arithmetic, for the types that the engine lacks. */
#include "config.h"

#include "mca/osc/osc.h"

#include "ompi/op/op.h"

/* The only type with gaps that the kernel lacks. */
typedef struct long_double_int {
    long double value;
    int index;
} long_double_int_t;

/* Ids are the same in every process, which the handles of Fortran's parameterized types are not. */
static ompi_datatype_t *predefined_type(int id)
{
    for (int index = 0;; index++) {
        ompi_datatype_t *type = opal_pointer_array_get_item(&ompi_datatype_f_to_c_table, index);

        SMIPC_ASSERT(index < opal_pointer_array_get_size(&ompi_datatype_f_to_c_table));
        if (type != NULL && type->id == id && ompi_datatype_is_predefined(type)) {
            return type;
        }
    }
}

void smipc_osc_combine(int op, int type, const void *in, void *inout, size_t count)
{
    ompi_op_t *function = opal_pointer_array_get_item(ompi_op_f_to_c_table, op);
    ompi_datatype_t *element = predefined_type(type);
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
