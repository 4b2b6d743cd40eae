/* The Open MPI and the UCX that the dynamic loader picks here. */
#include "config.h"

#include "tools/info/build.h"
#include "tools/info/probe.h"
#include "util/library.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

static void locate(const char *symbol, char library[PATH_MAX])
{
    snprintf(library, PATH_MAX, "%s", smipc_library_of(dlsym(RTLD_DEFAULT, symbol)));
}

static void check_open_mpi_version(struct smipc_findings *findings)
{
    char banner[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    locate("MPI_Get_library_version", findings->open_mpi_library);
    if (MPI_Get_library_version(banner, &length) != MPI_SUCCESS ||
        sscanf(banner, "Open MPI v%63[0-9.]", findings->open_mpi_version) != 1) {
        smipc_conclude(findings, SMIPC_CHECK_OPEN_MPI, SMIPC_FAILED, "not Open MPI: %s", banner);
    } else if (strcmp(findings->open_mpi_version, SMIPC_BUILT_OPEN_MPI) != 0) {
        smipc_conclude(findings, SMIPC_CHECK_OPEN_MPI, SMIPC_FAILED,
                       "%s is in use, but smipc was built for " SMIPC_BUILT_OPEN_MPI,
                       findings->open_mpi_version);
    } else {
        smipc_conclude(findings, SMIPC_CHECK_OPEN_MPI, SMIPC_PASSED,
                       "the version smipc was built for");
    }
}

/* An installed tree can be moved, so the plugin is found from this program's own place. */
static bool find_components(struct smipc_findings *findings)
{
    char program[PATH_MAX];
    if (realpath("/proc/self/exe", program) == NULL || chdir(dirname(program)) != 0 ||
        realpath(SMIPC_COMPONENT_DIR, findings->component_dir) == NULL) {
        findings->component_dir[0] = '\0';
        smipc_conclude_errno(findings, SMIPC_CHECK_PLUGIN,
                             SMIPC_COMPONENT_DIR ", from the folder of smipc-info");
        return false;
    }
    return true;
}

/* MPI_T makes Open MPI load its components, and needs no launcher. */
static void try_plugin(struct smipc_findings *findings)
{
    int provided = 0;
    int index = 0;
    if (setenv("OMPI_MCA_pml", "smipc", 1) != 0 ||
        setenv("OMPI_MCA_mca_base_component_show_load_errors", "1", 1) != 0 ||
        setenv("OMPI_MCA_mca_base_component_path", findings->component_dir, 1) != 0) {
        smipc_conclude_errno(findings, SMIPC_CHECK_PLUGIN, "setenv");
    } else if (MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) != MPI_SUCCESS ||
               MPI_T_cvar_get_index("pml_smipc_lanes", &index) != MPI_SUCCESS) {
        smipc_conclude(findings, SMIPC_CHECK_PLUGIN, SMIPC_FAILED,
                       "Open MPI did not load mca_pml_smipc.so");
    } else {
        smipc_conclude(findings, SMIPC_CHECK_PLUGIN, SMIPC_PASSED, "Open MPI loads pml/smipc");
    }
}

static void try_open_mpi(struct smipc_findings *findings, int channel)
{
    (void)channel;
    check_open_mpi_version(findings);
    if (findings->checks[SMIPC_CHECK_OPEN_MPI].verdict != SMIPC_PASSED) {
        smipc_conclude(findings, SMIPC_CHECK_PLUGIN, SMIPC_SKIPPED, "needs its own Open MPI");
    } else if (find_components(findings)) {
        try_plugin(findings);
    }
}

static void try_ucx(struct smipc_findings *findings, int channel)
{
    (void)channel;
    snprintf(findings->ucx_version, sizeof(findings->ucx_version), "%s", ucp_get_version_string());
    locate("ucp_get_version_string", findings->ucx_library);

    const ucp_params_t parameters = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                     .features = UCP_FEATURE_AM};
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    ucp_context_h context = NULL;
    ucs_status_t status = ucp_init(&parameters, NULL, &context);
    if (status == UCS_OK) {
        status = ucp_context_query(context, &attributes);
        ucp_cleanup(context);
    }
    if (status != UCS_OK) {
        smipc_conclude(findings, SMIPC_CHECK_UCX, SMIPC_FAILED, "UCX does not start: %s",
                       ucs_status_string(status));
        smipc_conclude(findings, SMIPC_CHECK_UCX_CUDA, SMIPC_SKIPPED, "needs a working UCX");
        return;
    }
    const bool cuda = (attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
    smipc_conclude(findings, SMIPC_CHECK_UCX, SMIPC_PASSED, "UCX starts with active messages");
    smipc_conclude(findings, SMIPC_CHECK_UCX_CUDA, cuda ? SMIPC_PASSED : SMIPC_ABSENT,
                   "UCX %s CUDA memory here", cuda ? "takes" : "does not take");
}

const struct smipc_probe smipc_probe_open_mpi = {
    .owner = try_open_mpi,
    .first_check = SMIPC_CHECK_OPEN_MPI,
    .last_check = SMIPC_CHECK_PLUGIN,
};

const struct smipc_probe smipc_probe_ucx = {
    .owner = try_ucx,
    .first_check = SMIPC_CHECK_UCX,
    .last_check = SMIPC_CHECK_UCX_CUDA,
};
