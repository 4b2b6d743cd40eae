/* Selection of coll/smipc, and its parameters. */
#include "config.h"

#include "mca/coll/direct.h"

#include "mca/common/parameters.h"
#include "mca/patches/coll_preference.h"
#include "mca/patches/han.h"
#include "util/settings.h"

#include "ompi/group/group.h"

typedef struct smipc_coll_module smipc_coll_module_t;

static void construct_module(smipc_coll_module_t *module)
{
    module->teams = NULL;
    module->plain_team = NULL;
    module->next_ticket = module->serving = 0;
    module->han = NULL;
    module->comm = NULL;
    module->blocking_calls = module->persistent_calls = 0;
    module->nonblocking_calls = 0;
}

static void destruct_module(smipc_coll_module_t *module)
{
    if (NULL != module->comm) {
        SMIPC_LOCKED(smipc_notices_close(&module->notices));
        smipc_cid_detach(module->comm, &module->cid);
    }
    smipc_coll_leave_teams(module);
    smipc_coll_han_detach(module);
}

static OBJ_CLASS_INSTANCE(smipc_coll_module_t, mca_coll_base_module_t, construct_module,
                          destruct_module);

/* Ranks of different jobs need not agree on whether they share a node. */
static bool is_within_node(ompi_communicator_t *comm)
{
    if (OMPI_COMM_IS_INTER(comm) || ompi_group_have_remote_peers(comm->c_local_group)) {
        return false;
    }
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        if (ompi_comm_peer_lookup(comm, rank)->super.proc_name.jobid != OPAL_PROC_MY_NAME.jobid) {
            return false;
        }
    }
    return true;
}

/* Modules are enabled from the lowest priority up, and the communicator keeps them all alive. */
static int enable_module(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    struct smipc_coll_module *module = (struct smipc_coll_module *)base;
    module->comm = comm;
    module->beneath = *comm->c_coll;
    module->within_node = is_within_node(comm);
    smipc_cid_attach(comm, &module->cid);
    smipc_coll_han_attach(module);
    smipc_coll_install(module);
    /* Last, so that the lock publishes the whole module: another thread may have asked for it. */
    SMIPC_LOCKED(smipc_notices_open(&module->notices, (smipc_comm_t *)comm->c_pml_comm,
                                    ompi_comm_rank(comm)));
    return OMPI_SUCCESS;
}

/* The modules beneath come next, and look for their own functions in the table. */
static int disable_module(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    (void)comm;
    smipc_coll_uninstall((struct smipc_coll_module *)base);
    return OMPI_SUCCESS;
}

static mca_coll_base_module_t *query_communicator(ompi_communicator_t *comm, int *module_priority)
{
    if (!smipc_is_active()) {
        return NULL;
    }
    struct smipc_coll_module *module = OBJ_NEW(smipc_coll_module_t);
    if (NULL == module || OMPI_SUCCESS != smipc_coll_preference_pop(comm)) {
        smipc_fatal("out-of-memory", sizeof(*module));
    }
    module->super.coll_module_enable = enable_module;
    module->super.coll_module_disable = SMIPC_COLL_BASE_OWNS_TABLE ? NULL : disable_module;
    *module_priority = smipc_settings.coll_priority;
    return &module->super;
}

static int query_threads(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads;
    (void)mpi_threads;
    return OMPI_SUCCESS;
}

static int register_parameters(void);

OMPI_DECLSPEC const mca_coll_base_component_t mca_coll_smipc_component = {
    .collm_version = {SMIPC_COLL_BASE_VERSION, .mca_component_name = "smipc",
                      MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                            OMPI_RELEASE_VERSION),
                      .mca_register_component_params = register_parameters},
    .collm_init_query = query_threads,
    .collm_comm_query = query_communicator,
};

static int register_parameters(void)
{
    smipc_register_parameters(&mca_coll_smipc_component.collm_version);
    smipc_coll_large_size = smipc_settings.coll_large_size;
    smipc_coll_across_size = smipc_settings.coll_across_size;
    return OMPI_SUCCESS;
}
