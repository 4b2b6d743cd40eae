/* Open MPI lets a process choose one CID at a time, and keeps its lock while it waits for a late
 * rank. That rank may be waiting for another construction, which the lock holds up here. So while
 * constructions take long, the lock is opened now and then. It only keeps them from asking for the
 * same CID: they stay correct without it, and take it anew for each try. */
#include "config.h"

#include "mca/patches/cid_watch.h"

#include "mca/compat.h"
#include "mca/compat_coll.h"
#include "util/base.h"

#include "ompi/communicator/communicator.h"
#include "ompi/op/op.h"
#include "opal/runtime/opal_progress.h"

#include <pthread.h>

enum {
    PATIENCE = 10 * SMIPC_MS
};

static _Atomic size_t watched;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the rest */
static bool is_registered;
static uint64_t deadline;
static ompi_request_t *opening;

static int refuse(const void *input, void *result, smipc_coll_count_t count, ompi_datatype_t *type,
                  ompi_op_t *op, ompi_communicator_t *comm, ompi_request_t **request,
                  mca_coll_base_module_t *module)
{
    (void)input;
    (void)result;
    (void)count;
    (void)type;
    (void)op;
    (void)comm;
    (void)request;
    (void)module;
    return OMPI_ERR_NOT_AVAILABLE;
}

/* The lock is private, but any construction that fails lets go of it. So this starts one that must
 * fail. Its parent's CID reads as the lowest of all, which need not wait for the lock. Its group is
 * empty, so it reserves no CID. */
static void start_opening(void)
{
    static mca_coll_base_comm_coll_t table = {.coll_iallreduce = refuse};
    static ompi_communicator_t decoy = {.SMIPC_CONTEXT_FIELD = (uint32_t)INT32_MIN,
                                        .c_local_group = &ompi_mpi_group_empty.group,
                                        .c_coll = &table};

    smipc_require(OMPI_SUCCESS == ompi_comm_nextcid_nb(&decoy, &decoy, NULL, NULL, NULL, false,
                                                       OMPI_COMM_CID_INTRA, &opening),
                  "ompi_comm_nextcid_nb");
}

static int progress(void)
{
    if (0 != pthread_mutex_trylock(&lock)) {
        return 0;
    }
    if (NULL != opening) {
        if (REQUEST_COMPLETE(opening)) {
            smipc_require(OMPI_SUCCESS == ompi_request_free(&opening), "ompi_request_free");
            opening = NULL;
            deadline = smipc_now() + PATIENCE;
        }
    } else if (0 == watched) {
        is_registered = false;
        opal_progress_unregister(progress);
    } else if (smipc_now() > deadline) {
        start_opening();
    }
    pthread_mutex_unlock(&lock);
    return 0;
}

void smipc_cid_watch_begin(void)
{
    pthread_mutex_lock(&lock);
    if (0 == watched++) {
        deadline = smipc_now() + PATIENCE;
    }
    if (!is_registered) {
        is_registered = true;
        opal_progress_register(progress);
    }
    pthread_mutex_unlock(&lock);
}

/* Open MPI may be holding the lock of its requests, which progress() takes under this file's. */
void smipc_cid_watch_end(void)
{
    watched--;
}

/* Open MPI frees a leftover request when it finalizes. */
void smipc_cid_watch_stop(void)
{
    pthread_mutex_lock(&lock);
    if (is_registered) {
        is_registered = false;
        opal_progress_unregister(progress);
    }
    opening = NULL;
    pthread_mutex_unlock(&lock);
}
