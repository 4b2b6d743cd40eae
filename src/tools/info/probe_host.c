/* What the shared-memory lane needs of the kernel. */
#include "config.h"

#include "tools/info/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    SEGMENT_SIZE = 8 << 20
};

struct invitation {
    pid_t owner;
    uint64_t *address;
};

static const uint64_t token = 0x0123456789abcdef;

void *smipc_probe_map_segment(struct smipc_findings *findings, enum smipc_check_id id, size_t size)
{
    const int file = memfd_create("smipc-info", MFD_CLOEXEC);
    if (file < 0) {
        smipc_conclude_errno(findings, id, "memfd_create");
        return NULL;
    }
    void *segment = MAP_FAILED;
    const char *call = "posix_fallocate";
    errno = posix_fallocate(file, 0, (off_t)size);
    if (errno == 0) {
        call = "mmap";
        segment = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    if (segment == MAP_FAILED) {
        smipc_conclude_errno(findings, id, call);
        segment = NULL;
    }
    close(file);
    return segment;
}

static void try_shared_memory(struct smipc_findings *findings, int channel)
{
    (void)channel;
    void *segment = smipc_probe_map_segment(findings, SMIPC_CHECK_SHARED_MEMORY, SEGMENT_SIZE);
    if (segment != NULL) {
        memset(segment, 1, SEGMENT_SIZE);
        smipc_conclude(findings, SMIPC_CHECK_SHARED_MEMORY, SMIPC_PASSED,
                       "reserved, mapped and wrote %d MiB of a memfd", SEGMENT_SIZE >> 20);
    }
}

static void lend_memory(struct smipc_findings *findings, int channel)
{
    (void)findings;
    /* Lets siblings in under Yama. Without Yama it fails, and is not needed. */
    (void)prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
    uint64_t word = token;
    const struct invitation invitation = {.owner = getpid(), .address = &word};
    smipc_probe_offer(channel, &invitation, sizeof(invitation));
}

static void try_single_copy(struct smipc_findings *findings, int channel)
{
    struct invitation invitation;
    if (!smipc_probe_accept(channel, &invitation, sizeof(invitation))) {
        return;
    }
    uint64_t word = 0;
    const struct iovec local = {.iov_base = &word, .iov_len = sizeof(word)};
    const struct iovec remote = {.iov_base = invitation.address, .iov_len = sizeof(word)};
    if (process_vm_readv(invitation.owner, &local, 1, &remote, 1, 0) < 0) {
        smipc_conclude_errno(findings, SMIPC_CHECK_SINGLE_COPY, "process_vm_readv");
    } else if (process_vm_writev(invitation.owner, &local, 1, &remote, 1, 0) < 0) {
        smipc_conclude_errno(findings, SMIPC_CHECK_SINGLE_COPY, "process_vm_writev");
    } else if (word != token) {
        smipc_conclude(findings, SMIPC_CHECK_SINGLE_COPY, SMIPC_FAILED,
                       "process_vm_readv read the wrong bytes");
    } else {
        smipc_conclude(findings, SMIPC_CHECK_SINGLE_COPY, SMIPC_PASSED,
                       "read and wrote another process's memory");
    }
}

const struct smipc_probe smipc_probe_shared_memory = {
    .owner = try_shared_memory,
    .first_check = SMIPC_CHECK_SHARED_MEMORY,
    .last_check = SMIPC_CHECK_SHARED_MEMORY,
};

const struct smipc_probe smipc_probe_single_copy = {
    .owner = lend_memory,
    .visitor = try_single_copy,
    .first_check = SMIPC_CHECK_SINGLE_COPY,
    .last_check = SMIPC_CHECK_SINGLE_COPY,
};
