#include "config.h"

#include "mca/patches/bsend_allocator.h"

#include "gpu/memory.h"
#include "mca/common/variables.h"
#include "util/base.h"

#include "ompi_config.h"

#include "opal/constants.h"
#include "opal/mca/base/base.h"
#include "opal/mca/allocator/base/base.h"

#include <stdalign.h>
#include <stdlib.h>

struct stand_in {
    struct stand_in *next;
    alignas(max_align_t) char memory[];
};

/* The context of an allocator, which exists from attaching to detaching. */
struct attachment {
    mca_allocator_base_component_segment_alloc_fn_t take_segment;
    void *context; /* of take_segment */
    mca_allocator_base_module_finalize_fn_t finalize;
    struct stand_in *stand_ins;
};

static mca_allocator_base_component_init_fn_t create_beneath;

/* An allocator calls this under its lock. */
static void *take_segment(void *context, size_t *size)
{
    struct attachment *attachment = context;
    void *segment = attachment->take_segment(attachment->context, size);

    if (NULL == segment || !smipc_is_device_memory(segment)) {
        return segment;
    }

    struct stand_in *added = malloc(sizeof(*added) + *size);

    if (NULL == added) {
        smipc_warn("no-staging-memory", *size);
        return NULL;
    }
    added->next = attachment->stand_ins;
    attachment->stand_ins = added;
    return added->memory;
}

static int finalize(mca_allocator_base_module_t *allocator)
{
    struct attachment *attachment = allocator->alc_context;
    const int error = attachment->finalize(allocator);

    while (NULL != attachment->stand_ins) {
        struct stand_in *first = attachment->stand_ins;

        attachment->stand_ins = first->next;
        free(first);
    }
    free(attachment);
    return error;
}

static mca_allocator_base_module_t *create(bool is_threaded,
                                           mca_allocator_base_component_segment_alloc_fn_t take,
                                           mca_allocator_base_component_segment_free_fn_t give_back,
                                           void *context)
{
    /* The component's other users allocate their segments themselves, and take them back. */
    if (NULL == take || NULL != give_back) {
        return create_beneath(is_threaded, take, give_back, context);
    }

    struct attachment *attachment = smipc_allocate(sizeof(*attachment));
    mca_allocator_base_module_t *allocator =
        create_beneath(is_threaded, take_segment, NULL, attachment);

    if (NULL == allocator) {
        free(attachment);
        return NULL;
    }
    *attachment = (struct attachment){
        .take_segment = take, .context = context, .finalize = allocator->alc_finalize};
    allocator->alc_finalize = finalize;
    return allocator;
}

void smipc_bsend_allocator_wrap(void)
{
    const char *const *name = smipc_find_variable("pml_base_bsend_allocator");

    smipc_require(NULL != name, "mca_base_var_get_value");

    /* Open MPI itself refuses to start if there is no such component. */
    mca_allocator_base_component_t *component =
        NULL != *name ? mca_allocator_component_lookup(*name) : NULL;

    if (NULL != component && create != component->allocator_init) {
        create_beneath = component->allocator_init;
        component->allocator_init = create;
    }
}
