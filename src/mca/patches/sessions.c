/* A session has a thread level of its own, which may be higher than MPI_Init's, and Open MPI does
 * not tell the PML. So smipc takes every session for one at MPI_THREAD_MULTIPLE. That costs a lone
 * thread little, since the lock is biased. */
#include "config.h"

#include "mca/patches/sessions.h"

#include "engine/lock.h"
#include "mca/patches/class_hook.h"

#if SMIPC_MPI_HAS_SESSIONS

#include "ompi/instance/instance.h"
#include "ompi/runtime/mpiruntime.h"

/* So that a component which has strayed into Open MPI 4.1 can load, and say so. */
#pragma weak ompi_instance_t_class

static smipc_class_hook_t hook;

/* MPI_Init makes an instance too. Its level is known, unless a session has come first. */
static void on_new_instance(opal_object_t *instance)
{
    (void)instance;
    if (ompi_mpi_state != OMPI_MPI_STATE_INIT_STARTED) {
        smipc_lock_admit_threads();
    }
}

void smipc_watch_sessions(void)
{
    smipc_class_hook_add(&hook, &ompi_instance_t_class.cls_construct_array, on_new_instance);
}

void smipc_unwatch_sessions(void)
{
    smipc_class_hook_remove(&hook);
}

#else

void smipc_watch_sessions(void)
{
}

void smipc_unwatch_sessions(void)
{
}

#endif
