/* What osc/smipc keeps for a window. */
#include "config.h"

#include "mca/osc/osc.h"

/* The module of a component beneath has no room for a pointer. */
static pthread_mutex_t windows_lock = PTHREAD_MUTEX_INITIALIZER;
static smipc_map_t windows;
smipc_osc_window_t *_Atomic smipc_osc_windows_by_number[SMIPC_OSC_NUMBERED_WINDOWS];

smipc_osc_window_t *smipc_osc_window_create(ompi_win_t *win)
{
    smipc_osc_window_t *window = smipc_allocate(sizeof(*window));

    *window = (smipc_osc_window_t){.win = win, .lock = PTHREAD_MUTEX_INITIALIZER};
    ucs_list_head_init(&window->stagings);
    smipc_osc_lock(&windows_lock);
    *smipc_map_insert(&windows, (uintptr_t)win) = window;
    smipc_osc_unlock(&windows_lock);
    return window;
}

/* Open MPI numbers a window only after it has been made. */
smipc_osc_window_t *smipc_osc_find_window(const ompi_win_t *win)
{
    const unsigned number = (unsigned)win->w_f_to_c_index;

    smipc_osc_lock(&windows_lock);

    smipc_osc_window_t *window = smipc_map_find(&windows, (uintptr_t)win);

    smipc_osc_unlock(&windows_lock);
    if (number < SMIPC_OSC_NUMBERED_WINDOWS) {
        smipc_osc_windows_by_number[number] = window;
    }
    return window;
}

static void forget(const smipc_osc_window_t *window)
{
    const unsigned number = (unsigned)window->win->w_f_to_c_index;

    if (number < SMIPC_OSC_NUMBERED_WINDOWS && smipc_osc_windows_by_number[number] == window) {
        smipc_osc_windows_by_number[number] = NULL;
    }
    smipc_osc_lock(&windows_lock);
    smipc_map_take(&windows, (uintptr_t)window->win);
    if (kh_size(&windows) == 0) {
        smipc_map_clear(&windows, NULL);
    }
    smipc_osc_unlock(&windows_lock);
}

int smipc_osc_window_add_engine(smipc_osc_window_t *window, ompi_communicator_t *comm,
                                const smipc_buffer_t *memory, smipc_osc_unit_t unit)
{
    smipc_rma_member_info_t own = {.unit = (uint64_t)unit};
    int error = ompi_comm_dup(comm, &window->comm);

    if (error != MPI_SUCCESS) {
        window->comm = NULL;
        return error;
    }
    comm = window->comm;
    window->owns_comm = true;

    smipc_window_t *engine =
        smipc_window_create((smipc_comm_t *)comm->c_pml_comm, ompi_comm_rank(comm), memory == NULL,
                            smipc_osc_combiner(), &own);
    smipc_rma_member_info_t *infos = smipc_allocate((size_t)ompi_comm_size(comm) * sizeof(own));

    if (memory != NULL) {
        own.base = memory->origin;
        own.size = memory->length;
        error = smipc_osc_error(SMIPC_LOCKED(smipc_rma_attach(engine, memory)));
    }
    if (error != MPI_SUCCESS) {
        smipc_warn("window-failed", ompi_comm_rank(comm),
                   memory->on_device ? "had an error from CUDA" : "could not allocate its memory");
    }
    /* Ranks that disagreed on this could not tell each other. */
    smipc_require(comm->c_coll->coll_allgather(&own, sizeof(own), MPI_BYTE, infos, sizeof(own),
                                               MPI_BYTE, comm,
                                               comm->c_coll->coll_allgather_module) == MPI_SUCCESS,
                  "MPI_Allgather");
    if (smipc_window_open(engine, infos, error == MPI_SUCCESS)) {
        window->engine = engine;
    } else if (error == MPI_SUCCESS) {
        error = MPI_ERR_WIN;
    }
    free(infos);
    return error;
}

static void release_type(void *value)
{
    ompi_datatype_t *type = value;

    OBJ_RELEASE(type);
}

int smipc_osc_window_destroy(smipc_osc_window_t *window)
{
    const int error =
        window->engine != NULL ? smipc_osc_error(smipc_window_free(window->engine)) : MPI_SUCCESS;

    /* After an error Open MPI keeps the handle, which must not lead here again. */
    window->win->w_flags |= error != MPI_SUCCESS ? OMPI_WIN_INVALID : 0;
    forget(window);
    smipc_map_clear(&window->types, release_type);
    if (window->owns_comm) {
        ompi_comm_free(&window->comm);
    } else if (window->comm != NULL) {
        OBJ_RELEASE(window->comm);
    }
    free(window->allocation);
    free(window->offers);
    free(window);
    return error;
}

void smipc_osc_retain_type(smipc_osc_window_t *window, ompi_datatype_t *type)
{
    if (ompi_datatype_is_predefined(type)) {
        return;
    }
    smipc_osc_lock(&window->lock);

    void **place = smipc_map_insert(&window->types, (uintptr_t)type);

    if (*place == NULL) {
        OBJ_RETAIN(type);
        *place = type;
        window->type_count++;
    }
    smipc_osc_unlock(&window->lock);
}

/* A type is retained only after its operation has been issued, so none is released too soon. */
void smipc_osc_release_types(smipc_osc_window_t *window)
{
    smipc_map_t types = {0};

    if (atomic_load_explicit(&window->type_count, memory_order_relaxed) == 0) {
        return;
    }
    smipc_osc_lock(&window->lock);
    if (SMIPC_LOCKED(window->engine->operations == 0)) {
        types = window->types;
        window->types = (smipc_map_t){0};
        window->type_count = 0;
    }
    smipc_osc_unlock(&window->lock);
    smipc_map_clear(&types, release_type); /* which may run the program's callbacks */
}
