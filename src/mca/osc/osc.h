/* osc/smipc. The engine takes a window in which any rank has GPU memory. One of host memory stays
 * with Open MPI's own component, beneath, whose calls are wrapped to stage GPU buffers. */
#ifndef SMIPC_MCA_OSC_OSC_H
#define SMIPC_MCA_OSC_OSC_H

#include "mca/coll/staging.h"

#include "engine/windows.h"
#include "mca/compat_osc.h"
#include "mca/services.h"

#include "ompi/win/win.h"

#include <pthread.h>

#define SMIPC_OSC_ANY_ROOM UINT64_MAX

/* What a rank brings to a window. */
typedef struct smipc_osc_offer {
    uint64_t size;
    uint64_t room; /* for the window's backing file, or SMIPC_OSC_ANY_ROOM */
    uint64_t unit;
    uint64_t flags; /* component.c's */
} smipc_osc_offer_t;

/* The components beneath whose ways osc/smipc knows. */
typedef enum smipc_osc_beneath {
    SMIPC_OSC_OTHER,
    SMIPC_OSC_RDMA,
    SMIPC_OSC_SM,
    SMIPC_OSC_UCX
} smipc_osc_beneath_t;

typedef struct smipc_osc_window {
    /* The window's module or, if one is beneath, that one's own functions. */
    ompi_osc_base_module_t functions;
    smipc_osc_beneath_t beneath;
    ompi_win_t *win;
    ompi_communicator_t *comm;
    bool owns_comm;            /* it is a duplicate, for the engine; else it is retained */
    smipc_window_t *engine;    /* NULL if all is left to the component beneath */
    void *allocation;          /* of MPI_Win_allocate, for the engine */
    smipc_osc_offer_t *offers; /* by rank, if the component beneath needs its ranges checked */

    /* A dynamic window that was made before CUDA was in use has both. The one beneath synchronizes,
     * and the engine has the GPU memory. */
    _Atomic bool has_engine_operations;
    _Atomic bool has_engine_regions;

    pthread_mutex_t lock;
    smipc_map_t types; /* that the engine's operations may be using, retained */
    _Atomic size_t type_count;
    ucs_list_link_t stagings; /* of operations beneath, oldest first */
    _Atomic size_t staging_count;
    uint64_t last_staging;
} smipc_osc_window_t;

typedef enum smipc_osc_verb {
    SMIPC_OSC_PUT,
    SMIPC_OSC_GET,
    SMIPC_OSC_ACCUMULATE,
    SMIPC_OSC_GET_ACCUMULATE,
    SMIPC_OSC_FETCH_AND_OP,
    SMIPC_OSC_COMPARE_AND_SWAP
} smipc_osc_verb_t;

/* What a call was given. A buffer that it does not read or write has a count of 0. */
typedef struct smipc_osc_call {
    smipc_osc_verb_t verb;
    struct smipc_mpi_buffer buffers[SMIPC_RMA_ROLES];
    int target;
    ptrdiff_t displacement;
    size_t count; /* of `type`, at the target */
    ompi_datatype_t *type;
    struct ompi_op_t *op;
    ompi_request_t **request; /* NULL unless it returns one */
} smipc_osc_call_t;

/* The bytes that a target's datatype spans, from the displacement. False if they overflow. */
static SMIPC_ALWAYS_INLINE bool smipc_osc_span(const smipc_osc_call_t *call, int64_t *lowest,
                                               int64_t *highest)
{
    const opal_datatype_t *type = &call->type->super;
    int64_t last = 0;

    return !__builtin_mul_overflow((int64_t)call->count - 1, type->ub - type->lb, &last) &&
           !__builtin_add_overflow(type->true_lb, last < 0 ? last : 0, lowest) &&
           !__builtin_add_overflow(type->true_ub, last > 0 ? last : 0, highest);
}

/* The bytes of the target that a call reads or writes. As in a message, the side that receives may
 * have room to spare. False if it has too little. */
static inline bool smipc_osc_length(const smipc_osc_call_t *call, size_t *length)
{
    const size_t operand = smipc_mpi_buffer_size(call->buffers[SMIPC_RMA_OPERAND]);
    const size_t result = smipc_mpi_buffer_size(call->buffers[SMIPC_RMA_RESULT]);
    const size_t target = call->count * call->type->super.size;
    const bool has_result = call->verb != SMIPC_OSC_PUT && call->verb != SMIPC_OSC_ACCUMULATE;

    *length = has_result ? target : operand;
    return operand <= target && (!has_result || target <= result);
}

static inline int smipc_osc_first_error(int error, int later)
{
    return error != MPI_SUCCESS ? error : later;
}

static inline int smipc_osc_error(smipc_status_t status)
{
    return status == SMIPC_OK ? MPI_SUCCESS : smipc_services.error_code(status);
}

static inline void smipc_osc_lock(pthread_mutex_t *mutex)
{
    smipc_require(pthread_mutex_lock(mutex) == 0, "pthread_mutex_lock");
}

static inline void smipc_osc_unlock(pthread_mutex_t *mutex)
{
    smipc_require(pthread_mutex_unlock(mutex) == 0, "pthread_mutex_unlock");
}

/* window.c */

enum {
    SMIPC_OSC_NUMBERED_WINDOWS = 1024
};

/* For the function below. A place is NULL until its window has been looked for. */
extern smipc_osc_window_t *_Atomic smipc_osc_windows_by_number[SMIPC_OSC_NUMBERED_WINDOWS];
smipc_osc_window_t *smipc_osc_find_window(const ompi_win_t *win) __attribute__((returns_nonnull));

static inline smipc_osc_window_t *smipc_osc_window_of(const ompi_win_t *win)
{
    const unsigned number = (unsigned)win->w_f_to_c_index;
    smipc_osc_window_t *window =
        number < SMIPC_OSC_NUMBERED_WINDOWS ? smipc_osc_windows_by_number[number] : NULL;

    /* A window that could not be freed has lost its number. */
    return window != NULL && window->win == win ? window : smipc_osc_find_window(win);
}

smipc_osc_window_t *smipc_osc_window_create(ompi_win_t *win);
/* Collective. `memory` is NULL for a dynamic window. Fails on every rank or on none. */
int smipc_osc_window_add_engine(smipc_osc_window_t *window, ompi_communicator_t *comm,
                                const smipc_buffer_t *memory, smipc_osc_unit_t unit);
/* Collective if it has the engine. */
int smipc_osc_window_destroy(smipc_osc_window_t *window);
/* The first keeps a type until the second finds the engine's operations to have ended. */
void smipc_osc_retain_type(smipc_osc_window_t *window, ompi_datatype_t *type);
void smipc_osc_release_types(smipc_osc_window_t *window);

/* room.c */

uint64_t smipc_osc_shared_room(void);
bool smipc_osc_has_room(const smipc_osc_offer_t *offers, int ranks);

/* describe.c */

int smipc_osc_call_engine(smipc_osc_window_t *window, const smipc_osc_call_t *call);

/* combine.c */

smipc_rma_combiner_t smipc_osc_combiner(void);
/* The number by which the combiner knows a predefined type, on every rank. */
int smipc_osc_combiner_type(const ompi_datatype_t *element);

/* elements.c */

int smipc_osc_swap_under_lock(const smipc_osc_window_t *window, const smipc_osc_call_t *call);
/* Any other atomic operation, on the target's first `length` bytes. */
int smipc_osc_update_elements(const smipc_osc_window_t *window, const smipc_osc_call_t *call,
                              ompi_datatype_t *element, size_t length);

/* staged.c */

/* `roles` has a bit for each buffer that is on a GPU. */
int smipc_osc_stage(smipc_osc_window_t *window, const smipc_osc_call_t *call, unsigned roles);
/* Bracket a call beneath that completes operations, on a rank or SMIPC_ALL_RANKS. */
uint64_t smipc_osc_last_staging(smipc_osc_window_t *window);
int smipc_osc_end_stagings(smipc_osc_window_t *window, int rank, uint64_t last);

/* calls.c, sync.c and beneath.c: each sets its functions of a module. */

void smipc_osc_install_calls(ompi_osc_base_module_t *module);
void smipc_osc_install_sync(ompi_osc_base_module_t *module);
void smipc_osc_wrap_sync(ompi_osc_base_module_t *module);

#endif
