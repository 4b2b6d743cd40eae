/* What pml_smipc_stats prints and MPI_T exports. Written under the engine's lock. */
#ifndef SMIPC_UTIL_COUNTERS_H
#define SMIPC_UTIL_COUNTERS_H

#include <stdbool.h>
#include <stddef.h>

#define SMIPC_PATHS(X)                                                                             \
    X(EAGER, eager, "eagerly through shared memory")                                               \
    X(SINGLE_COPY, single_copy, "by process_vm_readv or process_vm_writev")                        \
    X(PIPELINE, pipeline, "in fragments through the shared-memory rings")                          \
    X(IPC, ipc, "by CUDA IPC, from user buffer to user buffer")                                    \
    X(BOUNCE, bounce, "through the device bounce buffer")                                          \
    X(STAGED, staged, "through shared memory registered with CUDA")                                \
    X(SELF, self, "within this process")                                                           \
    X(UCX, ucx, "over UCX")

/* X(name, is a level rather than a count, description) */
#define SMIPC_EVENTS(X)                                                                            \
    X(ipc_pulls, false, "CUDA IPC copies made as the receiver")                                    \
    X(ipc_pushes, false, "CUDA IPC copies made as the sender")                                     \
    X(ipc_takeovers, false, "CUDA IPC copies made because the preferred end was outside MPI")      \
    X(uct_sends, false, "messages of the UCX lane that were sent on UCT directly")                 \
    X(ipc_fins, false, "control messages that told senders of pulls, many at a time")              \
    X(direct_collectives, false, "collectives done on the GPUs of one node")                       \
    X(scratch_collectives, false, "those in which this rank's data went through scratch memory")   \
    X(hierarchical_collectives, false, "collectives done on the GPUs of several nodes")            \
    X(staged_collectives, false, "collectives whose device data was staged in host memory")        \
    X(cpu_reductions, false, "reductions made by the CPU because no kernel could run")             \
    X(rma_direct, false, "one-sided operations that this rank, their origin, carried out")         \
    X(rma_delegated, false, "those that it left to the GPU's owner")                               \
    X(rma_by_target, false, "those that it left to their target, for want of a mapping")           \
    X(rma_served, false, "one-sided operations carried out for other ranks")                       \
    X(rma_gpu_accumulates, false, "accumulates given to the reduction kernel")                     \
    X(kernel_launches, false, "launches of copy and reduction kernels")                            \
    X(kernel_withdrawals, false, "batches moved to DMA because their kernel found no room")        \
    X(waiter_launches, false, "copy kernels launched ahead by a rank that waited in MPI")          \
    X(waiter_leads, false, "those of them that were launched behind a stream of the program's")    \
    X(waiter_copies, false, "copies made by waiting kernels")                                      \
    X(stream_messages, false, "sends and receives enqueued, those of collectives included")        \
    X(stream_launches, false, "kernels enqueued for them; replays of a graph do not count")        \
    X(stream_staged, false, "large ones that were not fetched in place, with replays")             \
    X(stream_jobs, false, "steps of theirs that the progress thread or an MPI call has done")      \
    X(stream_overruns, false, "waits of freed communicators that ran out of sleeps, and polled")   \
    X(engine_copies, false, "GPU copies made by driver calls instead of a kernel")                 \
    X(gdrcopy_copies, false, "GPU copies made by the CPU, through GDRCopy")                        \
    X(gpudirect_flushes, false, "flushes of what a network card has written to the GPU")           \
    X(export_hits, false, "uses of an allocation that was in the export cache")                    \
    X(export_misses, false, "allocations entered into the export cache")                           \
    X(import_hits, false, "uses of a peer's allocation that was already mapped")                   \
    X(import_misses, false, "allocations of other ranks mapped")                                   \
    X(import_evictions, false, "mappings closed to stay within the cache limits")                  \
    X(import_revocations, false, "mappings closed because the owner freed the memory")             \
    X(import_entries, true, "mappings now open")                                                   \
    X(import_bytes, true, "bytes now mapped")                                                      \
    X(unexpected_bytes_peak, true, "most memory ever held by unmatched eager messages")            \
    X(fallback_no_handle, false, "device buffers that have no cudaIpc handle or descriptor")       \
    X(fallback_hidden_gpu, false, "buffers not mapped because their GPU is hidden or unreachable") \
    X(fallback_ipc_open, false, "buffers not mapped because their handle would not open")          \
    X(fallback_bounce, false, "fragments staged for want of a device bounce buffer")               \
    X(fallback_coll_pinned, false, "collectives through pinned memory, for want of a mapping")     \
    X(fallback_coll_host_memory, false, "collectives staged because a rank passed host memory")    \
    X(fallback_coll_operator, false, "reductions staged for an operator or type that GPUs lack")   \
    X(fallback_coll_communicator, false, "collectives staged for their kind of communicator")      \
    X(fallback_coll_form, false, "collectives staged for their call, size or layout")              \
    X(fallback_no_hooks, true, "kinds of the program's CUDA calls that smipc cannot hear")         \
    X(fallback_single_copy, false, "times that process_vm_readv or process_vm_writev was denied")  \
    X(fallback_no_shared_memory, false, "ranks of this node that share no memory with this one")

typedef enum smipc_path {
#define SMIPC_PATH_ENUMERATOR(constant, name, how) SMIPC_PATH_##constant,
    SMIPC_PATHS(SMIPC_PATH_ENUMERATOR) SMIPC_PATH_COUNT,
    SMIPC_PATH_OF_PROTOCOL /* no path: a lane leaves it to each message's protocol */
} smipc_path_t;

typedef struct smipc_counters {
    unsigned long long messages[SMIPC_PATH_COUNT];
    unsigned long long bytes[SMIPC_PATH_COUNT];
#define SMIPC_EVENT_FIELD(name, is_level, description) unsigned long long name;
    SMIPC_EVENTS(SMIPC_EVENT_FIELD)
} smipc_counters_t;

typedef struct smipc_counter_info {
    const char *name;
    const char *description;
    unsigned long long *value;
    bool is_level;
} smipc_counter_info_t;

extern smipc_counters_t smipc_counters;
extern const char *const smipc_path_names[SMIPC_PATH_COUNT];
/* Ends with a NULL name. */
extern const smipc_counter_info_t smipc_counter_table[];

/* Prints the counters that are not zero, and why each fallback happens, to stderr. */
void smipc_counters_print(unsigned rank);

#endif
