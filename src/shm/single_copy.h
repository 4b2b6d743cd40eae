/* Copies between the host memory of two processes, by process_vm_readv and process_vm_writev. */
#ifndef SMIPC_SHM_SINGLE_COPY_H
#define SMIPC_SHM_SINGLE_COPY_H

#include "util/base.h"

/* Finds out by trying. A PID from another namespace may name a stranger, so this reads first. */
bool smipc_single_copy_works(int local_rank, bool write);

/* False, and counted as a fallback, if the kernel refuses any part. */
bool smipc_single_copy(int local_rank, bool write, uintptr_t local, uintptr_t remote,
                       size_t length);

#endif
