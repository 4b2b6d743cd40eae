/* How processes learn of each other.
 *
 * A job that spans nodes starts UCX in MPI_Init and exchanges addresses with everything else. A job
 * on one node starts it only on meeting a process that shared memory cannot reach. That is too late
 * for the exchange, so the address is then published under the process's name. */
#include "config.h"

#include "mca/pml/pml_smipc.h"

#include "engine/census.h"
#include "mca/patches/leftovers.h"
#include "mca/patches/reopening.h"
#include "mca/patches/waits.h"
#include "mca/pml/names.h"
#include "util/settings.h"
#include "util/tuning.h"

#include "ompi/mca/pml/base/base.h"
#include "opal/mca/memory/base/base.h"
#include "opal/memoryhooks/memory.h"
#include "opal/runtime/opal_progress.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    KEY_SIZE = 32
};

/* Every release keeps these keys, so that ranks of different builds find out that they are. */
static const char peer_info_key[] = "smipc.card";
static const char address_key[] = "smipc.ucx";
static const char stats_key[] = "smipc.stats";

static struct {
    smipc_peer_info_t info;
    unsigned restarts;
    bool job_uses_ucx;
    bool has_started_ucx;
    bool has_joined_node;
    bool has_published;
} self;

/* Only for a process of this job. */
static opal_process_name_t process_of(smipc_name_t name)
{
    return (opal_process_name_t){.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = (uint32_t)name};
}

static smipc_name_t name_of_rank(void *communicator, int rank)
{
    return mca_pml_smipc_name_of(
        ompi_group_get_proc_name(((ompi_communicator_t *)communicator)->c_remote_group, rank));
}

/* A launcher can go on giving out a key's first value, so each restart has keys of its own. */
static char *current_key(const char *base, char key[KEY_SIZE])
{
    if (self.restarts == 0) {
        snprintf(key, KEY_SIZE, "%s", base);
    } else {
        snprintf(key, KEY_SIZE, "%s.%u", base, self.restarts);
    }
    return key;
}

static int put(int scope, const char *base, void *bytes, size_t size)
{
    char key[KEY_SIZE];
    int result = OPAL_SUCCESS;

    OPAL_MODEX_SEND_STRING(result, scope, current_key(base, key), bytes, size);
    return result;
}

/* The caller frees the bytes. */
static int get(smipc_name_t name, const char *base, void **bytes, size_t *size)
{
    char key[KEY_SIZE];
    opal_process_name_t process = process_of(name);
    uint8_t *found = NULL;
    int result = OPAL_SUCCESS;

    OPAL_MODEX_RECV_STRING(result, current_key(base, key), &process, &found, size);
    *bytes = found;
    return result;
}

static const char *published_key(smipc_name_t name, char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "%s.%" PRIx64, address_key, name);
    return key;
}

static void *find_ucx_address(smipc_name_t name)
{
    char key[KEY_SIZE];
    void *address = NULL;
    size_t size = 0;
    const int result =
        self.job_uses_ucx && smipc_is_in_own_job(name)
            ? get(name, address_key, &address, &size)
            : smipc_look_up(published_key(name, key),
                            (int)smipc_divide_up(smipc_tuning.ucx_lookup_timeout, SMIPC_SECOND),
                            &address);

    if (result != OPAL_SUCCESS || address == NULL) {
        smipc_fatal("no-address", (unsigned)name, opal_strerror(result));
    }
    return address;
}

static void require_ucx_lane(const char *reason)
{
    if ((smipc_settings.lanes & SMIPC_ALLOW_UCX) == 0) {
        smipc_fatal("ucx-lane-needed", reason);
    }
}

static bool check(int result, const char *step)
{
    if (result != OPAL_SUCCESS) {
        smipc_warn("launcher-failed", step, opal_strerror(result));
    }
    return result == OPAL_SUCCESS;
}

static void on_unmapped(void *base, size_t size, void *unused, bool is_in_allocator)
{
    (void)unused;
    (void)is_in_allocator;
    smipc_ucx_note_unmapped(base, size);
}

/* Open MPI's hooks and UCX's patch the same functions, and the later puts the earlier out of
 * action. Any component may install Open MPI's at any time, so they serve both. They stay after
 * MPI_Finalize, for the sake of UCX's other users. False if Open MPI has none. */
static bool forward_unmapping(void)
{
    const int needed = OPAL_MEMORY_FREE_SUPPORT | OPAL_MEMORY_MUNMAP_SUPPORT;

    if (mca_base_framework_open(&opal_memory_base_framework, MCA_BASE_OPEN_DEFAULT) !=
            OPAL_SUCCESS ||
        (opal_mem_hooks_support_level() & needed) != needed) {
        return false;
    }

    const int result = opal_mem_hooks_register_release(on_unmapped, NULL);

    return result == OPAL_SUCCESS || result == OPAL_EXISTS;
}

static void start_ucx(void)
{
    smipc_start_ucx(&(smipc_ucx_job_t){
        .size = ompi_process_info.num_procs,
        .ranks_on_node = (size_t)ompi_process_info.num_local_peers + 1,
        .is_whole = self.job_uses_ucx,
        .is_told_of_unmapping = forward_unmapping(),
    });
    self.has_started_ucx = true;
}

static bool put_ucx_address(void)
{
    size_t size = 0;
    void *address = smipc_ucx_address((smipc_settings.lanes & SMIPC_ALLOW_SHM) == 0, &size);
    const int result = put(SMIPC_SCOPE_JOB, address_key, address, size);

    free(address);
    return check(result, "pass on a UCX address");
}

static void drive_progress(void)
{
    opal_progress();
}

bool mca_pml_smipc_start(bool is_threaded)
{
    memset(&self, 0, sizeof(self));
    self.restarts = mca_pml_smipc_names_start();

    const smipc_runtime_t runtime = {mca_pml_smipc_name_of(OPAL_PROC_MY_NAME),
                                     is_threaded,
                                     name_of_rank,
                                     find_ucx_address,
                                     !is_threaded && ompi_mpi_thread_provided == MPI_THREAD_SINGLE,
                                     !is_threaded &&
                                         ompi_mpi_thread_provided <= MPI_THREAD_FUNNELED};
    const smipc_mpi_callbacks_t callbacks = {mca_pml_smipc_complete, drive_progress};
    const size_t job_size = ompi_process_info.num_procs;

    smipc_start(&runtime, &callbacks, &self.info);
    smipc_patch_waits();
    smipc_leftovers_start();
    self.job_uses_ucx = job_size > (size_t)ompi_process_info.num_local_peers + 1 ||
                        (job_size > 1 && (smipc_settings.lanes & SMIPC_ALLOW_SHM) == 0);
    if (self.job_uses_ucx) {
        require_ucx_lane("the job spans several nodes");
        start_ucx();
        if (!put_ucx_address()) {
            return false;
        }
    }
    /* Also when it is off, since a launcher may wait long for a key that was never put. */
    return check(put(SMIPC_SCOPE_JOB, stats_key, &smipc_settings.stats, sizeof(bool)),
                 "pass on pml_smipc_stats") &&
           check(put(SMIPC_SCOPE_NODE, peer_info_key, &self.info, sizeof(self.info)),
                 "pass on a shared-memory address") &&
           check(smipc_await_reopening(self.restarts), "bring the node's ranks together again");
}

static bool publish_ucx_address(const char *reason)
{
    static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;
    char key[KEY_SIZE];

    require_ucx_lane(reason);
    opal_mutex_lock(&lock);
    if (!self.has_started_ucx) {
        start_ucx();
    }
    if (!self.has_published) {
        size_t size = 0;
        void *address = smipc_ucx_address(true, &size);

        self.has_published = check(smipc_publish(published_key(self.info.name, key), address, size),
                                   "publish a UCX address") &&
                             check(mca_pml_smipc_names_publish(), "publish a count of restarts");
        free(address);
    }
    opal_mutex_unlock(&lock);
    return self.has_published;
}

/* An info of another size is still good for the build that it starts with. */
static bool fetch_peer_info(smipc_name_t name, smipc_peer_info_t *info)
{
    void *bytes = NULL;
    size_t size = 0;

    if (!check(get(name, peer_info_key, &bytes, &size), "fetch a shared-memory address")) {
        return false;
    }
    *info = (smipc_peer_info_t){.name = name};
    memcpy(info, bytes, size == sizeof(*info) ? size : smipc_min(size, sizeof(info->build)));
    free(bytes);
    return true;
}

static int compare_names(const void *a, const void *b)
{
    const smipc_name_t first = ((const smipc_peer_info_t *)a)->name;
    const smipc_name_t second = ((const smipc_peer_info_t *)b)->name;

    return (first > second) - (first < second);
}

/* NULL if the launcher has not said. The caller frees it. */
static char *host_name_of(opal_process_name_t *process)
{
    char *name = NULL;
    int result = OPAL_SUCCESS;

    OPAL_MODEX_RECV_VALUE_OPTIONAL(result, SMIPC_HOST_NAME_KEY, process, &name, SMIPC_STRING_TYPE);
    return result == OPAL_SUCCESS ? name : NULL;
}

/* Fills in the other ranks that the launcher has placed on this rank's host. Returns how many. */
static size_t find_by_host_name(smipc_name_t *neighbours)
{
    opal_process_name_t process = process_of(self.info.name);
    char *own = host_name_of(&process);
    size_t found = 0;

    for (process.vpid = 0; own != NULL && process.vpid < ompi_process_info.num_procs;
         process.vpid++) {
        char *host = host_name_of(&process);

        if (host != NULL && strcmp(host, own) == 0 &&
            mca_pml_smipc_name_of(process) != self.info.name) {
            neighbours[found++] = mca_pml_smipc_name_of(process);
        }
        free(host);
    }
    free(own);
    return found;
}

/* The same by what Open MPI knows. With PMIX_MCA_gds=hash, Open MPI 4.1 gives every node the last
 * node's ranks. They do not include this one, and so are one too many. */
static size_t find_neighbours(ompi_proc_t *const *procs, size_t count, smipc_name_t *neighbours)
{
    size_t found = 0;

    for (size_t i = 0; i < count; i++) {
        const opal_process_name_t process = procs[i]->super.proc_name;

        if (process.jobid == OPAL_PROC_MY_NAME.jobid && process.vpid != OPAL_PROC_MY_NAME.vpid &&
            OPAL_PROC_ON_LOCAL_NODE(procs[i]->super.proc_flags)) {
            neighbours[found++] = mca_pml_smipc_name_of(process);
        }
    }
    if (found <= (size_t)ompi_process_info.num_local_peers) {
        return found;
    }
    /* Or the two nodes would choose different algorithms for one collective. */
    for (size_t i = 0; i < count; i++) {
        if (mca_pml_smipc_name_of(procs[i]->super.proc_name) != self.info.name) {
            procs[i]->super.proc_flags = OPAL_PROC_NON_LOCAL;
        }
    }
    return find_by_host_name(neighbours);
}

static bool join_node(ompi_proc_t *const *procs, size_t count)
{
    smipc_name_t *neighbours = smipc_allocate(ompi_process_info.num_procs * sizeof(*neighbours));
    const size_t local_size = 1 + find_neighbours(procs, count, neighbours);
    smipc_peer_info_t *infos = smipc_allocate_zeroed(local_size * sizeof(*infos));
    bool succeeded = true;

    infos[0] = self.info;
    for (size_t i = 1; i < local_size && succeeded; i++) {
        succeeded = fetch_peer_info(neighbours[i - 1], &infos[i]);
    }
    free(neighbours);
    qsort(infos, local_size, sizeof(*infos), compare_names);
    if (succeeded && smipc_join_node(infos, (int)local_size) != 0 && !self.job_uses_ucx) {
        succeeded = publish_ucx_address("ranks of this node cannot share memory");
    }
    free(infos);
    return succeeded;
}

static bool has_stats_on(smipc_name_t name)
{
    void *value = NULL;
    size_t size = 0;
    const bool is_on = get(name, stats_key, &value, &size) == OPAL_SUCCESS &&
                       size == sizeof(bool) && *(const bool *)value;

    free(value);
    return is_on;
}

/* Only the census's root has to ask every rank. */
static void join_census(void)
{
    opal_process_name_t process = process_of(self.info.name);
    const unsigned job_size = ompi_process_info.num_procs;
    smipc_name_t root = self.info.name;
    unsigned members = 1;

    for (process.vpid = 0; root == self.info.name && process.vpid < job_size; process.vpid++) {
        const smipc_name_t name = mca_pml_smipc_name_of(process);

        if (name != self.info.name && has_stats_on(name)) {
            root = name < root ? name : root;
            members++;
        }
    }
    smipc_census_join(root, members, job_size);
}

/* The launcher may still hold the addresses that Open MPI's own transports had on other nodes
 * before a restart. A key that it lacks makes it fetch all of that rank's values again. */
static void refresh_addresses(void)
{
    opal_process_name_t process = process_of(self.info.name);

    for (process.vpid = 0; process.vpid < ompi_process_info.num_procs; process.vpid++) {
        free(find_ucx_address(mca_pml_smipc_name_of(process)));
    }
}

int mca_pml_smipc_add_procs(ompi_proc_t **procs, size_t count)
{
    const int result = mca_pml_base_pml_check_selected("smipc", procs, count);

    if (result != OMPI_SUCCESS) {
        return result;
    }
    if (!self.has_joined_node) {
        self.has_joined_node = true;
        if (mca_pml_smipc_requests_start() != OMPI_SUCCESS || !join_node(procs, count)) {
            return OMPI_ERROR;
        }
        if (self.restarts != 0 && self.job_uses_ucx) {
            refresh_addresses();
        }
        if (smipc_settings.stats) {
            join_census();
        }
    }

    /* On spawn, connect and accept, Open MPI 5.0 passes a count of 0 for the new processes. */
    bool meets_other_job = count == 0;

    for (size_t i = 0; i < count; i++) {
        meets_other_job |= procs[i]->super.proc_name.jobid != OPAL_PROC_MY_NAME.jobid;
    }
    return !meets_other_job || publish_ucx_address("the job connects to another") ? OMPI_SUCCESS
                                                                                  : OMPI_ERROR;
}

static void note_fence_done(int status, void *outcome)
{
    atomic_store((_Atomic int *)outcome, status);
}

static int wait_for_whole_job(void)
{
    enum {
        PENDING = 1
    };
    _Atomic int outcome = PENDING;
    const int result = smipc_fence_start(note_fence_done, &outcome);

    while (result == OPAL_SUCCESS && atomic_load(&outcome) == PENDING) {
        opal_progress();
        smipc_decline_unreceived();
    }
    return result == OPAL_SUCCESS && atomic_load(&outcome) != 0 ? OPAL_ERROR : result;
}

/* The sender of a large message that nobody receives must hear so before either end closes their
 * connection. Otherwise its UCX stops with the buffer still in use, and may abort. */
static int end_all_sends(void)
{
    const uint64_t deadline = smipc_now() + smipc_tuning.ucx_close_timeout;

    while (smipc_decline_unreceived() && smipc_now() < deadline) {
        opal_progress();
    }
    return wait_for_whole_job();
}

/* Open MPI calls this only when it finalizes. */
int mca_pml_smipc_del_procs(ompi_proc_t **procs, size_t count)
{
    (void)procs;
    (void)count;
    if (!self.has_joined_node) {
        return OMPI_SUCCESS;
    }
    self.has_joined_node = false;
    smipc_prepare_reopening();
    smipc_leftovers_stop();

    const int result = self.job_uses_ucx ? end_all_sends() : OMPI_SUCCESS;

    smipc_disconnect();
    mca_pml_smipc_datatypes_stop();
    /* Closing a connection takes both ends, so nobody may stop UCX before all have closed theirs.
     */
    return self.job_uses_ucx && result == OMPI_SUCCESS ? wait_for_whole_job() : result;
}
