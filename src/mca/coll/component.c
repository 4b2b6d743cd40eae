/* Selection of coll/smipc, and its parameters. */
#include "config.h"

#include "mca/coll/direct.h"

#include "mca/coll_preference.h"
#include "mca/misread.h"

#include "ompi/group/group.h"

enum {
    DEFAULT_LARGE_SIZE = 64 * 1024,
    DEFAULT_ACROSS_SIZE = 256 * 1024
};

static int priority;
static bool is_priority_valid;
static bool is_large_size_valid;
static bool is_across_size_valid;

typedef struct smipc_coll_module smipc_coll_module_t;

static void construct_module(smipc_coll_module_t *module)
{
    module->teams = NULL;
    module->next_ticket = module->serving = 0;
    module->han = NULL;
}

static void destruct_module(smipc_coll_module_t *module)
{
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
    smipc_coll_han_attach(module);
    smipc_coll_install(module);
    return OMPI_SUCCESS;
}

/* The modules beneath come next, and look for their own functions in the table. */
static int disable_module(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    (void)comm;
    smipc_coll_uninstall((struct smipc_coll_module *)base);
    return OMPI_SUCCESS;
}

/* Not at registration, which jobs without pml/smipc go through too. And by ending the job: a
 * component that merely failed would leave GPU buffers to the others. */
static void check_parameters(void)
{
    if (!is_priority_valid) {
        smipc_fatal("bad-coll-priority");
    }
    if (!is_large_size_valid) {
        smipc_fatal("bad-coll-size", "large_size");
    }
    if (!is_across_size_valid) {
        smipc_fatal("bad-coll-size", "across_size");
    }
}

static mca_coll_base_module_t *query_communicator(ompi_communicator_t *comm, int *module_priority)
{
    if (!smipc_is_active()) {
        return NULL;
    }
    check_parameters();
    struct smipc_coll_module *module = OBJ_NEW(smipc_coll_module_t);
    if (NULL == module || OMPI_SUCCESS != smipc_coll_preference_pop(comm)) {
        smipc_fatal("out-of-memory", sizeof(*module));
    }
    module->super.coll_module_enable = enable_module;
    module->super.coll_module_disable = SMIPC_COLL_BASE_OWNS_TABLE ? NULL : disable_module;
    *module_priority = priority;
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

/* False if the value that was given is not a number of that type. */
static bool register_number(const char *name, const char *help, mca_base_var_type_t type,
                            mca_base_var_info_lvl_t level, void *value)
{
    return mca_base_component_var_register(&mca_coll_smipc_component.collm_version, name, help,
                                           type, NULL, 0, 0, level, MCA_BASE_VAR_SCOPE_ALL_EQ,
                                           value) >= 0 &&
           !smipc_parameter_is_misread("coll", name);
}

static bool register_size(const char *name, const char *help, size_t initial, size_t *value)
{
    *value = initial;
    /* A negative one wraps around. */
    return register_number(name, help, MCA_BASE_VAR_TYPE_SIZE_T, OPAL_INFO_LVL_5, value) &&
           *value <= PTRDIFF_MAX;
}

static int register_parameters(void)
{
    priority = SMIPC_COLL_TOP_PRIORITY;
    is_priority_valid =
        register_number("priority",
                        "Priority under pml/smipc. At 100 it lies above every other component. "
                        "Below that, those with a higher one are handed GPU buffers as they are",
                        MCA_BASE_VAR_TYPE_INT, OPAL_INFO_LVL_9, &priority);
    is_large_size_valid = register_size(
        "large_size",
        "Bytes from which collectives that only move data send GPU buffers as they are, instead of "
        "staging them in host memory. Must be the same on all ranks",
        DEFAULT_LARGE_SIZE, &smipc_coll_large_size);
    is_across_size_valid = register_size(
        "across_size",
        "Bytes from which a reduction, broadcast or allgather across nodes is done on the GPUs. "
        "The "
        "ranks first vote on that, whatever their memory. Must be the same on all ranks",
        DEFAULT_ACROSS_SIZE, &smipc_coll_across_size);
    return OMPI_SUCCESS;
}
