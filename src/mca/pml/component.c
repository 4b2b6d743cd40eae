/* Selection. Nothing happens until the job asks for smipc by name. */
#include "config.h"

#include "mca/pml/pml_smipc.h"

#include "mca/patches/constructions.h"
#include "mca/patches/float16_types.h"
#include "mca/patches/operators.h"
#include "mca/patches/reopening.h"
#include "mca/patches/selection.h"
#include "mca/patches/sessions.h"
#include "mca/patches/waits.h"
#include "mca/pml/abi.h"
#include "mca/pml/calls_module.h"
#include "mca/pml/memory_kinds.h"
#include "mca/pml/names.h"
#include "mca/services.h"
#include "util/ending.h"
#include "util/library.h"

#include "ompi/mca/coll/base/base.h"
#include "ompi/mca/osc/base/base.h"
#include "opal/mca/installdirs/installdirs.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PRIORITY = 60,
    SECONDS_FOR_LATE_RANKS = 30
};

static char help_file[PATH_MAX];

/* Appends the lines of a topic to `text`. */
static void read_topic(const char *topic, FILE *text)
{
    FILE *file = fopen(help_file, "re");
    const size_t length = strlen(topic);
    char *line = NULL;
    size_t size = 0;
    bool is_inside = false;

    if (file == NULL) {
        return;
    }
    while (getline(&line, &size, file) > 0) {
        if (line[0] == '[') {
            is_inside = strncmp(line + 1, topic, length) == 0 && line[length + 1] == ']';
        } else if (is_inside && line[0] != '#') {
            fputs(line, text);
        }
    }
    free(line);
    fclose(file);
}

/* Not by opal_show_help: its parser has global state, and smipc's own threads warn too. Nor through
 * mpirun, which holds back repeats, and can lose a message at the job's end. */
static void show_help(const char *topic, va_list arguments)
{
    char *format = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&format, &size);

    if (text != NULL) {
        read_topic(topic, text);
    }
    if (text != NULL && fclose(text) == 0 && size != 0) {
        vfprintf(stderr, format, arguments);
    } else {
        fprintf(stderr, "smipc: %s (the text could not be read from %s)\n", topic, help_file);
    }
    free(format);
}

static void end_job(void)
{
    smipc_ending_stop_kernels();
    ompi_rte_abort(1, NULL);
}

static void find_help_file(void)
{
#ifdef SMIPC_IN_OMPI_TREE
    snprintf(help_file, sizeof(help_file), "%s/help-smipc.txt", opal_install_dirs.opaldatadir);
#else
    smipc_path_beside(&mca_pml_smipc_module, "../../share/smipc/help-smipc.txt", help_file);
#endif
    smipc_reporter = (smipc_reporter_t){show_help, end_job};
}

static int register_component(void)
{
    mca_pml_smipc_register_parameters(&mca_pml_smipc_component.pmlm_version);
    mca_pml_smipc_memory_kinds_register(&mca_pml_smipc_component.pmlm_version);
    return OMPI_SUCCESS;
}

/* Under --with-ft, mpirun drops the status of a rank that aborts or is killed, and can hang if more
 * than one exits with a failure. So one rank gives the job its status. */
static _Noreturn void end_refused_rank(int fence_status, void *unused)
{
    (void)fence_status;
    (void)unused;
    if (OPAL_PROC_MY_NAME.vpid != 0) {
        raise(SIGKILL);
    }
    _exit(EXIT_FAILURE);
}

/* Declining would make Open MPI abort. The ranks end together, because one that is still connecting
 * to mpirun when the job ends would wait for ever. */
static _Noreturn void refuse_ulfm(void)
{
    smipc_warn("no-ulfm");
    if (smipc_fence_start(end_refused_rank, NULL) == OPAL_SUCCESS) {
        sleep(SECONDS_FOR_LATE_RANKS);
    }
    end_refused_rank(OPAL_ERROR, NULL);
}

static mca_pml_base_module_t *init(int *priority, bool progress_threads, bool mpi_threads)
{
    find_help_file();
    if (!mca_pml_smipc_abi_matches()) {
        return NULL;
    }
    /* Before the other refusals, since each of them would abort. */
    if (SMIPC_ULFM_IS_ON) {
        refuse_ulfm();
    }
    if (!mca_pml_smipc_check_parameters()) {
        return NULL;
    }
    if (!smipc_join_framework(&ompi_coll_base_framework) ||
        !smipc_join_framework(&ompi_osc_base_framework)) {
        return NULL;
    }
    /* One-sided windows run on the BTLs, which Open MPI 5 leaves to the PML to start. */
    if (mca_bml_base_init(progress_threads, mpi_threads) != OMPI_SUCCESS) {
        return NULL;
    }
    smipc_services = (smipc_services_t){.describe = mca_pml_smipc_describe,
                                        .layout_of = mca_pml_smipc_layout_of,
                                        .error_code = mca_pml_smipc_error_code,
                                        .construction_number = smipc_construction_number};
    smipc_patch_float16_types();
    smipc_patch_operators();
    *priority = PRIORITY;
    if (!mca_pml_smipc_start(progress_threads || mpi_threads)) {
        return NULL;
    }
    smipc_watch_sessions();
    mca_pml_smipc_calls_start();
    mca_pml_smipc_memory_kinds_start();
    return &mca_pml_smipc_module;
}

static int finalize(void)
{
    smipc_unwatch_sessions();
    smipc_restore_waits();
    smipc_stop();
    mca_pml_smipc_names_stop();
    mca_pml_smipc_requests_stop();
    return OMPI_SUCCESS;
}

mca_pml_base_component_t mca_pml_smipc_component = {
    .pmlm_version =
        {
            SMIPC_PML_VERSION,
            .mca_component_name = "smipc",
            MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                  OMPI_RELEASE_VERSION),
            .mca_open_component = smipc_begin_reopening,
            .mca_register_component_params = register_component,
        },
    .pmlm_init = init,
    .pmlm_finalize = finalize,
};
