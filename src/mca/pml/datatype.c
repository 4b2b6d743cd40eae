/* Flattens a datatype on first use, and keeps the layout for as long as the type lives. */
#include "config.h"

#include "mca/pml/pml_smipc.h"

#include "opal/datatype/opal_datatype_internal.h"

static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;
static int keyval = MPI_KEYVAL_INVALID;
static smipc_map_t predefined; /* the few with gaps, such as MPI_SHORT_INT */

static void add_elements(smipc_layout_builder_t *builder, const dt_elem_desc_t *element,
                         const dt_elem_desc_t *end)
{
    for (; element < end; element++) {
        const ddt_elem_desc_t *blocks = &element->elem;

        if (blocks->common.type == OPAL_DATATYPE_LOOP) {
            const size_t mark = smipc_layout_open_loop(builder);

            add_elements(builder, element + 1, element + element->loop.items);
            smipc_layout_close_loop(builder, mark, element->loop.loops, element->loop.extent);
            element += element->loop.items;
        } else if ((blocks->common.flags & OPAL_DATATYPE_FLAG_DATA) != 0) {
            smipc_layout_add_blocks(builder, blocks->disp,
                                    blocks->blocklen *
                                        opal_datatype_basicDatatypes[blocks->common.type]->size,
                                    blocks->count, blocks->extent);
        }
    }
}

static smipc_layout_t *flatten(const opal_datatype_t *type)
{
    const dt_type_desc_t *description = type->opt_desc.used != 0 ? &type->opt_desc : &type->desc;
    smipc_layout_builder_t builder = {0};

    add_elements(&builder, description->desc, description->desc + description->used);
    return smipc_layout_finish(&builder, type->ub - type->lb, type->true_lb, type->true_ub);
}

static void forget(void *datatype)
{
    ompi_datatype_t *type = datatype;

    smipc_free_layout((smipc_layout_t *)(uintptr_t)type->pml_data);
    type->pml_data = 0;
}

/* Runs when the last reference to the type goes, so no request is using the layout. */
static int on_type_destroyed(MPI_Datatype type, int key, void *value, void *state)
{
    (void)key;
    (void)value;
    (void)state;
    forget(type);
    return MPI_SUCCESS;
}

static int copy_nothing(MPI_Datatype type, int key, void *state, void *value, void *copy, int *keep)
{
    (void)type;
    (void)key;
    (void)state;
    (void)value;
    (void)copy;
    *keep = 0;
    return MPI_SUCCESS;
}

static int watch(ompi_datatype_t *type)
{
    /* Open MPI 4.1 declares a further argument, which C callbacks ignore. */
    ompi_attribute_fn_ptr_union_t on_copy;
    const ompi_attribute_fn_ptr_union_t on_delete = {.attr_datatype_delete_fn = on_type_destroyed};
    int result = OMPI_SUCCESS;

    on_copy.attr_datatype_copy_fn =
        (__typeof__(on_copy.attr_datatype_copy_fn))(void (*)(void))copy_nothing;
    if (keyval == MPI_KEYVAL_INVALID && (result = smipc_need_attributes()) == OMPI_SUCCESS) {
        result = ompi_attr_create_keyval(TYPE_ATTR, on_copy, on_delete, &keyval, NULL, 0, NULL);
    }
    return result == OMPI_SUCCESS
               ? ompi_attr_set_c(TYPE_ATTR, type, &type->d_keyhash, keyval, NULL, false)
               : result;
}

smipc_layout_t *mca_pml_smipc_layout_of(ompi_datatype_t *type)
{
    if (__atomic_load_n(&type->pml_data, __ATOMIC_ACQUIRE) == 0) {
        opal_mutex_lock(&lock);
        if (type->pml_data == 0) {
            if (ompi_datatype_is_predefined(type)) {
                *smipc_map_insert(&predefined, (uintptr_t)type) = type;
            } else {
                smipc_require(watch(type) == OMPI_SUCCESS, "ompi_attr_set_c");
            }
            __atomic_store_n(&type->pml_data, (uintptr_t)flatten(&type->super), __ATOMIC_RELEASE);
        }
        opal_mutex_unlock(&lock);
    }
    return (smipc_layout_t *)(uintptr_t)type->pml_data;
}

void mca_pml_smipc_describe_shaped(smipc_buffer_t *buffer, const void *address, size_t count,
                                   ompi_datatype_t *type)
{
    smipc_buffer_init_shaped(buffer, (uintptr_t)address, mca_pml_smipc_layout_of(type), count);
}

void mca_pml_smipc_datatypes_stop(void)
{
    smipc_map_clear(&predefined, forget);
    if (keyval != MPI_KEYVAL_INVALID) {
        smipc_require(ompi_attr_free_keyval(TYPE_ATTR, &keyval, false) == OMPI_SUCCESS &&
                          smipc_release_attributes() == OMPI_SUCCESS,
                      "ompi_attr_free_keyval");
        keyval = MPI_KEYVAL_INVALID;
    }
}
