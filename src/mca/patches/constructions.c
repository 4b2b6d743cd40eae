#include "config.h"

#include "mca/patches/constructions.h"

#include "mca/compat.h"
#include "mca/patches/cid_watch.h"
#include "mca/patches/class_hook.h"
#include "util/containers.h"

#include "ompi/communicator/communicator.h"

#include <pthread.h>

/* How the object begins that Open MPI allocates for an MPI_Comm_idup, just before the communicator.
 * No header declares its class, so a build may hide it, and then no duplicate gets a number. */
typedef struct idup_context {
    opal_object_t super;
    const ompi_communicator_t *parent;
} idup_context_t;

extern opal_class_t ompi_comm_idup_with_info_context_t_class __attribute__((weak));

typedef struct record {
    bool is_unfinished;
    uint32_t number;
    uint32_t duplicates; /* that have had their numbers from it */
} record_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the next three */
static smipc_map_t records;
static smipc_class_hook_t hooks[3];
static size_t hook_count;
static _Thread_local const idup_context_t *next_idup;

static record_t *record_of(const ompi_communicator_t *comm)
{
    void **place = smipc_map_insert(&records, (uintptr_t)comm);

    if (*place == NULL) {
        record_t *record = smipc_allocate(sizeof(*record));

        *record = (record_t){0};
        *place = record;
    }
    return *place;
}

static void finish(record_t *record)
{
    if (record->is_unfinished) {
        record->is_unfinished = false;
        smipc_cid_watch_end();
    }
}

static void forget(void *record)
{
    finish(record);
    free(record);
}

static void on_new_idup(opal_object_t *context)
{
    next_idup = (const idup_context_t *)context;
}

/* No copy function has run yet, so one that fails or calls MPI cannot change a number. */
static void on_new_comm(opal_object_t *comm)
{
    smipc_cid_watch_begin();
    pthread_mutex_lock(&lock);

    record_t *record = record_of((const ompi_communicator_t *)comm);

    record->is_unfinished = true;
    if (next_idup != NULL) {
        record->number = ++record_of(next_idup->parent)->duplicates;
        next_idup = NULL;
    }
    pthread_mutex_unlock(&lock);
}

static void stop(void)
{
    pthread_mutex_lock(&lock);
    for (; hook_count > 0; hook_count--) {
        smipc_class_hook_remove(&hooks[hook_count - 1]);
    }
    smipc_map_clear(&records, forget);
    pthread_mutex_unlock(&lock);
    smipc_cid_watch_stop();
}

/* Open MPI destroys MPI_COMM_NULL when it finalizes, shortly before its constructions' requests. */
static void on_destruction(opal_object_t *comm)
{
    if ((const ompi_communicator_t *)comm == MPI_COMM_NULL) {
        stop();
        return;
    }
    pthread_mutex_lock(&lock);

    record_t *record = smipc_map_take(&records, (uintptr_t)comm);

    if (record != NULL) {
        forget(record);
    }
    pthread_mutex_unlock(&lock);
}

static void add_hook(opal_construct_t **place, opal_construct_t method)
{
    smipc_class_hook_add(&hooks[hook_count++], place, method);
}

static void start(void)
{
    opal_class_t *idup_class = &ompi_comm_idup_with_info_context_t_class;

    add_hook(&ompi_communicator_t_class.cls_destruct_array, on_destruction);
    add_hook(&ompi_communicator_t_class.cls_construct_array, on_new_comm);
    if (idup_class != NULL) {
        opal_class_initialize(idup_class);
        add_hook(&idup_class->cls_construct_array, on_new_idup);
    }
}

void smipc_construction_end(ompi_communicator_t *comm)
{
    pthread_mutex_lock(&lock);
    if (hook_count == 0) {
        start();
    }
    finish(record_of(comm));
    pthread_mutex_unlock(&lock);
}

uint32_t smipc_construction_number(const ompi_communicator_t *comm)
{
    pthread_mutex_lock(&lock);

    const record_t *record = smipc_map_find(&records, (uintptr_t)comm);
    const uint32_t number = record != NULL ? record->number : 0;

    pthread_mutex_unlock(&lock);
    return number;
}
