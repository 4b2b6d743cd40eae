#include "config.h"

#include "support/check.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SKIP_STATUS = 77,
    LINE_SIZE = 512
};

static _Thread_local char description[LINE_SIZE];
static const char *current_test = "main";
static int argument_count;
static char **arguments;

/* Exit handlers could wait for peers or for the driver, so they do not run. */
static _Noreturn void leave(int status)
{
    (void)fflush(NULL);
    _exit(status);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    char message[LINE_SIZE];
    va_list values;

    va_start(values, format);
    (void)vsnprintf(message, sizeof(message), format, values);
    va_end(values);
    (void)fprintf(stderr, "FAIL: rank %s: %s:%d: %s (in %s%s%s)\n", rank ? rank : "0", file, line,
                  message, current_test, description[0] ? ": " : "", description);
    leave(EXIT_FAILURE);
}

void test_skip(const char *format, ...)
{
    char reason[LINE_SIZE];
    va_list values;

    va_start(values, format);
    (void)vsnprintf(reason, sizeof(reason), format, values);
    va_end(values);
    (void)printf("SKIP: %s\n", reason);
    leave(SKIP_STATUS);
}

void test_describe(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    (void)vsnprintf(description, sizeof(description), format, values);
    va_end(values);
}

void test_check_equal(const char *file, int line, const char *text, long long actual,
                      long long expected)
{
    if (actual != expected) {
        test_fail(file, line, "%s is %lld, expected %lld", text, actual, expected);
    }
}

void *test_calloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);

    CHECK_MSG(memory != NULL, "no memory for %zu items of %zu bytes", count, size);
    return memory;
}

void test_set_arguments(int argc, char **argv)
{
    argument_count = argc;
    arguments = argv;
}

const char *test_option(const char *name, const char *fallback)
{
    const size_t length = strlen(name);

    for (int i = 1; i < argument_count; i++) {
        if (strncmp(arguments[i], name, length) == 0 && arguments[i][length] == '=') {
            return &arguments[i][length + 1];
        }
    }
    return fallback;
}

unsigned long long test_number_option(const char *name, unsigned long long fallback)
{
    const char *text = test_option(name, NULL);
    char *end = NULL;

    if (text == NULL) {
        return fallback;
    }
    errno = 0;
    const unsigned long long value = strtoull(text, &end, 0);
    CHECK_MSG(errno == 0 && end != text && *end == '\0' && text[0] != '-',
              "%s=%s is not a whole number", name, text);
    return value;
}

static void run_one(const test_entry_t *test, void (*after)(void))
{
    current_test = test->name;
    description[0] = '\0';
    test->run();
    if (after != NULL) {
        after();
    }
}

void test_run_selected(const test_entry_t *tests, size_t count, void (*after)(void))
{
    bool named = false;

    for (int i = 1; i < argument_count; i++) {
        if (strchr(arguments[i], '=') != NULL) {
            continue;
        }
        size_t found = 0;
        while (found < count && strcmp(tests[found].name, arguments[i]) != 0) {
            found++;
        }
        CHECK_MSG(found < count, "there is no test named %s", arguments[i]);
        run_one(&tests[found], after);
        named = true;
    }
    for (size_t i = 0; !named && i < count; i++) {
        run_one(&tests[i], after);
    }
}
