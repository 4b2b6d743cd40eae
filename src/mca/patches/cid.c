/* What smipc knows of Open MPI's comm_cid.c. Were that to change, no rank would recognize a call,
 * and Open MPI would construct communicators by itself. */
#include "config.h"

#include "mca/patches/cid.h"

#include "mca/compat.h"
#include "mca/patches/coll_preference.h"
#include "util/containers.h"

#include <pthread.h>
#include <string.h>

enum {
    SMALLEST_PAGE = 4 * SMIPC_KIB,
    OPERAND_WORDS = 7 /* the operands lie within so many words from nextcid on */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static smipc_map_t states; /* by communicator */

/* On an intercommunicator, Open MPI reduces and broadcasts on the local side. Unless coll/smipc is
 * on top, it might see that in one group only. */
void smipc_cid_attach(ompi_communicator_t *comm, struct smipc_cid_state *state)
{
    *state = (struct smipc_cid_state){0};
    pthread_mutex_lock(&lock);
    *smipc_map_insert(&states, (uintptr_t)comm) = state;
    if (OMPI_COMM_IS_INTER(comm) && smipc_coll_wants_top()) {
        struct smipc_cid_state *side = smipc_map_find(&states, (uintptr_t)comm->c_local_comm);

        if (NULL != side) {
            side->intercomm = comm;
        }
    }
    pthread_mutex_unlock(&lock);
}

/* A module can outlive its communicator, whose address may be another's by now. */
void smipc_cid_detach(const ompi_communicator_t *comm, const struct smipc_cid_state *state)
{
    pthread_mutex_lock(&lock);
    if (state == smipc_map_find(&states, (uintptr_t)comm)) {
        smipc_map_take(&states, (uintptr_t)comm);
    }
    if (0 == kh_size(&states)) {
        smipc_map_clear(&states, NULL);
    }
    pthread_mutex_unlock(&lock);
}

/* The program's own operands may pass for Open MPI's, so what lies before them can be anything. */
#define READS_ANY_MEMORY __attribute__((no_sanitize("address", "thread", "undefined")))

static READS_ANY_MEMORY bool is_context_class(const opal_class_t *candidate)
{
    static const char name[] = "ompi_comm_cid_context_t";

    if (0 != (uintptr_t)candidate % _Alignof(opal_class_t) ||
        !smipc_is_readable((uintptr_t)&candidate->cls_name)) {
        return false;
    }

    const volatile char *actual = candidate->cls_name;
    size_t same = 0;

    if (smipc_is_readable((uintptr_t)actual) &&
        smipc_is_readable((uintptr_t)actual + strlen(name))) {
        while (same < sizeof(name) && name[same] == actual[same]) {
            same++;
        }
    }
    return sizeof(name) == same;
}

/* The nearest place is tried first, so the search never leaves a true context. */
READS_ANY_MEMORY struct smipc_cid_context *smipc_cid_context_of(const void *operand,
                                                                const ompi_communicator_t *comm)
{
    const uintptr_t address = (uintptr_t)operand;
    uintptr_t place =
        address - address % sizeof(void *) - offsetof(struct smipc_cid_context, nextcid);

    for (int i = 0; i < OPERAND_WORDS; i++, place -= sizeof(void *)) {
        if (place / SMALLEST_PAGE != address / SMALLEST_PAGE && !smipc_is_readable(place)) {
            break;
        }

        struct smipc_cid_context *context = (struct smipc_cid_context *)place;

        /* What is left of a freed one has no references. */
        if (comm == context->comm && 0 < context->super.obj_reference_count &&
            is_context_class(context->super.obj_class)) {
            return context;
        }
    }
    return NULL;
}
