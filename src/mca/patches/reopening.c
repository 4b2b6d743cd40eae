/* A process leaves its PMIx server when it closes its last session, and returns for the next. When
 * the server sees the old connection close, it can hang the job in two ways:
 *
 * - It takes the process off every fence that is waiting, such as the one in which a faster rank
 *   opens the next session. So the ranks of a node meet before that fence, by polling keys.
 * - It notes that a process has said farewell only after it has replied. If the connection closes
 *   in between, it counts the process as dead for good. So the connection stays open until the
 *   process returns or exits. */
#include "config.h"

#include "mca/patches/reopening.h"

#include "mca/compat.h"
#include "util/base.h"
#include "util/redirect.h"

#if SMIPC_MPI_HAS_SESSIONS

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    KEY_SIZE = 32,
    POLL_MICROSECONDS = 1000,
    POLLS_PER_QUERY = 500
};

static _Atomic bool is_leaving;
static _Atomic int old_connection = -1;

/* PMIx closes its own descriptor next. */
static int keep_connection(int descriptor, int how)
{
    if (atomic_exchange(&is_leaving, false)) {
        old_connection = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        if (old_connection >= 0) {
            return 0;
        }
    }
    return shutdown(descriptor, how);
}

void smipc_prepare_reopening(void)
{
    /* The text of the version lies in the PMIx library. */
    is_leaving =
        smipc_rebind_import(PMIx_Get_version(), "shutdown", (void (*)(void))keep_connection);
}

/* By shutdown, because a forked child may hold the descriptor too. The server then deletes the
 * files that the process has registered, among them any new one of btl/sm's. The commit returns
 * when it has seen the end, so that no such file exists yet. */
int smipc_begin_reopening(void)
{
    const int descriptor = atomic_exchange(&old_connection, -1);

    is_leaving = false;
    if (descriptor < 0) {
        return OPAL_SUCCESS;
    }
    smipc_require(shutdown(descriptor, SHUT_RDWR) == 0 || errno == ENOTCONN, "shutdown");
    close(descriptor);
    return opal_pmix_convert_status(PMIx_Commit());
}

/* NULL if the table lacks it. */
static const pmix_proc_info_t *entry_of(const pmix_value_t *table, opal_vpid_t rank)
{
    if (table->type == PMIX_DATA_ARRAY && table->data.darray->type == PMIX_PROC_INFO) {
        const pmix_proc_info_t *processes = table->data.darray->array;

        for (size_t i = 0; i < table->data.darray->size; i++) {
            if (processes[i].proc.rank == rank && processes[i].pid > 0) {
                return &processes[i];
            }
        }
    }
    return NULL;
}

static bool is_gone(pid_t pid)
{
    return kill(pid, 0) != 0 && errno == ESRCH;
}

/* mpirun gives no state for a rank that has exited normally, nor for one that has only closed its
 * output. The pid tells them apart, unless a container hides this rank's pid as well. */
static bool is_listed_as_ended(const pmix_value_t *table, opal_vpid_t rank)
{
    const pmix_proc_info_t *own = entry_of(table, OPAL_PROC_MY_NAME.vpid);
    const pmix_proc_info_t *other = entry_of(table, rank);

    return own != NULL && other != NULL &&
           (other->state == PMIX_PROC_STATE_UNDEF || other->state > PMIX_PROC_STATE_UNTERMINATED) &&
           is_gone(other->pid) && !is_gone(own->pid);
}

/* False also if the launcher cannot say. */
static bool has_ended(opal_vpid_t rank)
{
    char key[] = PMIX_QUERY_LOCAL_PROC_TABLE;
    char *keys[] = {key, NULL};
    pmix_info_t qualifiers[2];
    pmix_query_t query = {.keys = keys, .qualifiers = qualifiers, .nqual = 2};
    pmix_info_t *answers = NULL;
    size_t count = 0;

    PMIX_INFO_LOAD(&qualifiers[0], PMIX_NSPACE, opal_process_info.myprocid.nspace, PMIX_STRING);
    PMIX_INFO_LOAD(&qualifiers[1], PMIX_QUERY_REFRESH_CACHE, NULL, PMIX_BOOL);

    const bool is_over = PMIx_Query_info(&query, 1, &answers, &count) == PMIX_SUCCESS &&
                         count != 0 && is_listed_as_ended(&answers[0].value, rank);

    PMIX_INFO_FREE(answers, count);
    PMIX_INFO_DESTRUCT(&qualifiers[0]);
    return is_over;
}

/* It polls, because the server gives up on a request that waits for two seconds. */
static int await_key(opal_vpid_t rank, const char *key)
{
    pmix_proc_t process = opal_process_info.myprocid;
    pmix_value_t *value = NULL;
    pmix_info_t at_once;

    process.rank = rank;
    PMIX_INFO_LOAD(&at_once, PMIX_IMMEDIATE, NULL, PMIX_BOOL);
    for (unsigned polls = 1;; polls++) {
        const pmix_status_t status = PMIx_Get(&process, key, &at_once, 1, &value);

        if (status == PMIX_SUCCESS) {
            PMIX_VALUE_RELEASE(value);
        }
        if (status != PMIX_ERR_NOT_FOUND) {
            return opal_pmix_convert_status(status);
        }
        if (polls % POLLS_PER_QUERY == 0 && has_ended(rank)) {
            smipc_fatal("reopened-alone", (unsigned)rank);
        }
        usleep(POLL_MICROSECONDS);
    }
}

int smipc_await_reopening(unsigned restarts)
{
    opal_process_name_t job = {.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = OPAL_VPID_WILDCARD};
    const bool is_back = true;
    pmix_status_t status = PMIX_SUCCESS;
    char key[KEY_SIZE];
    char *ranks = NULL;

    if (restarts == 0 || opal_process_info.num_local_peers == 0) {
        return OPAL_SUCCESS;
    }
    snprintf(key, sizeof(key), "smipc.back.%u", restarts);
    OPAL_MODEX_SEND_VALUE(status, PMIX_LOCAL, key, &is_back, PMIX_BOOL);
    if (status == PMIX_SUCCESS) {
        status = PMIx_Commit();
    }
    if (status == PMIX_SUCCESS) {
        OPAL_MODEX_RECV_VALUE(status, PMIX_LOCAL_PEERS, &job, &ranks, PMIX_STRING);
    }

    int result = opal_pmix_convert_status(status);

    for (char *rest = ranks; rest != NULL && result == OPAL_SUCCESS;) {
        result = await_key((opal_vpid_t)strtoul(strsep(&rest, ","), NULL, 10), key);
    }
    free(ranks);
    return result;
}

#else

void smipc_prepare_reopening(void)
{
}

int smipc_begin_reopening(void)
{
    return OPAL_SUCCESS;
}

int smipc_await_reopening(unsigned restarts)
{
    (void)restarts;
    return OPAL_SUCCESS;
}

#endif
