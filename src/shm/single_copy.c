#include "config.h"

#include "shm/single_copy.h"

#include "util/counters.h"
#include "shm/segment.h"

#include <string.h>
#include <sys/uio.h>

bool smipc_single_copy_works(int local_rank, bool write)
{
    const smipc_local_rank_t *peer = &smipc_segment.header->ranks[local_rank];
    uint64_t canary = 0;
    const uintptr_t local = (uintptr_t)&canary;

    return smipc_single_copy(local_rank, false, local, peer->canary_address, sizeof(canary)) &&
           canary == peer->canary &&
           (!write ||
            smipc_single_copy(local_rank, true, local, peer->canary_address, sizeof(canary)));
}

bool smipc_single_copy(int local_rank, bool write, uintptr_t local, uintptr_t remote, size_t length)
{
    const pid_t pid = smipc_segment.header->ranks[local_rank].pid;
    const struct iovec here = {(void *)local, length};
    const struct iovec there = {(void *)remote, length};

    if (local_rank == smipc_segment.self) {
        memcpy(write ? there.iov_base : here.iov_base, write ? here.iov_base : there.iov_base,
               length);
        return true;
    }

    const bool is_copied = (write ? process_vm_writev : process_vm_readv)(pid, &here, 1, &there, 1,
                                                                          0) == (ssize_t)length;

    smipc_counters.fallback_single_copy += is_copied ? 0 : 1;
    return is_copied;
}
