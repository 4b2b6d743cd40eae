/* The timing and size constants, which pml_smipc_tuning overrides by name. The defaults were
 * measured on an H200 on PCIe 5. A value within its range changes speed and memory use,
 * not bytes. */
#ifndef SMIPC_UTIL_TUNING_H
#define SMIPC_UTIL_TUNING_H

#include "util/base.h"

/* X(name, unit, default, least, most, reason). A TIME is held in nanoseconds, and a RATE in bytes
 * a microsecond. tuning.c defines the multipliers. */
/* clang-format off */
#define SMIPC_TUNING(X)                                                                            \
    /* Progress */                                                                                 \
    X(spins_before_yield, COUNT, 8192, 1, GIB,                                                     \
      "idle progress calls before a blocking call yields the CPU, which another job may share")    \
    X(own_progress_spins, COUNT, 32, 0, KIB,                                                       \
      "progress calls in MPI_Recv that skip Open MPI's other components, which delay a message")   \
    X(free_list_length, COUNT, 512, 0, MIB,                                                        \
      "spare objects kept of each kind, since transfers are too large for malloc's fast bins")     \
    /* The progress thread */                                                                      \
    X(thread_nap_min, TIME, 10 * US, US, 100 * MS,                                                 \
      "its nap while things happen; a shorter one would leave the program none of the core")       \
    X(thread_nap_max, TIME, 320 * US, US, 100 * MS,                                                \
      "its nap while nothing does, or the program polls; each waking interrupts the program")      \
    X(thread_alert_time, TIME, 500 * US, 0, S,                                                     \
      "how long after an event its naps stay short, for the peer's answer or the GPU's")           \
    X(thread_spin, TIME, 15 * US, 0, S,                                                            \
      "how long it polls after an event without a nap; a small batch of copies ends sooner")       \
    X(thread_burst, TIME, 200 * US, 0, S,                                                          \
      "how long it polls at most between naps, since the program may be waiting for the lock")     \
    X(thread_linger, TIME, 100 * MS, 0, HOUR,                                                      \
      "how long it goes on napping without work, so that the next operation need not wake it")     \
    /* The shm lane */                                                                             \
    X(ring_budget, BYTES, 4 * MIB, 0, 64 * MIB,                                                    \
      "all the rings into one rank, unless the eager limit needs more")                            \
    X(ring_size_min, BYTES, 32 * KIB, 4 * KIB, MIB,                                                \
      "a ring at any number of ranks, so that a burst of sends fits")                              \
    X(ring_size_max, BYTES, 512 * KIB, 4 * KIB, 16 * MIB,                                          \
      "a ring at few ranks; a larger one only fills the caches")                                   \
    X(poll_batch, COUNT, 120, 1, MIB,                                                              \
      "messages taken from one ring in a call, so that no sender starves the others; one copy "    \
      "kernel takes this many")                                                                    \
    X(burst_length, COUNT, 8, 1, MIB,                                                              \
      "messages in a row after which a rank tells the others that it stays in MPI")                \
    X(burst_gap, TIME, 1500, 0, MS,                                                                \
      "wait for the next message of a burst, since a launch takes as long as twenty of them")      \
    X(burst_message_max, BYTES, MIB, 0, GIB,                                                       \
      "largest device receive worth that wait; a larger copy outlasts a launch of its own")        \
    X(fd_passing_timeout, TIME, 60 * S, S, HOUR,                                                   \
      "wait for earlier ranks to fetch the segment's descriptor, which counts against "            \
      "RLIMIT_NOFILE until then")                                                                  \
    /* The UCX lane */                                                                             \
    X(ucx_known_allocations, COUNT, 4096, 1, MIB,                                                  \
      "device allocations remembered as given to UCX; a forgotten one is registered anew")         \
    X(ucx_direct, COUNT, 1, 0, 2,                                                                  \
      "0 leaves every message whole and to UCP; 2 takes TCP for a fast network, for tests")        \
    X(ucx_direct_after, COUNT, 1024, 1, GIB,                                                       \
      "messages in bursts before a peer gets a connection on UCT, which takes memory and polling") \
    X(ucx_direct_peers, COUNT, 64, 0, MIB,                                                         \
      "peers that get one; each may cost the network card a queue pair")                           \
    X(ucx_direct_max, BYTES, 2 * KIB, 0, 64 * KIB,                                                 \
      "largest message on it; UCP can send a larger one without copying it")                       \
    X(ucx_eager_piece, BYTES, 8 * KIB, KIB, MIB,                                                   \
      "piece of a long eager message; UCP would put a larger one together in memory of its own")   \
    X(ucx_device_eager_max, BYTES, 8 * KIB, 0, MIB,                                                \
      "largest lone device message that UCX reads itself; it may wait for a copy for each 8 KiB")  \
    X(ucx_lookup_timeout, TIME, 120 * S, S, HOUR,                                                  \
      "wait for a process of another job to publish its address")                                  \
    X(ucx_disconnect_grace, TIME, S, S, HOUR,                                                      \
      "wait before a broken connection counts as a death; its orderly end can be noticed late")    \
    X(ucx_close_timeout, TIME, 10 * S, S, HOUR,                                                    \
      "wait in MPI_Finalize for a connection to close; another job may be computing")              \
    /* Protocols */                                                                                \
    X(stall_timeout, TIME, 500 * MS, MS, HOUR,                                                     \
      "time in MPI without a message taken from a rank that is out of credit, before it gets more") \
    X(copy_budget, BYTES, MIB, KIB, GIB,                                                           \
      "host data copied in one progress call, after which the rings are served again")             \
    X(single_copy_piece_min, BYTES, 16 * KIB, 4 * KIB, GIB,                                        \
      "smallest piece that an end claims; a smaller one is not worth its system call")             \
    X(single_copy_piece_max, BYTES, 512 * KIB, 4 * KIB, GIB,                                       \
      "largest such piece, so that both CPUs get a share and finish together")                     \
    X(inline_fragment_max, BYTES, 32 * KIB, KIB, MIB,                                              \
      "largest fragment in a ring, so that reading overlaps with writing")                         \
    X(staged_fragment_min, BYTES, 64 * KIB, 4 * KIB, 2 * MIB,                                      \
      "smallest staged fragment; a smaller one is not worth its driver call")                      \
    X(staged_fragment_max, BYTES, 512 * KIB, 4 * KIB, 2 * MIB,                                     \
      "largest staged fragment, so that the copies into and out of host memory overlap")           \
    X(issue_budget, BYTES, 256 * KIB, KIB, GIB,                                                    \
      "data staged in one progress call; a batch of GPU copies ends as one, so more would keep "   \
      "the receiver from starting")                                                                \
    X(pack_step, BYTES, MIB, 4 * KIB, 2 * MIB,                                                     \
      "pinned memory through which a device buffer is packed for a buffered send")                 \
    X(bounce_fragment_max, BYTES, 16 * MIB, 64 * KIB, 32 * MIB,                                    \
      "largest fragment in the bounce buffer; two of them fill one of its blocks")                 \
    X(device_eager_delay, TIME, MS, 0, S,                                                          \
      "wait for the receive of a small device message that could go by IPC, before it goes "       \
      "eagerly")                                                                                   \
    X(device_eager_timeout, TIME, 100 * US, 0, S,                                                  \
      "wait for promised eager data from a rank outside MPI, before its buffer is mapped instead") \
    X(pool_min_uses, COUNT, 8, 1, GIB,                                                             \
      "uses of an allocation from a pool before it is mapped, which costs ten bounced messages")   \
    X(pool_min_bytes, BYTES, 128 * MIB, 0, 1024 * GIB, "or the bytes that it has carried by then") \
    X(descriptor_window, COUNT, 8, 1, KIB,                                                         \
      "descriptors asked of a peer at once; all of a user's in flight count against ulimit -n")    \
    X(descriptor_retry, TIME, MS, 0, S, "pause before asking again for one that could not pass")   \
    X(descriptor_tries, COUNT, 100, 1, MIB, "such tries in a row before transfers go another way") \
    X(descriptor_wait, TIME, 100 * MS, MS, 60 * S,                                                 \
      "how long the cache's limits spare a mapping while its transfer waits for further ones")     \
    X(descriptors_kept, COUNT, 256, 0, MIB,                                                        \
      "descriptors of VMM mappings that a rank keeps open if it hears no frees")                   \
    X(ipc_owner_timeout, TIME, 300 * US, 0, S,                                                     \
      "wait for the other end to make an IPC copy; the two may disagree on who owns the GPU")      \
    X(fence_timeout, TIME, 200 * MS, 0, 60 * S,                                                    \
      "wait in a barrier to close mappings; that needs the program's kernels to end, and they "    \
      "may be waiting for the barrier")                                                            \
    /* Collectives */ \
    X(coll_window, BYTES, 8 * MIB, 48 * KIB, 12 * MIB, \
      "what a rank passes through scratch memory in one round; its copy outlasts the launches") \
    X(coll_replicate_max, BYTES, 2 * MIB, 0, GIB, \
      "all ranks' operands in scratch, up to which each reduces for itself and spares a copy") \
    X(coll_round_cost, BYTES, 4 * MIB, KIB, GIB,                                                   \
      "what NVLink carries in the time that a further round takes to launch and to end")           \
    X(coll_doubling_max, BYTES, MIB, 0, 1024 * GIB,                                                \
      "a reduction across nodes up to which fewer steps are worth more than fewer bytes")          \
    X(coll_staged_warning, BYTES, MIB, 0, 1024 * GIB, \
      "a collective from which staging costs enough to be worth a warning") \
    X(rma_in_flight, COUNT, 480, 1, MIB,                                                           \
      "one-sided operations under way to one target; each progress call looks at all")             \
    X(rma_atomics_per_lock, COUNT, 64, 1, MIB,                                                     \
      "accumulates on one target before another process gets a chance")                            \
    X(rma_tables, COUNT, 64, 0, 64 * KIB,                                                          \
      "tables of other ranks' target datatypes that are kept; they are searched one by one")       \
    X(rma_launch_size, BYTES, MIB, 0, 1024 * GIB,                                                  \
      "a put or get from which its copy starts within the call, and shares no launch")             \
    X(rma_cpu_max, BYTES, 4 * KIB, 0, GIB,                                                         \
      "an accumulate that the CPU does sooner than a further launch or a switch")                  \
    X(rma_scratch_max, BYTES, 8 * MIB, 4 * KIB, 32 * MIB,                                          \
      "device memory for an operand that the reduction kernel cannot take as it is")               \
    X(host_reduce_step, BYTES, 256 * KIB, 4 * KIB, 2 * MIB, \
      "pinned memory for each rank's operand while the CPU reduces") \
    X(host_reduce_latency, TIME, 15 * US, 0, S, \
      "what each rank adds to a reduction on the CPU; the wait for a kernel grows with that") \
    X(host_reduce_rate, RATE, 5000, 1, GIB,                                                        \
      "how fast such a reduction takes in one rank's operand")                                     \
    /* Who owns the GPU */                                                                         \
    X(launch_time, TIME, 2500, 0, 2500,                                                            \
      "a gap between MPI calls in which no kernel can have been launched; a longer one would let " \
      "the program's kernels go unnoticed")                                                        \
    X(owner_time, TIME, 60 * US, 0, S,                                                             \
      "a gap after which a rank counts as the GPU's owner; none takes it, runs a kernel and "      \
      "returns sooner")                                                                            \
    X(away_time, TIME, 30 * US, 0, S,                                                              \
      "silence after which a rank counts as outside MPI; longer than smipc's own driver calls")    \
    X(heartbeat, TIME, 2 * US, 0, MS,                                                              \
      "how often a rank says that it is in MPI; each time costs its readers a cache miss")         \
    X(stay_time, TIME, 300 * US, 0, S,                                                             \
      "how long a rank that serves a burst counts as in MPI without saying so")                    \
    X(pushes_per_switch, COUNT, 256, 1, GIB,                                                       \
      "pushes in a row to one rank after which it is given the GPU, since pulls overlap better")   \
    /* The costs that choose a copy engine. Only their proportions matter. */                      \
    X(switch_cost, TIME, 140 * US, 0, S, "moving the GPU to another process, without MPS")         \
    X(kernel_cost, TIME, 9 * US, 0, S, "a batch by kernel, until its flag is seen")                \
    X(waiter_cost, TIME, 3 * US, 0, S, "the same by a kernel that is waiting for it")              \
    X(idle_check_cost, TIME, 4 * US, 0, S, "asking whether the program's kernels have ended")      \
    X(dma_batch_cost, TIME, 4 * US, 0, S, "a batch by DMA, apart from its copies")                 \
    X(dma_call_cost, TIME, 3 * US, 0, S, "each of its driver calls")                               \
    X(dma_row_cost, TIME, 4, 0, MS, "each row of a strided DMA copy")                              \
    X(dma_rate, RATE, 50000, 1, GIB, "DMA across the bus")                                         \
    /* Copy engines */                                                                             \
    X(dma_size_min, BYTES, 128 * KIB, 0, GIB,                                                      \
      "copies that leave or enter the GPU gain nothing from a kernel from this size on")           \
    X(dma_upload_min, BYTES, 64 * KIB, 0, GIB,                                                     \
      "the driver makes a smaller plain upload on the compute units, so it is given as two rows")  \
    X(detour_size, BYTES, MIB, 4 * KIB, 2 * MIB,                                                   \
      "pinned memory through which DMA copies within a GPU")                                       \
    X(blocks_per_multiprocessor, COUNT, 8, 1, 64,                                                  \
      "largest grid of a kernel; eight blocks of 256 threads fill a multiprocessor")               \
    X(early_launch_size, BYTES, 24 * MIB, 0, 1024 * GIB,                                           \
      "a burst that holds this much is launched before its end; the copy outlasts a launch")       \
    X(kernel_wait_max, TIME, 10 * MS, 0, S,                                                        \
      "longest wait for the program's kernels before a copy; they may be waiting for the message") \
    X(kernel_start_timeout, TIME, 50 * US, 0, S,                                                   \
      "wait for a kernel to find room, before its copies are moved to DMA")                        \
    X(kernel_patience, COUNT, 32, 0, MIB,                                                          \
      "where DMA would take longer than that, the wait grows by this many times the difference")   \
    X(kernel_stuck_timeout, TIME, 200 * MS, 0, HOUR,                                               \
      "the least such wait for a layout that DMA takes stride by stride")                          \
    X(idle_check_timeout, TIME, 30 * US, 0, S,                                                     \
      "wait for an event to show an idle context, where the work can also be done later")          \
    X(proof_timeout, TIME, 200 * MS, MS, 60 * S,                                                   \
      "wait for the kernel of the test copy to another GPU; until one has run, messages are staged")\
    X(blocked_warning, TIME, 10 * S, MS, HOUR,                                                     \
      "wait for kernels that smipc could not see, before it says so")                              \
    X(slow_wait_warning, TIME, S, 0, HOUR,                                                         \
      "all the waits for the default stream, before smipc says how to avoid them")                 \
    X(module_retry_min, TIME, 10 * MS, 0, HOUR,                                                    \
      "wait before kernels that did not load are tried again; it doubles each time")               \
    X(module_retry_max, TIME, S, 0, HOUR, "the longest such wait, for a cause that can pass")      \
    X(health_check_interval, TIME, MS, 0, S,                                                       \
      "how often a batch in flight is checked for a fault, which never raises its flag")           \
    /* Links between GPUs */                                                                       \
    X(assume_pcie, COUNT, 0, 0, 1,                                                                 \
      "takes every link for PCIe, whatever the driver says")                                       \
    X(nvlink_speedup, COUNT, 8, 1, KIB,                                                            \
      "how many times as much data NVLink carries as PCIe, in the time of a driver call")          \
    X(pcie_push_min, BYTES, 64 * KIB, 0, 1024 * GIB,                                               \
      "data that is written over PCIe from this size on; a read needs no word from the receiver")  \
    X(pcie_strided_push_min, BYTES, 4 * KIB, 0, 1024 * GIB,                                        \
      "the same for a strided source, each of whose blocks would be a read of its own")            \
    X(open_retry, TIME, 100 * MS, 0, HOUR,                                                         \
      "wait before a handle that did not open is tried again; a try can take milliseconds")        \
    /* GDRCopy. Its costs are estimates, which no machine with it has yet confirmed. */            \
    X(gdrcopy, COUNT, 1, 0, 2,                                                                     \
      "0 never uses it; 2 runs its code on UCX's cuda_copy, which is slow and serves for tests")   \
    X(gdrcopy_write_cost, TIME, 200, 0, S, "each write of the CPU's to the GPU")                   \
    X(gdrcopy_write_rate, RATE, 6000, 1, GIB, "its bytes")                                         \
    X(gdrcopy_read_cost, TIME, 900, 0, S, "each read, and the one that ends a batch of writes")    \
    X(gdrcopy_read_rate, RATE, 500, 1, GIB, "its bytes")                                           \
    X(gdrcopy_min_uses, COUNT, 16, 1, GIB,                                                         \
      "copies in a page before it is mapped for the CPU, which costs as much as they would save")  \
    X(gdrcopy_pages, COUNT, 256, 1, MIB,                                                           \
      "pages of 64 KiB that a rank keeps so mapped; some GPUs can map only 256 MiB in all")        \
    /* The waiting kernel */                                                                       \
    X(waiter_batch_max, BYTES, 128 * KIB, 0, 16 * MIB,                                             \
      "largest batch for its one block; a launch of many blocks is faster from there on")          \
    X(waiter_lead, TIME, 8 * US, 0, S,                                                             \
      "a program that waits this soon after a receive gets its kernel at that receive")            \
    X(waiter_cover, TIME, 8 * US, 0, S,                                                            \
      "a program's wait for its stream that lasts this long hides the launch of that kernel")      \
    X(waiter_delay, TIME, 25 * US, 0, S,                                                           \
      "silence before a rank launches one after news; its peer is probably making the copies")     \
    X(waiter_timeout, TIME, 15 * US, 0, S,                                                         \
      "how long it stays without work, in a place that a kernel of the program's may need")        \
    X(waiter_linger, TIME, 2 * US, 0, S,                                                           \
      "how long it outlasts a wait, in a program that goes straight on to the next")               \
    X(waiter_lifetime, TIME, 500 * US, 0, S,                                                       \
      "how long it stays at most, and so can hold up another thread's cudaDeviceSynchronize")      \
    X(waiter_backoff_max, COUNT, 127, 0, MIB,                                                      \
      "most waits without one after kernels that have ended unused")                               \
    /* Stream-ordered calls */                                                                     \
    X(stream_buffer, BYTES, 32 * MIB, 0, GIB,                                                      \
      "device memory of a communicator for large messages; its collectives take half as much again")\
    X(stream_timeout, TIME, 600 * S, MS, 1000 * HOUR,                                              \
      "how long a stream waits without news from its peers, before smipc warns of it")             \
    X(stream_stray_timeout, TIME, 2 * S, 100 * MS, 1000 * HOUR, \
      "a receive that waits twice so long while an ordinary message would fit it fails its stream") \
    X(stream_line_limit, BYTES, 64 * KIB, 0, 64 * KIB, \
      "a reduction in a stream up to this size sends its operands instead of mapping them") \
    X(stream_helper_patience, TIME, 50 * US, 0, MS, \
      "how long most blocks of a large wait poll, beyond the time that they would save") \
    X(stream_loan_retry, TIME, 10 * MS, 0, HOUR, \
      "between tries to map a peer's buffer for a stream, while a stale mapping is in the way") \
    X(stream_spare_sleeps, COUNT, 16, 0, 4096,\
      "launches that a wait spends so as not to poll if a peer has yet to map its buffers") \
    X(stream_poke_delay, TIME, 200 * US, 0, HOUR, \
      "time in other MPI calls before enqueued requests start without their wait") \
    X(stream_poke_interval, TIME, 4 * MS, 0, HOUR, \
      "the longest time between the kernels that then move those requests on") \
    X(stream_hold, COUNT, 1, 0, 1,                                                                 \
      "stream waits behind each call; without one, a stream that fails goes on with stale data")   \
    X(stream_abort_delay, TIME, 3 * S, 0, HOUR,                                                    \
      "time for the launcher to end the job with a failed peer's status, before a stream does")    \
    X(stream_exit_grace, TIME, 200 * MS, 0, HOUR,                                                  \
      "wait in exit for a stream's peers; a launcher's SIGKILL may follow within a second")        \
    X(stream_orphan_timeout, TIME, 3 * S, 100 * MS, 1000 * HOUR,                                   \
      "how long a process that ends waits for its kernels to stop polling")                        \
    X(stream_exit_timeout, TIME, 10 * S, 100 * MS, 1000 * HOUR,                                    \
      "time for the exit handlers after that, which may be waiting for a stream that is held")     \
    X(stream_watch_interval, TIME, 20 * MS, MS, 50 * MS,                                           \
      "how often the watchdog looks for peers that have died, and streams that have failed")       \
    /* Partitioned messages */                                                                     \
    X(part_burst, TIME, 10 * US, 0, S,                                                             \
      "after a message, for so long the partitions that the host makes ready only collect")        \
    X(part_patience, TIME, 500 * US, 0, S,                                                         \
      "a kernel's wait for the receiver's start, before it leaves a partition to the host")        \
    X(part_look_interval, TIME, 30 * US, 0, MS,                                                    \
      "between a waiting kernel's looks at host memory, where partitions usually come directly")   \
    X(part_link_timeout, TIME, 2 * S, 0, HOUR,                                                     \
      "for mapping the other end's memory, before the hosts carry the request's partitions")       \
    X(part_match_warning, TIME, 30 * S, MS, 1000 * HOUR,                                           \
      "how long MPIX_Prequest_create waits for the other end, before smipc warns of it")           \
    /* Giving memory back */                                                                       \
    X(reclaim_interval, TIME, 100 * MS, 0, 60 * S,                                                 \
      "how often progress looks for freed allocations, in case no hook has heard the free")        \
    X(sweep_step, COUNT, 32, 1, MIB, "exports checked each time, at one driver call each")         \
    X(barrier_sweep, COUNT, 8, 1, GIB, "the most in an MPI_Barrier, the larger more often")        \
    X(barrier_sweep_time, TIME, 5 * US, 0, S,                                                      \
      "time since the last barrier for each check after the first; freeing takes longer")          \
    X(withheld_share, COUNT, 16, 1, MIB,                                                           \
      "a collective waits for peers to unmap freed memory from one part in this many of the free") \
    X(unmap_timeout, TIME, 400 * US, 0, S,                                                         \
      "wait for an idle context in order to close mappings; it may sit through a switch")          \
    X(unmap_interval, TIME, 5 * MS, 0, S,                                                          \
      "between such tries while the program's kernels run")                                        \
    X(stale_mapping_timeout, TIME, 50 * MS, 0, S,                                                  \
      "wait to close a stale mapping that is in a new one's way, before the message is staged")    \
    X(bounce_lifetime, TIME, S, 0, HOUR,                                                           \
      "how long an unused bounce buffer is kept, since freeing it needs an idle context")          \
    X(bounce_share, COUNT, 8, 1, MIB,                                                              \
      "the bounce buffer takes at most one part in this many of the free device memory")           \
    X(finalize_timeout, TIME, S, 0, HOUR,                                                          \
      "wait in MPI_Finalize for the program's kernels, before smipc's CUDA objects are left")
/* clang-format on */

typedef struct smipc_tuning {
#define SMIPC_TUNING_FIELD(name, unit, initial, least, most, reason) uint64_t name;
    SMIPC_TUNING(SMIPC_TUNING_FIELD)
} smipc_tuning_t;

extern smipc_tuning_t smipc_tuning;

/* Sets the defaults, and then what a list such as "away_time=50us,detour_size=2m" says. False
 * after saying what is wrong. */
bool smipc_tuning_set(const char *overrides);

#endif
