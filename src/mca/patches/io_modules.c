/* Open MPI opens the io framework at the first MPI_File_open. For each file it then asks every
 * component for a module, and copies the best. Both steps go through tables that this
 * file edits. */
#include "config.h"

#include "mca/patches/io_modules.h"

#include "util/base.h"

#include "ompi/mca/io/base/base.h"

#include <stdatomic.h>
#include <string.h>

typedef __typeof__(((ompi_file_t *)NULL)->f_io_selected_component.SMIPC_IO_VERSION) component_t;
typedef const smipc_io_module_t *query_t(ompi_file_t *file, struct mca_io_base_file_t **data,
                                         int *priority);

enum {
    MAX_COMPONENTS = 4 /* Open MPI has two */
};

/* A component keeps its slot when a later session opens the framework again. */
static struct slot {
    char name[MCA_BASE_MAX_COMPONENT_NAME_LEN + 1];
    query_t *query;
    _Atomic(const smipc_io_module_t *) module; /* it is the same for every file */
} slots[MAX_COMPONENTS];

static mca_base_framework_open_fn_t open_beneath;
static void (*wrap_module)(smipc_io_module_t *module);

static const smipc_io_module_t *query(struct slot *slot, ompi_file_t *file,
                                      struct mca_io_base_file_t **data, int *priority)
{
    static _Thread_local smipc_io_module_t wrapped; /* the caller copies it at once */
    const smipc_io_module_t *module = slot->query(file, data, priority);

    if (NULL == module) {
        return NULL;
    }
    atomic_store(&slot->module, module);
    wrapped = *module;
    wrap_module(&wrapped);
    return &wrapped;
}

/* No argument of a query says which component is asked, so each slot has a function of its own. */
#define DEFINE_QUERY(index)                                                                        \
    static const smipc_io_module_t *query_##index(ompi_file_t *file,                               \
                                                  struct mca_io_base_file_t **data, int *priority) \
    {                                                                                              \
        return query(&slots[index], file, data, priority);                                         \
    }

DEFINE_QUERY(0)
DEFINE_QUERY(1)
DEFINE_QUERY(2)
DEFINE_QUERY(3)

static query_t *const queries[MAX_COMPONENTS] = {query_0, query_1, query_2, query_3};

static void take_over(component_t *component)
{
    const char *name = component->io_version.mca_component_name;
    size_t index = 0;

    while (NULL != slots[index].query && 0 != strcmp(slots[index].name, name)) {
        if (++index == MAX_COMPONENTS) {
            smipc_fatal("too-many-io-components", MAX_COMPONENTS);
        }
    }
    if (queries[index] != component->io_file_query) {
        memcpy(slots[index].name, name, sizeof(slots[index].name));
        slots[index].query = component->io_file_query;
        component->io_file_query = queries[index];
    }
}

static int open_framework(mca_base_open_flag_t flags)
{
    const int error = open_beneath(flags);
    mca_base_component_list_item_t *item = NULL;

    if (OPAL_SUCCESS != error) {
        return error;
    }
    OPAL_LIST_FOREACH(item, &ompi_io_base_framework.framework_components,
                      mca_base_component_list_item_t)
    {
        take_over((component_t *)item->cli_component);
    }
    return OPAL_SUCCESS;
}

void smipc_io_modules_wrap(void (*wrap)(smipc_io_module_t *module))
{
    wrap_module = wrap;
    if (open_framework != ompi_io_base_framework.framework_open) {
        open_beneath = ompi_io_base_framework.framework_open;
        ompi_io_base_framework.framework_open = open_framework;
    }
}

const smipc_io_module_t *smipc_io_module_beneath(const ompi_file_t *file)
{
    size_t index = 0;

    while (index + 1 < MAX_COMPONENTS &&
           queries[index] != file->f_io_selected_component.SMIPC_IO_VERSION.io_file_query) {
        index++;
    }
    return atomic_load(&slots[index].module);
}
