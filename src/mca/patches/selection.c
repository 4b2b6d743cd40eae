/*
 * A list such as `--mca coll basic,tuned`, or one in a site's parameter file, is written with host
 * memory in mind. But pml/smipc lets the program pass GPU memory, on which those components crash.
 * So the list only chooses the components that lie beneath smipc's own.
 *
 * Open MPI has applied the lists by the time that it selects a PML, so the component is loaded
 * late.
 */
#include "config.h"

#include "mca/patches/selection.h"

#include "util/base.h"

#include "ompi_config.h"

#include "opal/mca/base/base.h"

#include <string.h>

static char component_name[] = "smipc";

static bool has_component(mca_base_framework_t *framework)
{
    const mca_base_component_list_item_t *item = NULL;

    OPAL_LIST_FOREACH(item, &framework->framework_components, mca_base_component_list_item_t)
    {
        if (strcmp(item->cli_component->mca_component_name, component_name) == 0) {
            return true;
        }
    }
    return false;
}

/* Through a copy of the framework, since Open MPI would register and open the others again. */
static bool load_component(mca_base_framework_t *framework)
{
    mca_base_framework_t copy = *framework;

    copy.framework_selection = component_name;
    OBJ_CONSTRUCT(&copy.framework_components, opal_list_t);
    OBJ_CONSTRUCT(&copy.framework_failed_components, opal_list_t);

    const bool is_loaded =
        mca_base_framework_components_register(&copy, MCA_BASE_REGISTER_DEFAULT) == OPAL_SUCCESS &&
        mca_base_framework_components_open(&copy, MCA_BASE_OPEN_DEFAULT) == OPAL_SUCCESS;

    opal_list_join(&framework->framework_components,
                   opal_list_get_end(&framework->framework_components), &copy.framework_components);
    OBJ_DESTRUCT(&copy.framework_components);
    OPAL_LIST_DESTRUCT(&copy.framework_failed_components);
    return is_loaded && has_component(framework);
}

bool smipc_join_framework(mca_base_framework_t *framework)
{
    if (has_component(framework) || load_component(framework)) {
        return true;
    }
    smipc_warn("component-missing", framework->framework_name, framework->framework_name);
    return false;
}
