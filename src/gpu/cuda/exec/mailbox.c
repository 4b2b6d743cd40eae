#include "config.h"

#include "gpu/cuda/exec/mailbox.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/kernel_stream.h"
#include "util/tuning.h"

enum {
    SECTOR = 32 /* what the GPU moves for a word that lies apart */
};

static bool has_rows(const smipc_shape_t *shape)
{
    return smipc_shape_is_rows(shape) && (shape->levels == 0 || shape->level[0].stride != 0);
}

/* No word of a command may be zero, so adjacent bytes get a stride too. */
static smipc_rows_t rows_of(const smipc_view_t *view)
{
    const smipc_level_t *level = &view->shape.level[0];

    return view->shape.levels == 0
               ? (smipc_rows_t){view->origin + view->position, 0, sizeof(uint64_t)}
               : (smipc_rows_t){view->origin, (uint32_t)level->unit, (uint32_t)level->stride};
}

static smipc_command_range_t range_of(const smipc_gpu_copy_t *copy)
{
    return (smipc_command_range_t){copy->length, rows_of(&copy->from), rows_of(&copy->to)};
}

/* As many adjacent bytes as take the kernel equally long. */
static size_t weight_of(const smipc_shape_t *shape, size_t length)
{
    return shape->levels == 0 || shape->level[0].unit >= SECTOR
               ? length
               : length / shape->level[0].unit * SECTOR;
}

static bool has_range(const smipc_gpu_copy_t *copy)
{
    if (smipc_gpu_copy_is_contiguous(copy)) {
        return copy->length != 0;
    }
    if (copy->reduction != NULL || !has_rows(&copy->from.shape) || !has_rows(&copy->to.shape) ||
        copy->length == 0 || copy->from.position != 0 || copy->to.position != 0) {
        return false;
    }

    const smipc_command_range_t range = range_of(copy);

    return SMIPC_RANGE_ALIGNMENTS(range) % sizeof(uint32_t) == 0;
}

bool smipc_mailbox_fits(const smipc_batch_t *batch)
{
    const smipc_gpu_copy_t *copy = NULL;
    size_t count = 0;
    size_t weight = 0;

    ucs_list_for_each(copy, &batch->copies, link)
    {
        if (++count > SMIPC_COMMAND_RANGES || !has_range(copy)) {
            return false;
        }
        weight += smipc_max(weight_of(&copy->from.shape, copy->length),
                            weight_of(&copy->to.shape, copy->length));
    }
    return weight <= smipc_tuning.waiter_batch_max;
}

bool smipc_mailbox_suits(const smipc_shape_t *one, const smipc_shape_t *other, size_t length)
{
    return has_rows(one) && has_rows(other) &&
           smipc_max(weight_of(one, length), weight_of(other, length)) <=
               smipc_tuning.waiter_batch_max;
}

/* Launching a graph takes the CPU half as long as launching its kernel. */
static CUgraphExec make_graph(const smipc_gpu_context_t *context, smipc_wait_t wait)
{
    void *arguments[] = {&wait};
    const CUDA_KERNEL_NODE_PARAMS kernel = {
        .func = context->kernels[smipc_wait_and_copy_kernel],
        .gridDimX = 1,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = SMIPC_WAITER_THREADS,
        .blockDimY = 1,
        .blockDimZ = 1,
        .kernelParams = arguments,
    };
    CUgraph graph = NULL;
    CUgraphNode node = NULL;
    CUgraphExec executable = NULL;

    if (!SMIPC_CUDA_TRY(cuGraphCreate, &graph, 0)) {
        return NULL;
    }

    const bool is_made = SMIPC_CUDA_TRY(cuGraphAddKernelNode, &node, graph, NULL, 0, &kernel) &&
                         SMIPC_CUDA_TRY(cuGraphInstantiateWithFlags, &executable, graph, 0);

    SMIPC_CUDA_TRY(cuGraphDestroy, graph);
    return is_made ? executable : NULL;
}

smipc_mailbox_end_t *smipc_mailbox_open(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    smipc_chunk_t *chunk = smipc_segment_get_chunk(sizeof(smipc_mailbox_t));
    const smipc_wait_t wait = {
        smipc_kernel_gate(context, queue), smipc_context_reach(context, chunk->address),
        smipc_tuning.waiter_timeout, smipc_tuning.waiter_linger, smipc_tuning.waiter_lifetime};
    CUgraphExec graph =
        wait.mailbox != 0 && smipc_kernel_stream_open(queue) ? make_graph(context, wait) : NULL;

    if (graph == NULL) {
        smipc_pool_put(chunk);
        return NULL;
    }

    smipc_mailbox_end_t *end = smipc_allocate(sizeof(*end));

    *end = (smipc_mailbox_end_t){
        .chunk = chunk,
        .mailbox = memset(smipc_segment_at(chunk->address), 0, sizeof(smipc_mailbox_t)),
        .graph = graph,
        .next_command = 1,
    };
    return end;
}

void smipc_mailbox_close(smipc_mailbox_end_t *end)
{
    SMIPC_CUDA_TRY(cuGraphExecDestroy, end->graph);
    if (end->turn != NULL) {
        SMIPC_CUDA_TRY(cuEventDestroy, end->turn);
    }
}

bool smipc_mailbox_follow(const smipc_gpu_context_t *context, const smipc_queue_t *queue,
                          CUstream stream)
{
    smipc_mailbox_end_t *end = queue->mailbox;
    CUcontext of_stream = NULL;
    CUevent created = NULL;

    if (end->turn == NULL && SMIPC_CUDA_TRY(cuEventCreate, &created, CU_EVENT_DISABLE_TIMING)) {
        end->turn = created;
    }
    return end->turn != NULL && SMIPC_CUDA_TRY(cuStreamGetCtx, stream, &of_stream) &&
           of_stream == context->handle && SMIPC_CUDA_TRY(cuEventRecord, end->turn, stream) &&
           SMIPC_CUDA_TRY(cuStreamWaitEvent, queue->kernels.handle, end->turn, 0);
}

void smipc_mailbox_destroy(smipc_mailbox_end_t *end)
{
    smipc_pool_put(end->chunk);
    free(end);
}

static void store(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

CUresult smipc_mailbox_launch(smipc_gpu_context_t *context, smipc_queue_t *queue,
                              uint64_t first_command)
{
    smipc_mailbox_end_t *end = queue->mailbox;

    end->ticket = (uint32_t)smipc_kernel_pass(context, queue).ticket;
    __atomic_store_n(&end->mailbox->launch, (uint64_t)end->ticket << 32 | (uint32_t)first_command,
                     __ATOMIC_RELEASE);
    return smipc_cuda.cuGraphLaunch(end->graph, queue->kernels.handle);
}

void smipc_mailbox_show_presence(smipc_mailbox_end_t *end, bool is_waiting)
{
    store(&end->mailbox->presence, (end->mailbox->presence | 1) + 1 + is_waiting);
}

bool smipc_mailbox_has_closed(const smipc_mailbox_end_t *end)
{
    return __atomic_load_n(&end->mailbox->closed, __ATOMIC_RELAXED) == end->ticket;
}

/* A command clears the last place that the kernel may fetch along with the next command. A stop may
 * follow. */
bool smipc_mailbox_has_room(const smipc_mailbox_end_t *end)
{
    const uint64_t cleared = end->next_command + SMIPC_COMMANDS_AT_ONCE;

    for (uint64_t number = cleared; number <= cleared + 1; number++) {
        const size_t place = number % SMIPC_MAILBOX_COMMANDS;

        if (end->holder[place].flags != NULL &&
            atomic_load(&end->holder[place].flags->done) < end->holder[place].sequence) {
            return false;
        }
    }
    return true;
}

static smipc_command_t *take_place(smipc_mailbox_end_t *end)
{
    smipc_command_t *command = &end->mailbox->command[end->next_command % SMIPC_MAILBOX_COMMANDS];
    const size_t cleared = (end->next_command + SMIPC_COMMANDS_AT_ONCE) % SMIPC_MAILBOX_COMMANDS;
    uint64_t *words = (uint64_t *)&end->mailbox->command[cleared];

    for (size_t i = 0; i < offsetof(smipc_command_t, unused) / sizeof(uint64_t); i++) {
        store(&words[i], 0);
    }
    atomic_thread_fence(memory_order_release);
    end->next_command++;
    return command;
}

static void store_range(smipc_command_range_t *place, smipc_command_range_t range)
{
    uint64_t words[sizeof(range) / sizeof(uint64_t)];

    memcpy(words, &range, sizeof(range));
    for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
        store((uint64_t *)place + i, words[i]);
    }
}

void smipc_mailbox_post(smipc_mailbox_end_t *end, const smipc_batch_t *batch)
{
    const uint64_t number = end->next_command;
    const smipc_signal_t signal = smipc_kernel_signal(batch);
    smipc_command_t *command = take_place(end);
    const smipc_gpu_copy_t *copy = NULL;
    size_t count = 0;

    store(&command->signal.flag, signal.flag);
    store(&command->signal.sequence, signal.sequence);
    store(&command->signal.scope, signal.scope);
    ucs_list_for_each(copy, &batch->copies, link)
    {
        store_range(&command->range[count++], range_of(copy));
    }
    store(&command->count, count);
    store(&command->number, number);
    end->holder[number % SMIPC_MAILBOX_COMMANDS].flags = batch->flags;
    end->holder[number % SMIPC_MAILBOX_COMMANDS].sequence = batch->sequence;
    atomic_thread_fence(memory_order_seq_cst);
}

void smipc_mailbox_post_stop(smipc_mailbox_end_t *end)
{
    store(&take_place(end)->number, UINT64_MAX);
}
