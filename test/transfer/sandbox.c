/* Preloaded to make a rank behave as in a container.
 *
 * TEST_DENY_SINGLE_COPY=N  process_vm_readv and process_vm_writev fail on ranks N and above.
 * TEST_DENY_AFTER=N        but only once N calls have succeeded.
 * TEST_ISLAND_SIZE=N       smipc's sockets reach only the ranks of the same group of N. */
#include "config.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static long number(const char *name)
{
    const char *text = getenv(name);

    return text != NULL ? strtol(text, NULL, 10) : -1;
}

static bool deny_single_copy(void)
{
    static _Atomic long calls;
    const long first = number("TEST_DENY_SINGLE_COPY");

    if (first < 0 || number("OMPI_COMM_WORLD_RANK") < first ||
        calls++ < number("TEST_DENY_AFTER")) {
        return false;
    }
    errno = EPERM;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags)
{
    return deny_single_copy()
               ? -1
               : NEXT(process_vm_readv)(pid, local, local_count, remote, remote_count, flags);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *local, unsigned long local_count,
                          const struct iovec *remote, unsigned long remote_count,
                          unsigned long flags)
{
    return deny_single_copy()
               ? -1
               : NEXT(process_vm_writev)(pid, local, local_count, remote, remote_count, flags);
}

/* Gives each island abstract names of its own, as a network namespace does. */
static const struct sockaddr *on_island(const struct sockaddr *address, socklen_t length,
                                        struct sockaddr_un *copy)
{
    static const char prefix[] = "\0smipc";
    const long size = number("TEST_ISLAND_SIZE");

    if (size <= 0 || length < offsetof(struct sockaddr_un, sun_path) + sizeof(prefix) ||
        length > sizeof(*copy) || address->sa_family != AF_UNIX) {
        return address;
    }
    memcpy(copy, address, length);
    if (memcmp(copy->sun_path, prefix, sizeof(prefix) - 1) == 0) {
        copy->sun_path[sizeof(prefix) - 1] = (char)('A' + number("OMPI_COMM_WORLD_RANK") / size);
    }
    return (const struct sockaddr *)copy;
}

int bind(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    struct sockaddr_un copy;

    return NEXT(bind)(descriptor, on_island(address.__sockaddr__, length, &copy), length);
}

int connect(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    struct sockaddr_un copy;

    return NEXT(connect)(descriptor, on_island(address.__sockaddr__, length, &copy), length);
}

ssize_t sendmsg(int descriptor, const struct msghdr *message, int flags)
{
    struct msghdr moved = *message;
    struct sockaddr_un copy;

    if (moved.msg_name != NULL) {
        moved.msg_name = (void *)on_island(moved.msg_name, moved.msg_namelen, &copy);
    }
    return NEXT(sendmsg)(descriptor, &moved, flags);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
