#include "config.h"

#include "tools/info/report.h"

#include "tools/common/json.h"
#include "tools/info/build.h"

#include <stdio.h>
#include <string.h>

enum {
    JSON_SCHEMA = 1,
    DETAIL_COLUMN = 26,
    TEXT_WIDTH = 80,
    VERSION_SIZE = 24
};

static const char *const verdict_names[] = {
    [SMIPC_PENDING] = "pending", [SMIPC_PASSED] = "ok",       [SMIPC_FAILED] = "failed",
    [SMIPC_ABSENT] = "absent",   [SMIPC_SKIPPED] = "skipped",
};

static const struct {
    const char *name;
    const char *remedy;
} checks[SMIPC_CHECK_COUNT] = {
    [SMIPC_CHECK_OPEN_MPI] =
        {"open-mpi",
         "Rebuild smipc for this Open MPI (configure --with-ompi), or take the other one out of "
         "LD_LIBRARY_PATH."},
    [SMIPC_CHECK_PLUGIN] =
        {"plugin",
         "Run smipc-info from a complete installation (make install). If the file is there, ldd "
         "shows which library it lacks."},
    [SMIPC_CHECK_SHARED_MEMORY] =
        {"shared-memory",
         "Ranks of one node will talk through UCX. Allow memfd_create in the container's seccomp "
         "profile, and check its memory limit and ulimit -f, -n and -v."},
    [SMIPC_CHECK_SINGLE_COPY] =
        {"single-copy",
         "Large host messages will be copied twice, through shared memory. Set the sysctl "
         "kernel.yama.ptrace_scope to 0 or 1, and give a container --cap-add SYS_PTRACE."},
    [SMIPC_CHECK_UCX] =
        {"ucx", "Jobs cannot span nodes. Check UCX_TLS and UCX_NET_DEVICES against ucx_info -d."},
    [SMIPC_CHECK_UCX_CUDA] =
        {"ucx-cuda",
         "GPU messages between nodes will go through host memory. To send them directly, put a "
         "UCX built with --with-cuda in LD_LIBRARY_PATH, and keep cuda_copy in any UCX_TLS."},
    [SMIPC_CHECK_DRIVER] =
        {"driver",
         SMIPC_HAVE_CUDA
             ? "Only host memory will work. Check that nvidia-smi lists a GPU, that "
               "CUDA_VISIBLE_DEVICES does not hide it, that the driver is for CUDA 12 or later, "
               "and "
               "that a container was started with --gpus."
             : "Only host memory will work. Install the CUDA Toolkit and configure smipc with "
               "--with-cuda."},
    [SMIPC_CHECK_PEER_ACCESS] =
        {"peer-access",
         "Messages between the other GPUs will go through host memory. nvidia-smi topo -p2p r "
         "shows why; place the ranks that talk most on GPUs that reach each other."},
    [SMIPC_CHECK_PINNING] =
        {"pinning",
         "Copies between host and GPU memory will be slower. Raise ulimit -l, and in a container "
         "--ulimit memlock=-1."},
    [SMIPC_CHECK_IPC] =
        {"ipc",
         "GPU messages will go through host memory. Run the ranks as one user in one container, "
         "or in containers with --ipc host and --pid host. Ranks that share a GPU need its compute "
         "mode to be Default, or MPS."},
    [SMIPC_CHECK_HOOKS] =
        {"hooks",
         "Results stay right, but threaded programs will be slower, and freed GPU memory will come "
         "back later. Use UCX 1.13 or later, and let the process change its own code (mprotect)."},
    [SMIPC_CHECK_MPS] =
        {"mps",
         "Ranks that share a GPU will take turns on it, which is slow. Start such a job with "
         "smipc-run --mps. Ranks with a GPU each need no MPS."},
};

static const char *remedy_for(const struct smipc_findings *findings, enum smipc_check_id id)
{
    const enum smipc_verdict verdict = findings->checks[id].verdict;
    return verdict == SMIPC_FAILED || verdict == SMIPC_ABSENT ? checks[id].remedy : NULL;
}

/* Empty for 0, which stands for none. */
static const char *cuda_version(int number, char text[VERSION_SIZE])
{
    snprintf(text, VERSION_SIZE, "%d.%d", number / 1000, number % 1000 / 10);
    return number > 0 ? text : "";
}

static const char *or_else(const char *text, const char *instead)
{
    return text[0] != '\0' ? text : instead;
}

static void print_peers(const struct smipc_findings *findings, int from)
{
    const char *separator = "";
    for (int to = 0; to < findings->gpu_count; to++) {
        if (findings->gpus[from].reaches[to]) {
            printf("%s%d", separator, to);
            separator = ", ";
        }
    }
}

/* Starts at the detail column, and returns to it on each new line. */
static void print_wrapped(const char *text)
{
    int column = DETAIL_COLUMN;
    while (*text != '\0') {
        const int length = (int)strcspn(text, " ");
        if (column > DETAIL_COLUMN && column + 1 + length > TEXT_WIDTH) {
            column = printf("\n%*s", DETAIL_COLUMN, "") - 1;
        }
        column += printf("%s%.*s", column > DETAIL_COLUMN ? " " : "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

void smipc_report_text(const struct smipc_findings *findings)
{
    char version[VERSION_SIZE];
    printf("smipc " PACKAGE_VERSION "\n"
           "  Built for  Open MPI " SMIPC_BUILT_OPEN_MPI ", UCX " SMIPC_BUILT_UCX ", CUDA %s\n",
           or_else(cuda_version(SMIPC_BUILT_CUDA, version), "left out"));
    printf("  Plugin in  %s\n", or_else(findings->component_dir, "an unknown place"));
    printf("  Open MPI   %s (%s)\n", findings->open_mpi_version, findings->open_mpi_library);
    printf("  UCX        %s (%s)\n", findings->ucx_version, findings->ucx_library);
    printf("  Driver     %s%s\n", findings->driver_version > 0 ? "for CUDA " : "none",
           cuda_version(findings->driver_version, version));
    for (int i = 0; i < findings->gpu_count; i++) {
        const struct smipc_gpu_description *gpu = &findings->gpus[i];
        printf("  GPU %-6d %s, %zu MiB, compute capability %d.%d\n             %s", i, gpu->name,
               gpu->memory_bytes >> 20, gpu->major, gpu->minor, gpu->uuid);
        if (findings->gpu_count > 1) {
            printf(", peer access to [");
            print_peers(findings, i);
            putchar(']');
        }
        putchar('\n');
    }

    puts("\nChecks");
    for (enum smipc_check_id id = 0; id < SMIPC_CHECK_COUNT; id++) {
        printf("  %-14s %-8s ", checks[id].name, verdict_names[findings->checks[id].verdict]);
        print_wrapped(findings->checks[id].detail);
        if (remedy_for(findings, id) != NULL) {
            printf("%*s", DETAIL_COLUMN, "remedy:  ");
            print_wrapped(checks[id].remedy);
        }
    }
}

/* A key and its value, which is null for no text. */
static void print_member(const char *before, const char *key, const char *text)
{
    printf("%s\"%s\": ", before, key);
    smipc_json_string(stdout, text != NULL ? or_else(text, NULL) : NULL);
}

void smipc_report_json(const struct smipc_findings *findings)
{
    char version[VERSION_SIZE];
    printf("{\"schema\": %d", JSON_SCHEMA);
    print_member(", ", "version", PACKAGE_VERSION);
    print_member(",\n \"build\": {", "open_mpi", SMIPC_BUILT_OPEN_MPI);
    print_member(", ", "ucx", SMIPC_BUILT_UCX);
    print_member(", ", "cuda", cuda_version(SMIPC_BUILT_CUDA, version));
    print_member(", ", "mpirun", SMIPC_MPIRUN);
    print_member(", ", "components", findings->component_dir);
    print_member("},\n \"open_mpi\": {", "version", findings->open_mpi_version);
    print_member(", ", "library", findings->open_mpi_library);
    print_member("},\n \"ucx\": {", "version", findings->ucx_version);
    print_member(", ", "library", findings->ucx_library);
    print_member("},\n \"driver\": {", "cuda", cuda_version(findings->driver_version, version));

    printf("},\n \"gpus\": [");
    for (int i = 0; i < findings->gpu_count; i++) {
        const struct smipc_gpu_description *gpu = &findings->gpus[i];
        print_member(i > 0 ? ",\n  {" : "\n  {", "name", gpu->name);
        print_member(", ", "uuid", gpu->uuid);
        printf(", \"memory_bytes\": %zu, \"compute_capability\": \"%d.%d\", \"peers\": [",
               gpu->memory_bytes, gpu->major, gpu->minor);
        print_peers(findings, i);
        printf("]}");
    }

    printf("],\n \"checks\": {");
    for (enum smipc_check_id id = 0; id < SMIPC_CHECK_COUNT; id++) {
        printf("%s\n  \"%s\": ", id > 0 ? "," : "", checks[id].name);
        print_member("{", "status", verdict_names[findings->checks[id].verdict]);
        print_member(", ", "detail", findings->checks[id].detail);
        print_member(", ", "remedy", remedy_for(findings, id));
        putchar('}');
    }
    puts("}}");
}
