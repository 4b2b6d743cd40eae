/*
 * coll/han expects to be on top. Where it cannot serve a communicator, as with one rank on each
 * node or unequal numbers, it replaces itself in the communicator's table. On Open MPI 4.1 it then
 * calls that table, and would come back through coll/smipc for ever. So for the length of a
 * blocking call, the table holds the modules beneath, and what han changes in it stays beneath.
 *
 * The other slots stay as they are: han has none of them, and the progress of an MPI_Comm_idup may
 * be reading them in another thread.
 */
#include "config.h"

#include "mca/patches/han.h"

#include "mca/common/variables.h"

#include <string.h>

#define BLOCKING_SLOTS(X) SMIPC_COLLECTIVES(X) X(BARRIER, barrier, NOTHING)

/* Where Open MPI owns the table, han releases the module that it replaces, so each slot beneath
 * needs a reference of its own. */
#define RETAIN(KIND, name, SIGNATURE) retain(module->beneath.coll_##name##_module);
#define RELEASE(KIND, name, SIGNATURE) release(module->beneath.coll_##name##_module);
#define SWAP(KIND, name, SIGNATURE)                                                                \
    {                                                                                              \
        const mca_coll_base_module_##name##_fn_t function = a->coll_##name;                        \
        mca_coll_base_module_t *const owner = a->coll_##name##_module;                             \
        a->coll_##name = b->coll_##name;                                                           \
        a->coll_##name##_module = b->coll_##name##_module;                                         \
        b->coll_##name = function;                                                                 \
        b->coll_##name##_module = owner;                                                           \
    }

static void retain(mca_coll_base_module_t *module)
{
    if (NULL != module) {
        OBJ_RETAIN(module);
    }
}

static void release(mca_coll_base_module_t *module)
{
    if (NULL != module) {
        OBJ_RELEASE(module);
    }
}

static void swap_blocking_slots(mca_coll_base_comm_coll_t *a, mca_coll_base_comm_coll_t *b)
{
    BLOCKING_SLOTS(SWAP)
}

void smipc_coll_han_attach(struct smipc_coll_module *module)
{
    mca_coll_base_avail_coll_t *available = NULL;
    OPAL_LIST_FOREACH(available, module->beneath.module_list, mca_coll_base_avail_coll_t)
    {
        if (0 == strcmp(available->ac_component_name, "han")) {
            module->han = available->ac_module;
        }
    }
    if (SMIPC_COLL_BASE_OWNS_TABLE && NULL != module->han) {
        retain(module->han);
        BLOCKING_SLOTS(RETAIN)
    }
}

void smipc_coll_han_detach(struct smipc_coll_module *module)
{
    if (!SMIPC_COLL_BASE_OWNS_TABLE || NULL == module->han) {
        return;
    }
    /* Open MPI disables only the modules in the table, and only this frees all that han holds. */
    if (NULL != module->han->coll_module_disable) {
        (void)module->han->coll_module_disable(module->han, module->comm);
    }
    BLOCKING_SLOTS(RELEASE)
    release(module->han);
}

size_t smipc_coll_han_limit(const struct smipc_coll_call *call)
{
    const bool is_rooted = SMIPC_COLL_REDUCE == call->kind;
    const mca_coll_base_comm_coll_t *beneath = &call->module->beneath;
    if (!SMIPC_HAN_OVERRUNS_SEGMENTS || !(is_rooted || SMIPC_COLL_ALLREDUCE == call->kind) ||
        0 == call->send.type->super.size ||
        call->module->han !=
            (is_rooted ? beneath->coll_reduce_module : beneath->coll_allreduce_module)) {
        return SIZE_MAX;
    }
    const unsigned *segment_size =
        smipc_find_variable(is_rooted ? "coll_han_reduce_segsize" : "coll_han_allreduce_segsize");
    smipc_require(NULL != segment_size, "mca_base_var_get_value");
    /* han does not cut a call whose elements are larger than a segment. */
    const size_t elements = *segment_size / call->send.type->super.size;
    return 0 != elements ? elements : SIZE_MAX;
}

const mca_coll_base_comm_coll_t *smipc_coll_step_aside(struct smipc_coll_module *module)
{
    if (NULL == module->han) {
        return &module->beneath;
    }
    swap_blocking_slots(module->comm->c_coll, &module->beneath);
    return module->comm->c_coll;
}

void smipc_coll_step_back(struct smipc_coll_module *module)
{
    if (NULL != module->han) {
        swap_blocking_slots(module->comm->c_coll, &module->beneath);
    }
}
