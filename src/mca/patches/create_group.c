#include "config.h"

#include "mca/patches/create_group.h"

#include "mca/compat.h"
#include "p2p/tags.h"
#include "util/redirect.h"

#include <dlfcn.h>

enum {
    TAGS = SMIPC_TAGS_IN_RANGE - 3, /* a prime, so that tags stay apart if only high bits differ */
    PARENT_STRIDE = 10368889        /* far from the differences that a program's tags have */
};

/* Open MPI lets constructions choose their context ids in the order of parent and tag, but a
 * negative tag hides the parent. So the parent goes into the tag, or two constructions with one tag
 * would keep asking for the same id. */
static int internal_tag(const ompi_communicator_t *parent, int tag)
{
    smipc_long_id_t id;
    const uint64_t name =
        smipc_has_long_id(parent, &id) ? id.high + id.low : smipc_context_of(parent);

    return smipc_internal_tag(SMIPC_TAGS_OF_GROUPS,
                              (uint32_t)((name % TAGS * PARENT_STRIDE + (uint64_t)tag) % TAGS));
}

static int create_group(ompi_communicator_t *parent, ompi_group_t *group, int program_tag,
                        ompi_communicator_t **created)
{
    const int tag = internal_tag(parent, program_tag);
    ompi_communicator_t *comm = MPI_COMM_NULL;
    int result = smipc_comm_allocate(parent, group, &comm);

    *created = MPI_COMM_NULL;
    if (OMPI_SUCCESS != result) {
        return result;
    }
    result = ompi_comm_nextcid(comm, parent, NULL, &tag, NULL, false, OMPI_COMM_CID_GROUP);
    if (OMPI_SUCCESS != result) {
        OBJ_RELEASE(comm);
        return result;
    }
    /* This call releases the communicator itself if a component refuses it. */
    result = ompi_comm_activate(&comm, parent, NULL, &tag, NULL, false, OMPI_COMM_CID_GROUP);
    if (OMPI_SUCCESS != result) {
        return result;
    }
    *created = comm;
    /* Under Open MPI's own function a program finds this attribute, so it may rely on it. */
    return ompi_attr_set_int(COMM_ATTR, comm, &comm->c_keyhash, MPI_TAG_UB, mca_pml.pml_max_tag,
                             true);
}

/* Where it cannot be replaced, Open MPI's function goes on serving as under any other PML. */
void smipc_patch_create_group(void *module)
{
    __typeof__(ompi_comm_create_group) *const replacement = create_group;

    (void)smipc_redirect(dlsym(module, "ompi_comm_create_group"), (void (*)(void))replacement);
}
