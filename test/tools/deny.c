/* Preloaded into smipc-info, refuses the call that DENY names, or with DENY=crash dies in one. */
#include "config.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static bool denied(const char *call)
{
    const char *chosen = getenv("DENY");
    if (chosen == NULL || strcmp(chosen, call) != 0) {
        return false;
    }
    errno = EPERM;
    return true;
}

int memfd_create(const char *name, unsigned int flags)
{
    return denied("memfd_create") ? -1 : (int)syscall(SYS_memfd_create, name, flags);
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                         const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    if (denied("crash")) {
        raise(SIGKILL);
    }
    if (denied("process_vm_readv")) {
        return -1;
    }
    return syscall(SYS_process_vm_readv, pid, lvec, liovcnt, rvec, riovcnt, flags);
}
