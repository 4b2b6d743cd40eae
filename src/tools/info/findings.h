/* What smipc-info learns. It lies in memory that the probes' processes share with the reporter. */
#ifndef SMIPC_INFO_FINDINGS_H
#define SMIPC_INFO_FINDINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    SMIPC_MAX_GPUS = 64,
    SMIPC_TEXT_SIZE = 512
};

enum smipc_check_id {
    SMIPC_CHECK_OPEN_MPI,
    SMIPC_CHECK_PLUGIN,
    SMIPC_CHECK_SHARED_MEMORY,
    SMIPC_CHECK_SINGLE_COPY,
    SMIPC_CHECK_UCX,
    SMIPC_CHECK_UCX_CUDA,
    SMIPC_CHECK_DRIVER,
    SMIPC_CHECK_PEER_ACCESS,
    SMIPC_CHECK_PINNING,
    SMIPC_CHECK_IPC,
    SMIPC_CHECK_HOOKS,
    SMIPC_CHECK_MPS,
    SMIPC_CHECK_COUNT,
};

enum smipc_verdict {
    SMIPC_PENDING,
    SMIPC_PASSED,
    SMIPC_FAILED,  /* it is there, and does not work */
    SMIPC_ABSENT,  /* it is not there, and smipc can do without */
    SMIPC_SKIPPED, /* it could not be tried, or there is no need */
};

struct smipc_check {
    enum smipc_verdict verdict;
    char detail[SMIPC_TEXT_SIZE];
};

struct smipc_gpu_description {
    char name[256];
    char uuid[48];
    size_t memory_bytes;
    int major;
    int minor;
    bool reaches[SMIPC_MAX_GPUS];
};

/* A text is empty, and a number 0, until it is known. */
struct smipc_findings {
    struct smipc_check checks[SMIPC_CHECK_COUNT];
    char open_mpi_version[SMIPC_TEXT_SIZE];
    char open_mpi_library[PATH_MAX];
    char ucx_version[SMIPC_TEXT_SIZE];
    char ucx_library[PATH_MAX];
    char component_dir[PATH_MAX];
    int driver_version;
    int gpu_count;
    struct smipc_gpu_description gpus[SMIPC_MAX_GPUS];
};

/* Gives a check its verdict, unless it has one. */
void smipc_conclude(struct smipc_findings *findings, enum smipc_check_id id,
                    enum smipc_verdict verdict, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Fails a check with the call's name and errno. */
void smipc_conclude_errno(struct smipc_findings *findings, enum smipc_check_id id,
                          const char *call);

#endif
