/* Keeps coll/smipc on top of a communicator's collective modules.
 *
 * A priority cannot: Open MPI caps it at 100 and breaks ties by load order, and it puts the
 * components that a communicator's info prefers above all others. So pml/smipc, which sees a
 * communicator just before its modules are chosen, puts smipc at the head of that preference, and
 * coll/smipc takes it off again once Open MPI has read it. The rest keeps its order beneath. */
#ifndef SMIPC_MCA_PATCHES_COLL_PREFERENCE_H
#define SMIPC_MCA_PATCHES_COLL_PREFERENCE_H

#include "mca/compat.h"

#include "mca/common/variables.h"
#include "util/base.h"

#include <stdio.h>
#include <string.h>

enum {
    SMIPC_COLL_TOP_PRIORITY = 100
};

static const char smipc_preference_key[] = "ompi_comm_coll_preference";
/* The second word names no component. It tells this head from one that the program wrote. */
static const char smipc_preference_head[] = "smipc,on-top,";

/* False without coll/smipc, and if the user has lowered its priority. */
static inline bool smipc_coll_wants_top(void)
{
    const int *priority = smipc_find_variable("coll_smipc_priority");

    return priority != NULL && *priority >= SMIPC_COLL_TOP_PRIORITY;
}

static inline int smipc_coll_preference_push(ompi_communicator_t *comm)
{
    char own[OPAL_MAX_INFO_VAL];
    char whole[OPAL_MAX_INFO_VAL];

    if (!smipc_coll_wants_top()) {
        return OMPI_SUCCESS;
    }
    if (comm->super.s_info == NULL && (comm->super.s_info = OBJ_NEW(opal_info_t)) == NULL) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    smipc_info_read(comm->super.s_info, smipc_preference_key, own);
    if (strstr(own, "smipc") != NULL) {
        return OMPI_SUCCESS; /* the program has placed or excluded it itself */
    }
    if (snprintf(whole, sizeof(whole), "%s%s", smipc_preference_head, own) >= (int)sizeof(whole)) {
        smipc_fatal("long-coll-preference", sizeof(whole) - sizeof(smipc_preference_head));
    }
    return opal_info_set(comm->super.s_info, smipc_preference_key, whole);
}

static inline int smipc_coll_preference_pop(ompi_communicator_t *comm)
{
    char whole[OPAL_MAX_INFO_VAL];
    const size_t head = strlen(smipc_preference_head);

    if (comm->super.s_info == NULL) {
        return OMPI_SUCCESS;
    }
    smipc_info_read(comm->super.s_info, smipc_preference_key, whole);
    if (strncmp(whole, smipc_preference_head, head) != 0) {
        return OMPI_SUCCESS;
    }
    return whole[head] == '\0'
               ? opal_info_delete(comm->super.s_info, smipc_preference_key)
               : opal_info_set(comm->super.s_info, smipc_preference_key, whole + head);
}

#endif
