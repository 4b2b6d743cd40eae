/*
 * A libcuda.so.1 for tests on machines with no GPU. It takes the least convenient behaviour that
 * CUDA's rules allow, and aborts with a line on stderr where the real driver's is undefined.
 *
 * Environment:
 *   FAKECUDA_DEVICES      GPUs in the machine, 0 to 8 (1). CUDA_VISIBLE_DEVICES takes indices.
 *   FAKECUDA_PEER_ACCESS  0 if the GPUs cannot reach each other (1).
 *   FAKECUDA_LINKS        what joins them: "switch", with one NVLink for each GPU; "mesh", with one
 *                         for each pair; or "pcie", where a read takes twice as long (switch).
 *   FAKECUDA_MISSING_LINKS  pairs that cannot reach each other, as in "0-1,2-5" (none).
 *   FAKECUDA_PEER_LOSS    1 if copies between GPUs succeed and move nothing; 2 if kernels do (0).
 *   FAKECUDA_HIDDEN_IPC   0 if a hidden GPU's memory does not open, as between containers (1).
 *   FAKECUDA_MPS          1 to say that MPS is running (0).
 *   FAKECUDA_VERSION      of the driver (as cuda.h, 12050 at least). Before that, no
 *                         cuCtxRecordEvent; before 12030, no word of MPS.
 *   FAKECUDA_WIDE_WRITES  0 for GPUs without 64-bit stream memory operations (1).
 *   FAKECUDA_RDMA         1 for GPUs with GPUDirect RDMA; 2 if they cannot flush its writes (0).
 *   FAKECUDA_MEMORY_MIB   memory of each GPU, shared by the ranks of one job (32768).
 *   FAKECUDA_DELAY_US     how long asynchronous work stays undone if nobody waits for it (10).
 *   FAKECUDA_LATE_US      the same for a plain copy or fill that may return early (5000).
 *   FAKECUDA_OVERLAP_US   how long cuMemUnmap and the export of VMM memory let other threads into
 *                         the driver. It aborts if the two meet on one allocation (0).
 *   FAKECUDA_THREADS      the most threads that a block gets, a power of two (64 for a block
 *                         of over 256, else 8).
 *   FAKECUDA_SEED         of the order in which they run between barriers (1).
 *   FAKECUDA_FAIL         a comma-separated list of NAME[:N[+][:ERROR]]. The Nth call of NAME
 *                         fails, with + also the later ones, without N all. NAME has no _v2
 *                         suffix. ERROR is a CUresult number (999).
 *   FAKECUDA_FAIL_RANK    only this rank of MPI_COMM_WORLD fails (all).
 *   FAKECUDA_FAIL_CALLER  "library" spares, and does not count, the executable's own calls.
 *   FAKECUDA_POLLING_DIR  where each process keeps fakecuda_polling_blocks in a file, polling.PID.
 *                         Once it has ended, anything but 0 there would have been a fault.
 *
 * Tests find the functions below with dlsym.
 */
#ifndef SMIPC_FAKECUDA_H
#define SMIPC_FAKECUDA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How often shared libraries, as opposed to the executable, called name (NULL: any function). */
uint64_t fakecuda_library_calls(const char *name);

/* Names the functions called so far, by index. NULL marks the end. */
const char *fakecuda_called_function(size_t index);

/* Replaces FAKECUDA_FAIL. Occurrences count from now. */
void fakecuda_fail(const char *rules);

/* While they are suspended no call fails, and none counts as the library's or as an occurrence. */
void fakecuda_suspend_failures(bool suspend);

/* How often kernels have paused in a loop that polls for more than their own blocks. */
uint64_t fakecuda_kernel_pauses(void);
/* The blocks that are in such a pause now. */
uint64_t fakecuda_polling_blocks(void);

/* The distinct IPC handles, and pointers into other processes' pools, that this one has open. */
size_t fakecuda_open_handles(void);

/* The bytes that this process's copies and kernels have moved from one GPU's memory, or the host's,
 * to another's. A kernel's loads go to its own GPU, and its stores come from there. */
#define FAKECUDA_HOST 8
uint64_t fakecuda_bytes_moved(int from, int to);

/* A copy or a kernel that has used links. */
struct fakecuda_transfer {
    uint64_t stream; /* the same for no other of any process */
    int gpu;         /* that made it */
    uint64_t bytes[FAKECUDA_HOST + 1][FAKECUDA_HOST + 1];
};

/* While work is held, it runs only if a thread waits for it. Events of a whole context do not count
 * as work here or in the mark: smipc may keep recording them until the held work has run. */
void fakecuda_hold_work(bool hold);
/* A mark that covers the work so far, and rises with any more. */
uint64_t fakecuda_last_work(void);
/* Runs the work up to a mark. Lists its transfers in order, and returns their number. */
size_t fakecuda_run_work(uint64_t mark, struct fakecuda_transfer *transfers, size_t room);

/* The time of transfers that all start together. A byte takes 1 on an NVLink, and this on PCIe. */
#define FAKECUDA_PCIE_TIME 8
double fakecuda_link_time(const struct fakecuda_transfer *transfers, size_t count);

#endif
