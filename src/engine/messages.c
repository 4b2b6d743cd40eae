#include "config.h"

#include "engine/messages.h"

#include "engine/lock.h"
#include "engine/progress.h"
#include "gpu/buffer.h"
#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "gpu/move.h"
#include "p2p/timing.h"
#include "util/tuning.h"

smipc_comm_t *smipc_comm_open(uint32_t context, void *communicator, int size)
{
    smipc_lock();

    smipc_comm_t *comm = smipc_comm_numbered(context);

    smipc_comm_attach(comm, communicator, size);
    smipc_unlock();
    return comm;
}

smipc_comm_t *smipc_comm_open_long(smipc_long_id_t id, void *communicator, int size)
{
    return smipc_comm_open(SMIPC_LOCKED(smipc_alias_of(id)), communicator, size);
}

void smipc_comm_close(smipc_comm_t *comm)
{
    smipc_lock();
    smipc_discard_unexpected(comm);
    smipc_comm_destroy(comm);
    smipc_unlock();
}

static inline void bind_any(smipc_buffer_t *buffer)
{
    if (buffer->on_device) {
        smipc_gpu_bind(buffer);
        if (buffer->memory.is_managed) {
            smipc_gpu_leave_to_cpu(buffer);
        }
    }
}

static inline void lock_and_bind(smipc_buffer_t *buffer)
{
    smipc_lock();
    bind_any(buffer);
}

static void begin_request(smipc_request_t *request)
{
    lock_and_bind(&request->buffer);
    request->done = NULL;
    smipc_request_init(request);
}

static void end_request(smipc_request_t *request)
{
    smipc_request_release(request, SMIPC_OK);
    smipc_unlock();
}

bool smipc_try_send(const smipc_destination_t *destination, const smipc_buffer_t *buffer)
{
    return SMIPC_LOCKED(smipc_p2p_try_send(destination, buffer));
}

void smipc_send(smipc_request_t *request, const smipc_destination_t *destination,
                bool is_synchronous)
{
    begin_request(request);
    if (smipc_p2p_send(request, destination, is_synchronous) && request->buffer.on_device) {
        smipc_gpu_launch(smipc_gpu_clock());
    }
    end_request(request);
}

void smipc_receive(smipc_request_t *request, smipc_comm_t *comm)
{
    begin_request(request);
    if (request->buffer.on_device) {
        smipc_waiter_prepare();
    }
    smipc_p2p_receive(request, comm);
    end_request(request);
}

bool smipc_caller_is_alone(void)
{
    return !smipc_runtime.is_threaded || smipc_lock_is_biased_to_caller();
}

/* One turn of a wait. `spins` starts at 0. */
static inline void spin(uint64_t *spins)
{
    if ((*spins)++ < smipc_tuning.own_progress_spins) {
        smipc_progress();
    } else {
        *spins = 0;
        smipc_mpi_callbacks.progress();
    }
}

void smipc_receive_and_wait(smipc_request_t *request, smipc_comm_t *comm)
{
    SMIPC_ASSERT(!request->buffer.on_device);
    smipc_lock();
    smipc_request_init(request);
    smipc_p2p_receive(request, comm);

    bool must_wait = request->holds > 1;

    smipc_unlock();
    smipc_wait_begin();
    for (uint64_t spins = 0; must_wait; must_wait = SMIPC_LOCKED(request->holds > 1)) {
        spin(&spins);
    }
    if (smipc_settings.stats) {
        SMIPC_LOCKED(smipc_timing_end(request));
    }
    smipc_wait_end(0);
}

void smipc_receive_probed(smipc_request_t *request, smipc_message_t *message)
{
    begin_request(request);
    smipc_p2p_receive_probed(request, message);
    end_request(request);
}

smipc_status_t smipc_pack(smipc_buffer_t *buffer, void *packed)
{
    lock_and_bind(buffer);
    if (buffer->on_device) {
        smipc_gpu_enter();
    }

    const smipc_status_t status =
        buffer->status == SMIPC_OK ? smipc_buffer_read_all(buffer, packed) : buffer->status;

    smipc_unlock();
    return status;
}

static smipc_status_t map_bound(const smipc_buffer_t *buffer, smipc_mapping_t *mapping)
{
    return buffer->status != SMIPC_OK          ? buffer->status
           : smipc_map_buffer(buffer, mapping) ? SMIPC_OK
                                               : SMIPC_GPU_FAILED;
}

/* It counts as a request and its wait, so that a series of them keeps one waiting kernel. */
smipc_status_t smipc_copy(smipc_buffer_t *to, smipc_buffer_t *from)
{
    smipc_mapping_t target;
    smipc_mapping_t source;
    smipc_move_t move;

    smipc_lock();
    bind_any(to);
    bind_any(from);

    smipc_status_t status = map_bound(from, &source);

    if (status != SMIPC_OK || (status = map_bound(to, &target)) != SMIPC_OK) {
        smipc_unlock();
        return status;
    }
    smipc_waiter_expect();
    smipc_move_start(&move, (smipc_place_t){&source, 0}, (smipc_place_t){&target, 0}, from->length);
    move.is_urgent = true; /* other moves may be waiting for a peer */
    smipc_unlock();
    smipc_wait_begin();
    for (uint64_t spins = 0; !SMIPC_LOCKED(smipc_move_advance(&move));) {
        spin(&spins);
    }
    SMIPC_LOCKED(smipc_waiter_forget());
    smipc_wait_end(0);
    return move.copy.status;
}

void smipc_free_layout(smipc_layout_t *layout)
{
    SMIPC_LOCKED(smipc_gpu_forget_layout(layout));
    smipc_layout_free(layout);
}
