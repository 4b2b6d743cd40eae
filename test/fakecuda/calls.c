/* What every driver function passes through: the lock, call counts and failures on demand. */
#include "config.h"

#include "fakecuda/driver.h"

#include <execinfo.h>
#include <inttypes.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_FUNCTIONS 160
#define MAX_RULES 8
/* A sanitizer's backtrace, its caller, the driver function, two of a hook's, and the program. */
#define HOOK_FRAMES 6

struct failure_rule {
    char name[sizeof(((struct fake_function *)NULL)->name)];
    uint64_t first;
    uint64_t last;
    uint64_t seen;
    CUresult error;
};

pthread_mutex_t fake_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local bool fake_is_in_host_function;

static struct fake_function *functions[MAX_FUNCTIONS];
static size_t function_count;
static struct failure_rule rules[MAX_RULES];
static size_t rule_count;
static bool is_suspended;
static bool spare_executable;
static struct fake_range executable_code;

void fake_abort(const char *format, ...)
{
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "fakecuda: process %d: %s\n", (int)getpid(), message);
    abort();
}

void *fake_allocate(size_t size)
{
    void *const memory = calloc(1, size);
    if (memory == NULL) {
        fake_abort("no host memory for %zu bytes", size);
    }
    return memory;
}

void *fake_allocate_handle(size_t size)
{
    /* The list tells LeakSanitizer that these are kept on purpose. */
    static struct handle {
        struct handle *next;
        max_align_t object[];
    } *volatile handles;
    struct handle *const handle = fake_allocate(sizeof(*handle) + size);
    handle->next = handles;
    handles = handle;
    return handle->object;
}

void fake_keep(const void *object)
{
    if (object != NULL) {
        *(const void **)fake_allocate_handle(sizeof(object)) = object;
    }
}

uint64_t fake_setting(const char *name, uint64_t fallback)
{
    const char *const text = getenv(name);
    if (text == NULL) {
        return fallback;
    }
    char *end = NULL;
    const uint64_t value = strtoull(text, &end, 10);
    if (end == text || *end != '\0') {
        fake_abort("%s=%s is not a number", name, text);
    }
    return value;
}

/* Returns the text after the rule. */
static const char *parse_rule(const char *text, struct failure_rule *rule)
{
    const size_t length = strcspn(text, ":,");
    *rule = (struct failure_rule){.first = 1, .last = UINT64_MAX, .error = CUDA_ERROR_UNKNOWN};
    (void)snprintf(rule->name, sizeof(rule->name), "%.*s", (int)length, text);
    char *rest = (char *)text + length;
    if (*rest == ':') {
        rule->first = strtoull(rest + 1, &rest, 10);
        if (*rest == '+') {
            rest++;
        } else {
            rule->last = rule->first;
        }
    }
    if (*rest == ':') {
        rule->error = (CUresult)strtoul(rest + 1, &rest, 10);
    }
    if (length == 0 || rule->first == 0 || rule->error == CUDA_SUCCESS ||
        (*rest != ',' && *rest != '\0')) {
        fake_abort("\"%s\" is not NAME[:N[+][:ERROR]]", text);
    }
    return *rest == ',' ? rest + 1 : rest;
}

void fakecuda_fail(const char *text)
{
    pthread_mutex_lock(&fake_lock);
    for (rule_count = 0; *text != '\0'; rule_count++) {
        if (rule_count == MAX_RULES) {
            fake_abort("more than %d failure rules", MAX_RULES);
        }
        text = parse_rule(text, &rules[rule_count]);
    }
    pthread_mutex_unlock(&fake_lock);
}

void fakecuda_suspend_failures(bool suspend)
{
    pthread_mutex_lock(&fake_lock);
    is_suspended = suspend;
    pthread_mutex_unlock(&fake_lock);
}

/* The executable is the first object that the loader lists. */
static int find_executable_code(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *const header = &object->dlpi_phdr[i];
        if (header->p_type == PT_LOAD && (header->p_flags & PF_X) != 0) {
            executable_code =
                (struct fake_range){object->dlpi_addr + header->p_vaddr, header->p_memsz};
        }
    }
    return 1;
}

static void lock_driver(void)
{
    pthread_mutex_lock(&fake_lock);
}

static void unlock_driver(void)
{
    pthread_mutex_unlock(&fake_lock);
}

__attribute__((constructor)) static void start(void)
{
    if (pthread_atfork(lock_driver, unlock_driver, unlock_driver) != 0) {
        fake_abort("cannot prepare for fork");
    }
    dl_iterate_phdr(find_executable_code, NULL);
    const char *const caller = getenv("FAKECUDA_FAIL_CALLER");
    spare_executable = caller != NULL && strcmp(caller, "library") == 0;
    const uint64_t rank = fake_setting("OMPI_COMM_WORLD_RANK", 0);
    const char *const text = getenv("FAKECUDA_FAIL");
    if (text != NULL && fake_setting("FAKECUDA_FAIL_RANK", rank) == rank) {
        fakecuda_fail(text);
    }
}

static CUresult injected_failure(const char *name)
{
    CUresult result = CUDA_SUCCESS;
    for (struct failure_rule *rule = rules; rule < rules + rule_count; rule++) {
        if (strcmp(rule->name, name) != 0) {
            continue;
        }
        rule->seen++;
        if (rule->seen == rule->first) {
            (void)fprintf(stderr, "fakecuda: injecting a failure at call %" PRIu64 "\n",
                          rule->seen);
        }
        if (rule->seen >= rule->first && rule->seen <= rule->last) {
            result = rule->error;
        }
    }
    return result;
}

static bool is_in_executable(const void *address)
{
    return (uintptr_t)address - executable_code.address < executable_code.size;
}

/* A library's own call lies deeper than this beneath the program's call of MPI. */
const void *fake_caller_behind_hook(void)
{
    void *frames[HOOK_FRAMES];
    int depth = backtrace(frames, HOOK_FRAMES);
    while (depth > 1 && !is_in_executable(frames[depth - 1])) {
        depth--;
    }
    return frames[depth - 1];
}

CUresult fake_enter(struct fake_function *function, const char *symbol, const void *caller,
                    enum fake_need need)
{
    pthread_mutex_lock(&fake_lock);
    if (function->name[0] == '\0') {
        (void)snprintf(function->name, sizeof(function->name), "%.*s", (int)strcspn(symbol, "_"),
                       symbol);
        functions[function_count++] = function;
    }
    fake_descriptors_reap();
    const bool from_library = !is_in_executable(caller);
    function->library_calls += from_library && !is_suspended;
    if (!is_suspended && (from_library || !spare_executable)) {
        const CUresult failure = injected_failure(function->name);
        if (failure != CUDA_SUCCESS) {
            return failure;
        }
    }
    if (need != FAKE_NEED_NOTHING && fake_driver_state != CUDA_SUCCESS) {
        return fake_driver_state;
    }
    if (need != FAKE_NEED_NOTHING && fake_is_in_host_function) {
        return CUDA_ERROR_NOT_PERMITTED;
    }
    const CUresult result = fake_capture_check_call(function->name);
    return result == CUDA_SUCCESS && need == FAKE_NEED_CONTEXT ? fake_context_state(fake_context())
                                                               : result;
}

void fake_leave(const CUresult *entry)
{
    (void)entry;
    pthread_mutex_unlock(&fake_lock);
}

uint64_t fakecuda_library_calls(const char *name)
{
    uint64_t calls = 0;
    pthread_mutex_lock(&fake_lock);
    for (size_t i = 0; i < function_count; i++) {
        if (name == NULL || strcmp(functions[i]->name, name) == 0) {
            calls += functions[i]->library_calls;
        }
    }
    pthread_mutex_unlock(&fake_lock);
    return calls;
}

const char *fakecuda_called_function(size_t index)
{
    pthread_mutex_lock(&fake_lock);
    const char *const name = index < function_count ? functions[index]->name : NULL;
    pthread_mutex_unlock(&fake_lock);
    return name;
}
