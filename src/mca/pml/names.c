#include "config.h"

#include "mca/pml/names.h"

#include "engine/lock.h"
#include "util/containers.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    KEY_SIZE = 40,
    /* Its multiples change only the half of a job's id that is a hash of the launcher's name. */
    JOB_STEP = 0x4f1b0000
};

static unsigned starts;
static unsigned restarts;
static bool has_published; /* in any start */
static _Atomic bool meets_other_jobs;
static smipc_map_t restarts_by_job; /* of other jobs; the values are counts */

unsigned mca_pml_smipc_names_start(void)
{
    restarts = starts++;
    return restarts;
}

void mca_pml_smipc_names_stop(void)
{
    meets_other_jobs = false;
    smipc_map_clear(&restarts_by_job, NULL);
}

smipc_name_t mca_pml_smipc_name_of(opal_process_name_t process)
{
    const uint32_t count =
        process.jobid == OPAL_PROC_MY_NAME.jobid
            ? restarts
            : (uint32_t)(uintptr_t)smipc_map_find(&restarts_by_job, process.jobid);

    return (uint64_t)(process.jobid + count * JOB_STEP) << 32 | process.vpid;
}

static char *key_of(opal_process_name_t process, char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "smipc.restarts.%x.%x", process.jobid, process.vpid);
    return key;
}

int mca_pml_smipc_names_publish(void)
{
    char key[KEY_SIZE];

    meets_other_jobs = true;
    if (restarts == 0) {
        return OPAL_SUCCESS;
    }
    key_of(OPAL_PROC_MY_NAME, key);

    const int result = has_published ? smipc_unpublish(key) : OPAL_SUCCESS;

    has_published = true;
    return result == OPAL_SUCCESS ? smipc_publish(key, &restarts, sizeof(restarts)) : result;
}

static void note_restarts(opal_jobid_t job, unsigned count)
{
    *smipc_map_insert(&restarts_by_job, job) = (void *)(uintptr_t)count;
}

/* It does not wait. A process publishes before it takes part in making the communicator. */
static int learn_from(opal_process_name_t process)
{
    char key[KEY_SIZE];
    void *count = NULL;
    const int result = smipc_look_up(key_of(process, key), 0, &count);

    if (count != NULL) {
        SMIPC_LOCKED(note_restarts(process.jobid, *(const unsigned *)count));
        free(count);
    }
    return result == OPAL_ERR_NOT_FOUND ? OPAL_SUCCESS : result;
}

int mca_pml_smipc_names_learn(ompi_communicator_t *comm)
{
    if (!SMIPC_MPI_HAS_SESSIONS || !meets_other_jobs) {
        return OPAL_SUCCESS;
    }

    smipc_map_t asked = {0};
    int result = OPAL_SUCCESS;

    for (int rank = 0; rank < ompi_group_size(comm->c_remote_group) && result == OPAL_SUCCESS;
         rank++) {
        const opal_process_name_t process = ompi_group_get_proc_name(comm->c_remote_group, rank);
        void **mark = smipc_map_insert(&asked, process.jobid);

        if (*mark == NULL && process.jobid != OPAL_PROC_MY_NAME.jobid) {
            result = learn_from(process);
        }
        *mark = &asked;
    }
    smipc_map_clear(&asked, NULL);
    return result;
}
