/* The MCA parameters and the MPI_T performance variables. */
#include "config.h"

#include "mca/pml/pml_smipc.h"

#include "mca/misread.h"
#include "util/counters.h"
#include "util/settings.h"

#include "opal/mca/base/mca_base_pvar.h"

#include <stdio.h>

#define MIB ((size_t)SMIPC_MIB)
#define GIB (1024 * MIB)
#define TIB (1024 * GIB)

typedef struct number {
    const char *name;
    size_t *value;
    size_t initial;
    size_t least;
    size_t most;
    const char *help;
} number_t;

typedef struct toggle {
    const char *name;
    bool *value;
    bool initial;
    const char *help;
} toggle_t;

static const number_t numbers[] = {
    {"eager_limit", &smipc_settings.eager_limit, 8192, 0, MIB,
     "Largest message, in bytes, that is sent without waiting for its receive"},
    {"ucx_eager_limit", &smipc_settings.ucx_eager_limit, 65536, 0, MIB,
     "The same for host messages on the UCX lane"},
    {"unexpected_limit", &smipc_settings.unexpected_limit, 32 * MIB, 0, TIB,
     "Bytes of unreceived eager messages that a rank may have at another before its sends wait "
     "for their receives. Unless it is set, it grows when the job would hang"},
    {"staging_size", &smipc_settings.staging_size, 4 * MIB, 4096, GIB,
     "Bytes that may be staged in host memory on their way to one peer"},
    {"bounce_size", &smipc_settings.bounce_size, GIB, 0, TIB,
     "Most device memory, in bytes, for messages between two buffers without a cudaIpc handle. "
     "Taken on demand in blocks of 32 MiB, up to an eighth of what is free"},
    {"ipc_cache_entries", &smipc_settings.ipc_cache_entries, 65536, 1, MIB,
     "Most allocations of other ranks that a CUDA context keeps mapped while unused"},
    {"ipc_cache_bytes", &smipc_settings.ipc_cache_bytes, 256 * GIB, 0, 1024 * TIB,
     "Most bytes of other ranks' allocations that a CUDA context keeps mapped while unused"},
    {"ipc_min_uses", &smipc_settings.ipc_min_uses, 3, 1, GIB,
     "A device message within eager_limit goes through the host until its allocation has been "
     "used this often, which spares opening a handle"},
    {"waiting_kernel", &smipc_settings.waiting_kernel, 1, 0, 2,
     "Whether a rank that waits in MPI launches its copy kernel ahead, under MPS or on its own "
     "GPU"},
    {"verbose", &smipc_settings.verbose, 0, 0, 100,
     "1 prints the CUDA failures that have a fallback, 2 also the path of every message, 3 also "
     "each choice of lane, protocol and copy engine"},
};

static const toggle_t toggles[] = {
    {"hooks", &smipc_settings.hooks, true, "Hear"},
    {"single_copy", &smipc_settings.single_copy, true,
     "Copy large host messages by process_vm_readv and process_vm_writev where that is allowed"},
    {"ipc_cache", &smipc_settings.ipc_cache, true,
     "Keep other ranks' allocations mapped. If off, each is unmapped before its message completes"},
    {"managed_on_cpu", &smipc_settings.managed_on_cpu, true,
     "Treat a managed buffer as host memory while its pages are there. If off, the GPU copies it"},
    {"stream_aware", &smipc_settings.stream_aware, false,
     "Wait for the work on all of the program's CUDA streams before using a device buffer"},
    {"progress_thread", &smipc_settings.progress_thread, false,
     "Let a thread move every message along while the program is outside MPI"},
    {"stats", &smipc_settings.stats, false, "Print the counters at MPI_Finalize"},
    {"nvtx", &smipc_settings.nvtx, false, "Mark each rendezvous with an NVTX range"},
};

enum {
    NUMBER_COUNT = sizeof(numbers) / sizeof(numbers[0]),
    TOGGLE_COUNT = sizeof(toggles) / sizeof(toggles[0]),
};

static const char all_lanes[] = "shm,ipc,ucx";
static const mca_base_component_t *component;
static char *lanes;
static char *tuning;
static bool is_unreadable[NUMBER_COUNT + TOGGLE_COUNT];

static bool register_variable(const char *name, const char *help, mca_base_var_type_t type,
                              void *value)
{
    return mca_base_component_var_register(component, name, help, type, NULL, 0, 0, OPAL_INFO_LVL_4,
                                           MCA_BASE_VAR_SCOPE_READONLY, value) >= 0;
}

static void register_counters(void)
{
    for (const smipc_counter_info_t *counter = smipc_counter_table; counter->name != NULL;
         counter++) {
        const int index = mca_base_component_pvar_register(
            component, counter->name, counter->description, OPAL_INFO_LVL_4,
            counter->is_level ? MCA_BASE_PVAR_CLASS_LEVEL : MCA_BASE_PVAR_CLASS_COUNTER,
            MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
            MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, NULL, NULL, NULL,
            counter->value);

        smipc_require(index >= 0, "mca_base_component_pvar_register");
    }
}

void mca_pml_smipc_register_parameters(const mca_base_component_t *owner)
{
    component = owner;
    lanes = (char *)all_lanes;
    smipc_require(register_variable("lanes",
                                    "The lanes that may be used, separated by commas: shm (shared "
                                    "memory), ipc (CUDA IPC, which includes shm) and ucx",
                                    MCA_BASE_VAR_TYPE_STRING, &lanes),
                  "mca_base_component_var_register");
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        char help[256];

        snprintf(help, sizeof(help), "%s (%zu to %zu)", numbers[i].help, numbers[i].least,
                 numbers[i].most);
        *numbers[i].value = numbers[i].initial;
        is_unreadable[i] =
            !register_variable(numbers[i].name, help, MCA_BASE_VAR_TYPE_SIZE_T, numbers[i].value);
    }
    for (size_t i = 0; i < TOGGLE_COUNT; i++) {
        *toggles[i].value = toggles[i].initial;
        is_unreadable[NUMBER_COUNT + i] = !register_variable(
            toggles[i].name, toggles[i].help, MCA_BASE_VAR_TYPE_BOOL, toggles[i].value);
    }
    tuning = NULL;
    smipc_require(mca_base_component_var_register(
                      component, "tuning",
                      "For experts: timing and size constants to override, as NAME=VALUE separated "
                      "by commas. An unknown name lists them all",
                      MCA_BASE_VAR_TYPE_STRING, NULL, 0, 0, OPAL_INFO_LVL_9,
                      MCA_BASE_VAR_SCOPE_READONLY, &tuning) >= 0,
                  "mca_base_component_var_register");
    register_counters();
}

static bool parse_lanes(const char *list)
{
    static const struct {
        const char *name;
        unsigned lanes;
    } known[] = {{"shm", SMIPC_ALLOW_SHM},
                 {"ipc", SMIPC_ALLOW_IPC | SMIPC_ALLOW_SHM},
                 {"ucx", SMIPC_ALLOW_UCX}};

    smipc_settings.lanes = 0;
    do {
        const size_t length = strcspn(list, ",");
        unsigned named = 0;

        for (size_t i = 0; i < sizeof(known) / sizeof(known[0]); i++) {
            if (length == strlen(known[i].name) && strncmp(list, known[i].name, length) == 0) {
                named = known[i].lanes;
            }
        }
        if (named == 0) {
            return false;
        }
        smipc_settings.lanes |= named;
        list += length;
    } while (*list++ != '\0');
    return true;
}

bool mca_pml_smipc_check_parameters(void)
{
    bool are_valid = lanes != NULL && parse_lanes(lanes);

    if (!are_valid) {
        smipc_warn("bad-lanes", lanes != NULL ? lanes : "");
    }
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        const number_t *number = &numbers[i];

        if (is_unreadable[i] || smipc_parameter_is_misread("pml", number->name) ||
            *number->value < number->least || *number->value > number->most) {
            smipc_warn("bad-number", number->name, number->least, number->most);
            are_valid = false;
        }
    }
    for (size_t i = 0; i < TOGGLE_COUNT; i++) {
        if (is_unreadable[NUMBER_COUNT + i]) {
            smipc_warn("bad-toggle", toggles[i].name);
            are_valid = false;
        }
    }
    smipc_settings.has_hard_limit = smipc_parameter_text("pml", "unexpected_limit") != NULL;
    return smipc_tuning_set(tuning != NULL ? tuning : "") && are_valid;
}
