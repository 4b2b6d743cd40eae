/*
 * Shareable descriptors. Each is one end of a socket pair that holds its meaning, for any number of
 * imports. The exporter keeps the other end, and with it the memory, until it notices that nobody
 * can read any more.
 */
#include "config.h"

#include "fakecuda/driver.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct outstanding {
    int writing_end;
    void *anchor;
    struct outstanding *next;
};

static struct outstanding *outstanding;

CUresult fake_descriptor_export(struct fake_shared shared, CUmemAllocationHandleType type,
                                void *descriptor)
{
    int ends[2];
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    if (write(ends[1], &shared, sizeof(shared)) != sizeof(shared)) {
        fake_abort("cannot write to a new socket");
    }
    struct outstanding *const entry = fake_allocate(sizeof(*entry));
    *entry = (struct outstanding){
        ends[1], shared.size != 0 ? fake_segment_attach(shared.segment) : NULL, outstanding};
    outstanding = entry;
    *(int *)descriptor = ends[0];
    return CUDA_SUCCESS;
}

CUresult fake_descriptor_import(void *descriptor, CUmemAllocationHandleType type,
                                struct fake_shared *shared)
{
    return type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
                   recv((int)(intptr_t)descriptor, shared, sizeof(*shared), MSG_PEEK) ==
                       sizeof(*shared)
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
}

void fake_descriptors_reap(void)
{
    for (struct outstanding **link = &outstanding; *link != NULL;) {
        struct outstanding *const entry = *link;
        struct pollfd readers_gone = {.fd = entry->writing_end};
        if (poll(&readers_gone, 1, 0) != 1) {
            link = &entry->next;
            continue;
        }
        if (entry->anchor != NULL) {
            fake_segment_release(entry->anchor);
        }
        if (close(entry->writing_end) != 0) {
            fake_abort("a descriptor of the driver's has been closed");
        }
        *link = entry->next;
        free(entry);
    }
}
