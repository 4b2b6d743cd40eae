/* Selection of osc/smipc, and the ranks' agreement on who carries a window's operations. */
#include "config.h"

#include "mca/osc/osc.h"

#include "engine/collectives.h"
#include "mca/common/parameters.h"
#include "mca/patches/network_atomics.h"
#include "util/settings.h"

#include "ompi/mca/osc/base/base.h"

enum {
    PRIORITY = 1000, /* above every component that moves data */
    ALLOCATION_ALIGNMENT = 64
};

/* The flags of an offer. */
enum {
    NEEDS_ENGINE = 1,
    MAY_NEED_ENGINE = 2, /* for GPU memory that is attached later */
    HAS_BAD_MEMORY = 4,
    HAS_NO_COMPONENT = 8
};

typedef struct arguments {
    ompi_win_t *win;
    void **base;
    size_t size;
    smipc_osc_unit_t unit;
    ompi_communicator_t *comm;
    opal_info_t *info;
    int flavor;
} arguments_t;

static bool is_named(const ompi_osc_base_component_t *component, const char *name)
{
    return strcmp(component->osc_version.mca_component_name, name) == 0;
}

static smipc_osc_beneath_t kind_of(const ompi_osc_base_component_t *component)
{
    return is_named(component, "rdma")  ? SMIPC_OSC_RDMA
           : is_named(component, "sm")  ? SMIPC_OSC_SM
           : is_named(component, "ucx") ? SMIPC_OSC_UCX
                                        : SMIPC_OSC_OTHER;
}

/* These get accumulates wrong where repair.c cannot step in. The targets of osc/pt2pt end the job
 * at an accumulate of MPI_DOUBLE_INT. */
static bool is_beyond_repair(const ompi_osc_base_component_t *component)
{
    return is_named(component, "pt2pt") || (is_named(component, "ucx") && !SMIPC_OSC_UCX_IS_ATOMIC);
}

/* osc/monitoring has chosen this component. One that is beyond repair must be asked for by name. */
static bool is_passed_over(const ompi_osc_base_component_t *component)
{
    const char *list = ompi_osc_base_framework.framework_selection;

    return is_named(component, "smipc") || is_named(component, "monitoring") ||
           (is_beyond_repair(component) &&
            (list == NULL || strstr(list, component->osc_version.mca_component_name) == NULL));
}

/* The one that Open MPI would have chosen. */
static const ompi_osc_base_component_t *find_beneath(const arguments_t *given)
{
    const ompi_osc_base_component_t *best = NULL;
    const mca_base_component_list_item_t *item = NULL;
    int best_priority = -1;

    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
                      mca_base_component_list_item_t)
    {
        const ompi_osc_base_component_t *each =
            (const ompi_osc_base_component_t *)item->cli_component;
        const int priority =
            is_passed_over(each)
                ? -1
                : each->osc_query(given->win, given->base, given->size, given->unit, given->comm,
                                  given->info, given->flavor);

        if (priority > best_priority) {
            best = each;
            best_priority = priority;
        }
    }
    return best;
}

static uint32_t flags_of(const arguments_t *given, const ompi_osc_base_component_t *beneath,
                         const smipc_buffer_t *memory)
{
    if (given->flavor == MPI_WIN_FLAVOR_SHARED) {
        return beneath == NULL ? HAS_NO_COMPONENT : 0;
    }
    if (memory->status != SMIPC_OK) {
        return HAS_BAD_MEMORY;
    }
    if (beneath == NULL || smipc_settings.osc_host_windows || memory->on_device) {
        return NEEDS_ENGINE;
    }
    if (given->flavor != MPI_WIN_FLAVOR_DYNAMIC || !smipc_supports_cuda()) {
        return 0;
    }
    /* Only osc/rdma can share a window: its epochs have begun once it takes an operation, and it
     * turns down an address that it does not have. */
    return smipc_has_cuda_context() || SMIPC_LOCKED(smipc_gpu_is_in_use()) ||
                   !is_named(beneath, "rdma")
               ? NEEDS_ENGINE
               : MAY_NEED_ENGINE;
}

/* Sets `flags` to those of all ranks. */
static int agree(smipc_osc_window_t *window, const arguments_t *given,
                 const ompi_osc_base_component_t *beneath, uint32_t *flags)
{
    ompi_communicator_t *comm = given->comm;
    const bool needs_room = beneath != NULL && is_named(beneath, "sm");
    const smipc_osc_offer_t own = {given->size,
                                   needs_room ? smipc_osc_shared_room() : SMIPC_OSC_ANY_ROOM,
                                   (uint64_t)given->unit, *flags};

    window->offers = smipc_allocate((size_t)ompi_comm_size(comm) * sizeof(own));

    const int error =
        comm->c_coll->coll_allgather(&own, sizeof(own), MPI_BYTE, window->offers, sizeof(own),
                                     MPI_BYTE, comm, comm->c_coll->coll_allgather_module);

    for (int rank = 0; rank < ompi_comm_size(comm) && error == MPI_SUCCESS; rank++) {
        *flags |= (uint32_t)window->offers[rank].flags;
        if ((window->offers[rank].flags & HAS_BAD_MEMORY) != 0) {
            if (ompi_comm_rank(comm) == 0) {
                smipc_warn("window-failed", rank, "passed memory that cannot be used");
            }
            return MPI_ERR_BUFFER;
        }
    }
    if (error == MPI_SUCCESS && !smipc_osc_has_room(window->offers, ompi_comm_size(comm))) {
        if (given->flavor == MPI_WIN_FLAVOR_SHARED) {
            if (ompi_comm_rank(comm) == 0) {
                smipc_warn("window-failed", 0, "has no room for it in osc_sm_backing_directory");
            }
            return MPI_ERR_NO_MEM;
        }
        *flags |= NEEDS_ENGINE;
    }
    return error == MPI_SUCCESS && (*flags & HAS_NO_COMPONENT) != 0 ? OMPI_ERR_NOT_SUPPORTED
                                                                    : error;
}

static int use_engine(smipc_osc_window_t *window, const arguments_t *given, smipc_buffer_t *memory)
{
    if (given->flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        if (posix_memalign(&window->allocation, ALLOCATION_ALIGNMENT, smipc_max(given->size, 1)) !=
            0) {
            window->allocation = NULL;
        }
        *given->base = window->allocation;
        *memory = smipc_host_buffer(window->allocation, given->size);
        memory->status = window->allocation != NULL ? SMIPC_OK : SMIPC_BAD_BUFFER;
    }

    const bool is_dynamic = given->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    const int error =
        smipc_osc_window_add_engine(window, given->comm, is_dynamic ? NULL : memory, given->unit);

    if (error == MPI_SUCCESS) {
        if (is_dynamic) {
            smipc_window_serve(window->engine);
        }
        smipc_osc_install_calls(&window->functions);
        smipc_osc_install_sync(&window->functions);
        given->win->w_osc_module = &window->functions;
    }
    return error;
}

/* Every component keeps a table of functions for each window, and finds its own state from that. */
static int use_beneath(smipc_osc_window_t *window, const arguments_t *given,
                       const ompi_osc_base_component_t *beneath, bool adds_engine, int *model)
{
    int error = MPI_SUCCESS;

    SMIPC_ASSERT(beneath != NULL);
    window->beneath = kind_of(beneath);
    if (window->beneath == SMIPC_OSC_RDMA) {
        smipc_osc_disable_network_atomics();
    }
    if (adds_engine) {
        error = smipc_osc_window_add_engine(window, given->comm, NULL, given->unit);
    } else {
        window->comm = given->comm;
        OBJ_RETAIN(window->comm);
    }
    if (error == MPI_SUCCESS && adds_engine) {
        error = smipc_osc_error(
            SMIPC_LOCKED(smipc_rma_win_lock(window->engine, SMIPC_ALL_RANKS, SMIPC_RMA_UNCHECKED)));
    }
    if (error == MPI_SUCCESS) {
        error = beneath->osc_select(given->win, given->base, given->size, given->unit, given->comm,
                                    given->info, given->flavor, model);
    }
    if (error == MPI_SUCCESS) {
        window->functions = *given->win->w_osc_module;
        smipc_osc_install_calls(given->win->w_osc_module);
        smipc_osc_wrap_sync(given->win->w_osc_module);
    }
    return error;
}

static int select_for_window(ompi_win_t *win, void **base, size_t size, smipc_osc_unit_t unit,
                             ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model)
{
    const arguments_t given = {win, base, size, unit, comm, info, flavor};
    const ompi_osc_base_component_t *beneath = find_beneath(&given);
    smipc_osc_window_t *window = smipc_osc_window_create(win);
    smipc_buffer_t memory = {0};

    if (flavor == MPI_WIN_FLAVOR_CREATE) {
        smipc_buffer_init(&memory, (uintptr_t)*base, size);
    }

    uint32_t flags = flags_of(&given, beneath, &memory);
    int error = agree(window, &given, beneath, &flags);
    const bool needs_engine = (flags & NEEDS_ENGINE) != 0;

    if (needs_engine || flavor == MPI_WIN_FLAVOR_DYNAMIC || flavor == MPI_WIN_FLAVOR_SHARED) {
        free(window->offers);
        window->offers = NULL;
    }
    if (error == MPI_SUCCESS && needs_engine) {
        *model = MPI_WIN_UNIFIED;
        error = use_engine(window, &given, &memory);
    } else if (error == MPI_SUCCESS) {
        error = use_beneath(window, &given, beneath, (flags & MAY_NEED_ENGINE) != 0, model);
    }
    if (error != MPI_SUCCESS) {
        smipc_osc_window_destroy(window);
    }
    return error;
}

static int query(ompi_win_t *win, void **base, size_t size, smipc_osc_unit_t unit,
                 ompi_communicator_t *comm, opal_info_t *info, int flavor)
{
    (void)win;
    (void)base;
    (void)size;
    (void)unit;
    (void)comm;
    (void)info;
    (void)flavor;
    return smipc_is_active() ? PRIORITY : -1;
}

static int init(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads;
    (void)mpi_threads;
    return OMPI_SUCCESS;
}

static int finalize(void)
{
    return OMPI_SUCCESS;
}

static int register_parameters(void);

OMPI_DECLSPEC const ompi_osc_base_component_t mca_osc_smipc_component = {
    .osc_version = {SMIPC_OSC_BASE_VERSION, .mca_component_name = "smipc",
                    MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                          OMPI_RELEASE_VERSION),
                    .mca_register_component_params = register_parameters},
    .osc_init = init,
    .osc_query = query,
    .osc_select = select_for_window,
    .osc_finalize = finalize,
};

static int register_parameters(void)
{
    smipc_register_parameters(&mca_osc_smipc_component.osc_version);
    return OMPI_SUCCESS;
}
