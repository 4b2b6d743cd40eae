#include "config.h"

#include "mca/pml/abi.h"

#include "mca/compat.h"

#include "mca/bindings.h"
#include "util/base.h"

#include "ompi/file/file.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/message/message.h"
#include "ompi/op/op.h"
#include "ompi/win/win.h"
#include "opal/datatype/opal_convertor.h"

#include <dlfcn.h>
#include <string.h>

enum {
    LONGEST_VERSION = 8192 /* in the standard ABI, which allows more than Open MPI's own */
};

#define STRUCTURE(type) .class_name = #type "_class", .size = sizeof(type)

/* Those that smipc reads, embeds or derives from, the most basic first. Not ompi_proc_t: its tail
 * grows with the components that configure happened to find, and smipc reads only its head. */
static const struct {
    const char *class_name; /* looked up, because a build may hide some classes */
    size_t size;
} structures[] = {
    {STRUCTURE(opal_object_t)},
    {STRUCTURE(opal_list_item_t)},
    {STRUCTURE(opal_list_t)},
    {STRUCTURE(opal_mutex_t)},
    {STRUCTURE(opal_free_list_item_t)},
    {STRUCTURE(opal_free_list_t)},
    {STRUCTURE(mca_base_var_t)},
    {STRUCTURE(opal_proc_t)},
    {STRUCTURE(opal_info_t)},
    {STRUCTURE(opal_datatype_t)},
    {STRUCTURE(opal_convertor_t)},
    {STRUCTURE(ompi_datatype_t)},
    {STRUCTURE(ompi_group_t)},
    {STRUCTURE(ompi_communicator_t)},
    {STRUCTURE(ompi_request_t)},
    {STRUCTURE(ompi_message_t)},
    {STRUCTURE(ompi_op_t)},
    {STRUCTURE(ompi_errhandler_t)},
    {STRUCTURE(ompi_win_t)},
    {STRUCTURE(ompi_file_t)},
    {STRUCTURE(mca_coll_base_module_t)},
    {STRUCTURE(ompi_coll_base_nbc_request_t)},
};

static bool version_matches(void)
{
    __typeof__(PMPI_Get_library_version) *const get_version =
        dlsym(smipc_bindings_find(RTLD_DEFAULT).libraries[0], "PMPI_Get_library_version");
    char running[LONGEST_VERSION] = "";
    char built_for[32];
    int length = 0;
    const int prefix = snprintf(built_for, sizeof(built_for), "Open MPI v%d.%d.%d",
                                OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);

    if (get_version != NULL && get_version(running, &length) == MPI_SUCCESS &&
        strncmp(running, built_for, (size_t)prefix) == 0 &&
        (running[prefix] < '0' || running[prefix] > '9')) {
        return true;
    }
    running[strcspn(running, ",")] = '\0';
    smipc_warn("other-open-mpi", built_for, running);
    return false;
}

/* Headers that were made apart from the library may have had other options. */
static bool sizes_match(void)
{
    for (size_t i = 0; i < sizeof(structures) / sizeof(structures[0]); i++) {
        const opal_class_t *class = dlsym(RTLD_DEFAULT, structures[i].class_name);

        if (class != NULL && class->cls_sizeof != structures[i].size) {
            smipc_warn("other-structures", class->cls_name, class->cls_sizeof, structures[i].size);
            return false;
        }
    }
    return true;
}

bool mca_pml_smipc_abi_matches(void)
{
    return version_matches() && sizes_match();
}
