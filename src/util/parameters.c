#include "config.h"

#include "util/parameters.h"

#include "util/assignments.h"
#include "util/settings.h"
#include "util/text.h"
#include "util/tuning.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define MIB ((size_t)SMIPC_MIB)
#define GIB (1024 * MIB)
#define TIB (1024 * GIB)

enum {
    TYPO_DISTANCE = 2 /* no parameter of Open MPI's is this close to one of smipc's */
};

#define OF(kind, field) SMIPC_PARAMETER_##kind, &smipc_settings.field
#define FLAG(field, initial) OF(FLAG, field), initial, 0, 0

const smipc_parameter_t smipc_parameters[SMIPC_PARAMETERS_MAX] = {
    {"pml_smipc_lanes", OF(LANES, lanes), "shm,ipc,ucx", 0, 0,
     "The lanes that may be used, separated by commas: shm (shared memory), ipc (CUDA IPC, which "
     "includes shm) and ucx"},
    {"pml_smipc_eager_limit", OF(BYTES, eager_limit), "8k", 0, MIB,
     "Largest message, in bytes, that is sent without waiting for its receive"},
    {"pml_smipc_ucx_eager_limit", OF(BYTES, ucx_eager_limit), "64k", 0, MIB,
     "The same for host messages on the UCX lane"},
    {"pml_smipc_unexpected_limit", OF(BYTES, unexpected_limit), "32m", 0, TIB,
     "Bytes of unreceived eager messages that a rank may have at another before its sends wait "
     "for their receives. Unless it is set, it grows when the job would hang"},
    {"pml_smipc_staging_size", OF(BYTES, staging_size), "4m", 4096, GIB,
     "Bytes that may be staged in host memory on their way to one peer"},
    {"pml_smipc_bounce_size", OF(BYTES, bounce_size), "1g", 0, TIB,
     "Most device memory, in bytes, for messages between two buffers without a cudaIpc handle. "
     "Taken on demand in blocks of 32 MiB, up to an eighth of what is free"},
    {"pml_smipc_ipc_cache_entries", OF(COUNT, ipc_cache_entries), "65536", 1, MIB,
     "Most allocations of other ranks that a CUDA context keeps mapped while unused"},
    {"pml_smipc_ipc_cache_bytes", OF(BYTES, ipc_cache_bytes), "256g", 0, 1024 * TIB,
     "Most bytes of other ranks' allocations that a CUDA context keeps mapped while unused"},
    {"pml_smipc_ipc_min_uses", OF(COUNT, ipc_min_uses), "3", 1, GIB,
     "A device message within eager_limit goes through the host until its allocation has been "
     "used this often, which spares opening a handle"},
    {"pml_smipc_waiting_kernel", OF(LEVEL, waiting_kernel), "1", 0, 2,
     "Unless this is 0, a rank that waits in MPI launches its copy kernel ahead, under MPS or on "
     "its own GPU"},
    {"pml_smipc_verbose", OF(LEVEL, verbose), "0", 0, 100,
     "1 prints the CUDA failures that have a fallback, 2 also the path of every message, 3 also "
     "each choice of lane, protocol, copy engine and algorithm"},
    {"pml_smipc_single_copy", FLAG(single_copy, "1"),
     "Copy large host messages by process_vm_readv and process_vm_writev where that is allowed"},
    {"pml_smipc_ipc_cache", FLAG(ipc_cache, "1"),
     "Keep other ranks' allocations mapped. If off, each is unmapped before its message completes"},
    {"pml_smipc_managed_on_cpu", FLAG(managed_on_cpu, "1"),
     "Treat a managed buffer as host memory while its pages are there. If off, the GPU copies it"},
    {"pml_smipc_stream_aware", FLAG(stream_aware, "0"),
     "Wait for the work on all of the program's CUDA streams before using a device buffer"},
    {"pml_smipc_hooks", FLAG(hooks, "1"),
     "Hear of the program's graph captures, frees and device-wide waits, by patching the CUDA "
     "driver's entry points"},
    {"pml_smipc_progress_thread", FLAG(progress_thread, "0"),
     "Let a thread move every message along while the program is outside MPI"},
    {"pml_smipc_stats", FLAG(stats, "0"), "Print the counters and their sums at MPI_Finalize"},
    {"pml_smipc_nvtx", FLAG(nvtx, "0"), "Mark each rendezvous with an NVTX range"},
    {"pml_smipc_tuning", SMIPC_PARAMETER_TUNING, NULL, "", 0, 0,
     "For experts: timing and size constants to override, as NAME=VALUE separated by commas. An "
     "unknown name lists them all"},
    {"coll_smipc_priority", OF(PRIORITY, coll_priority), "100", 0, 0,
     "Priority under pml/smipc. At 100 it lies above every other component. Below that, those "
     "with a higher one are handed GPU buffers as they are"},
    {"coll_smipc_large_size", OF(BYTES, coll_large_size), "64k", 0, PTRDIFF_MAX,
     "Bytes from which collectives that only move data send GPU buffers as they are, instead of "
     "staging them in host memory. Must be the same on all ranks"},
    {"coll_smipc_across_size", OF(BYTES, coll_across_size), "256k", 0, PTRDIFF_MAX,
     "Bytes from which a reduction, broadcast or allgather across nodes is done on the GPUs. The "
     "ranks first vote on that, whatever their memory. Must be the same on all ranks"},
    {"coll_smipc_algorithms", OF(TEXT, coll_algorithms), "", 0, 0,
     "Algorithms to prefer wherever they apply, as NAME or NAME:LEAST-MOST in bytes, separated by "
     "commas. An unknown name lists them all. Must be the same on all ranks"},
    {"osc_smipc_host_windows", FLAG(osc_host_windows, "0"),
     "Also carry the windows that have only host memory, instead of leaving them to Open MPI's "
     "components. GPU buffers are then not staged within each call"},
};

/* The parameters of earlier releases. They take any value, and have no effect. */
static const char *const retired[] = {
    "pml_smipc_whole_context",
    NULL,
};

static bool set_number(const smipc_parameter_t *parameter, const char *text)
{
    const smipc_unit_t unit =
        parameter->kind == SMIPC_PARAMETER_BYTES ? SMIPC_UNIT_BYTES : SMIPC_UNIT_COUNT;
    uint64_t number = 0;
    bool is_on = false;

    if (!smipc_parse_number(text, unit, &number)) {
        if (parameter->kind != SMIPC_PARAMETER_LEVEL || !smipc_parse_flag(text, &is_on)) {
            return false;
        }
        number = is_on;
    }
    *(size_t *)parameter->value = number;
    return number >= parameter->least && number <= parameter->most;
}

static bool set_priority(int *priority, const char *text)
{
    const bool is_negative = smipc_take_character(&text, '-');
    uint64_t number = 0;

    if (!smipc_parse_number(text, SMIPC_UNIT_COUNT, &number) || number > INT_MAX) {
        return false;
    }
    *priority = is_negative ? -(int)number : (int)number;
    return true;
}

static bool set_lanes(unsigned *lanes, const char *text)
{
    *lanes = 0;
    while (*text != '\0') {
        if (smipc_take_word(&text, "shm", ",")) {
            *lanes |= SMIPC_ALLOW_SHM;
        } else if (smipc_take_word(&text, "ipc", ",")) {
            *lanes |= SMIPC_ALLOW_IPC | SMIPC_ALLOW_SHM;
        } else if (smipc_take_word(&text, "ucx", ",")) {
            *lanes |= SMIPC_ALLOW_UCX;
        } else if (!smipc_take_character(&text, ',')) {
            return false;
        }
    }
    return *lanes != 0;
}

static bool set(const smipc_parameter_t *parameter, const char *text)
{
    switch (parameter->kind) {
    case SMIPC_PARAMETER_PRIORITY:
        return set_priority(parameter->value, text);
    case SMIPC_PARAMETER_FLAG:
        return smipc_parse_flag(text, parameter->value);
    case SMIPC_PARAMETER_LANES:
        return set_lanes(parameter->value, text);
    case SMIPC_PARAMETER_TUNING:
        return smipc_tuning_set(text);
    case SMIPC_PARAMETER_TEXT:
        *(const char **)parameter->value = text;
        return true;
    default:
        return set_number(parameter, text);
    }
}

const char *smipc_parameter_text(const smipc_parameter_t *parameter)
{
    const smipc_assignment_t *assignment = smipc_assignment_to(parameter->name);

    return assignment != NULL ? assignment->value : parameter->initial;
}

bool smipc_parameter_apply(const smipc_parameter_t *parameter)
{
    const bool is_valid = set(parameter, smipc_parameter_text(parameter));

    if (!is_valid) {
        set(parameter, parameter->initial);
    }
    return is_valid;
}

static void refuse(const smipc_parameter_t *parameter)
{
    static const char *const forms[] = {
        [SMIPC_PARAMETER_PRIORITY] = "a whole number",
        [SMIPC_PARAMETER_FLAG] = "0 or 1 (off or on, false or true, no or yes)",
        [SMIPC_PARAMETER_LANES] = "one or more of shm, ipc and ucx, separated by commas",
        [SMIPC_PARAMETER_TUNING] = "a list of NAME=VALUE, separated by commas",
    };
    const smipc_assignment_t *assignment = smipc_assignment_to(parameter->name);
    const char *form = forms[parameter->kind];
    char range[160];

    snprintf(range, sizeof(range), "a whole number from %zu to %zu%s", parameter->least,
             parameter->most,
             parameter->kind == SMIPC_PARAMETER_BYTES ? " (k, m and g multiply by 1024 each)" : "");
    smipc_warn("bad-parameter", parameter->name, form != NULL ? form : range, assignment->value,
               assignment->origin);
}

bool smipc_parameters_apply(void)
{
    bool are_valid = true;

    for (const smipc_parameter_t *each = smipc_parameters; each->name != NULL; each++) {
        if (!smipc_parameter_apply(each)) {
            refuse(each);
            are_valid = false;
        }
    }
    smipc_settings.has_hard_limit = smipc_assignment_to("pml_smipc_unexpected_limit") != NULL;
    return are_valid;
}

static bool is_retired(const char *name)
{
    const char *const *each = retired;

    while (*each != NULL && strcasecmp(*each, name) != 0) {
        each++;
    }
    return *each != NULL;
}

static void warn_if_typo(const smipc_assignment_t *assignment)
{
    const char *name = assignment->name;
    const char *nearest = smipc_parameters[0].name;
    size_t least = smipc_edit_distance(name, strlen(name), nearest);

    for (const smipc_parameter_t *each = &smipc_parameters[1]; each->name != NULL; each++) {
        const size_t distance = smipc_edit_distance(name, strlen(name), each->name);

        nearest = distance < least ? each->name : nearest;
        least = smipc_min(least, distance);
    }

    /* Not every name with smipc in it: smipc-run passes on variables of its own as smipc_run_*. */
    if (least != 0 && (least <= TYPO_DISTANCE || strcasestr(name, "_smipc") != NULL ||
                       strcasecmp(name, strstr(nearest, "smipc")) == 0)) {
        smipc_warn("unknown-parameter", name, assignment->origin, nearest);
    }
}

void smipc_parameters_warn_of_typos(bool (*is_known)(const char *name))
{
    for (const smipc_assignment_t *each = smipc_assignments; each != NULL; each = each->next) {
        if (each == smipc_assignment_to(each->name) && !is_retired(each->name) &&
            !is_known(each->name)) {
            warn_if_typo(each);
        }
    }
}
