#include "config.h"

#include "gpu/cuda/driver/mps.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MPS_ENABLED_ATTRIBUTE = 133, /* named by CUDA 12.3 and later */
    LINE_SIZE = 256              /* a socket's path has 108 bytes at most */
};

static const char socket_name[] = "/control";

/* For a line of /proc/net/unix, which ends with the path as the daemon has spelt it. */
static bool names_file(char *line, const struct stat *file)
{
    struct stat found;

    line[strcspn(line, "\n")] = '\0';

    const char *path = strstr(line, " /");

    return path != NULL && strcmp(strrchr(path, '/'), socket_name) == 0 &&
           stat(path + 1, &found) == 0 && found.st_dev == file->st_dev &&
           found.st_ino == file->st_ino;
}

/* A daemon that was killed leaves its socket's file behind, so the kernel's list has the last word.
 * Connecting would tell too, but the daemon would take that for a client. */
bool smipc_mps_has_daemon(void)
{
    const char *folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
    char path[PATH_MAX];
    struct stat file;

    if (snprintf(path, sizeof(path), "%s%s", folder != NULL ? folder : "/tmp/nvidia-mps",
                 socket_name) >= (int)sizeof(path) ||
        stat(path, &file) != 0 || (file.st_uid != geteuid() && file.st_uid != 0)) {
        return false;
    }

    FILE *sockets = fopen("/proc/net/unix", "re");
    char line[LINE_SIZE];
    bool is_listed = false;

    while (sockets != NULL && !is_listed && fgets(line, sizeof(line), sockets) != NULL) {
        is_listed = names_file(line, &file);
    }
    return sockets != NULL && fclose(sockets) == 0 && is_listed;
}

CUresult smipc_mps_query(CUdevice device, bool *has_mps)
{
    int is_enabled = 0;
    const CUresult result = smipc_cuda.cuDeviceGetAttribute(
        &is_enabled, (CUdevice_attribute)MPS_ENABLED_ATTRIBUTE, device);

    if (result == CUDA_ERROR_INVALID_VALUE) {
        *has_mps = smipc_mps_has_daemon();
        return CUDA_SUCCESS;
    }
    *has_mps = is_enabled != 0;
    return result;
}
