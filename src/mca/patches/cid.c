/* What smipc knows of Open MPI's comm_cid.c. Were that to change, no rank would recognize a call,
 * and Open MPI would construct communicators by itself. */
#include "config.h"

#include "mca/patches/cid.h"

#include "mca/compat.h"
#include "mca/patches/cid_watch.h"
#include "mca/patches/coll_preference.h"
#include "util/base.h"

#include "ompi/attribute/attribute.h"

#include <pthread.h>
#include <string.h>

enum {
    SMALLEST_PAGE = 4 * SMIPC_KIB,
    OPERAND_WORDS = 7 /* the operands lie within so many words from nextcid on */
};

/* Only an attribute's copy function hears of a duplication at the moment of the program's call. The
 * attribute is the duplicate's number at first, and points to its state once it has a module. */
static int keyval = MPI_KEYVAL_INVALID;
static size_t modules;
static pthread_mutex_t keyval_lock = PTHREAD_MUTEX_INITIALIZER;

/* A number is odd, which tells it from a pointer and from the 0 of other constructions. */
static bool is_number(const void *attribute)
{
    return 1 == (uintptr_t)attribute % 2;
}

static int on_dup(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep)
{
    (void)comm;
    (void)key;
    (void)state;
    *keep = !is_number(value);
    if (*keep) {
        *(uintptr_t *)copy = 2 * (uintptr_t)((struct smipc_cid_state *)value)->duplicates++ + 1;
        smipc_cid_watch_begin();
    }
    return MPI_SUCCESS;
}

/* Open MPI also calls this when the attribute is replaced. */
static int on_free(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm;
    (void)key;
    (void)state;
    if (is_number(value)) {
        smipc_cid_watch_end();
    }
    return MPI_SUCCESS;
}

/* NULL if it has none. */
static void *attribute_of(const ompi_communicator_t *comm)
{
    void *value = NULL;
    int is_set = 0;

    smipc_require(OMPI_SUCCESS == ompi_attr_get_c(comm->c_keyhash, keyval, &value, &is_set),
                  "ompi_attr_get_c");
    return is_set ? value : NULL;
}

/* On an intercommunicator, Open MPI reduces and broadcasts on the local side. Unless coll/smipc is
 * on top, it might see that in one group only. */
static void mark_local_side(ompi_communicator_t *intercomm)
{
    struct smipc_cid_state *side = attribute_of(intercomm->c_local_comm);

    if (NULL != side && !is_number(side) && smipc_coll_wants_top()) {
        side->intercomm = intercomm;
    }
}

static int create_keyval(void)
{
    /* Open MPI 4.1 declares a further argument, which C callbacks ignore. */
    ompi_attribute_fn_ptr_union_t copy;
    const ompi_attribute_fn_ptr_union_t release = {.attr_communicator_delete_fn = on_free};
    int created = MPI_KEYVAL_INVALID;

    copy.attr_communicator_copy_fn =
        (__typeof__(copy.attr_communicator_copy_fn))(void (*)(void))on_dup;
    smipc_require(OMPI_SUCCESS == smipc_need_attributes() &&
                      OMPI_SUCCESS == ompi_attr_create_keyval(COMM_ATTR, copy, release, &created,
                                                              NULL, 0, NULL),
                  "ompi_attr_create_keyval");
    return created;
}

static void free_keyval(int unused)
{
    smipc_require(MPI_KEYVAL_INVALID == unused ||
                      (OMPI_SUCCESS == ompi_attr_free_keyval(COMM_ATTR, &unused, false) &&
                       OMPI_SUCCESS == smipc_release_attributes()),
                  "ompi_attr_free_keyval");
}

/* Creating and freeing a keyval take the lock under which Open MPI finalizes and destroys modules.
 * So neither may happen under keyval_lock, and two threads may each create one. */
static void retain_keyval(void)
{
    int spare = MPI_KEYVAL_INVALID;

    pthread_mutex_lock(&keyval_lock);
    if (0 == modules) {
        pthread_mutex_unlock(&keyval_lock);
        spare = create_keyval();
        pthread_mutex_lock(&keyval_lock);
    }
    if (0 == modules++) {
        keyval = spare;
        spare = MPI_KEYVAL_INVALID;
    }
    pthread_mutex_unlock(&keyval_lock);
    free_keyval(spare);
}

void smipc_cid_attach(ompi_communicator_t *comm, struct smipc_cid_state *state)
{
    *state = (struct smipc_cid_state){0};
    retain_keyval();
    smipc_require(OMPI_SUCCESS ==
                      ompi_attr_set_c(COMM_ATTR, comm, &comm->c_keyhash, keyval, state, false),
                  "ompi_attr_set_c");
    if (OMPI_COMM_IS_INTER(comm)) {
        mark_local_side(comm);
    }
}

void smipc_cid_detach(void)
{
    int unused = MPI_KEYVAL_INVALID;

    pthread_mutex_lock(&keyval_lock);
    if (0 == --modules) {
        smipc_cid_watch_stop();
        unused = keyval;
    }
    pthread_mutex_unlock(&keyval_lock);
    free_keyval(unused);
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

/* Any constructor but those of duplicates blocks, so they can all have 0. */
uint32_t smipc_cid_number(const struct smipc_cid_context *context)
{
    return (uint32_t)(uintptr_t)attribute_of(context->newcomm);
}
