/* Checks and skips. Nothing here calls MPI: mpirun ends the job when one rank exits non-zero. */
#ifndef SMIPC_TEST_CHECK_H
#define SMIPC_TEST_CHECK_H

#include <stddef.h>

#define TEST_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK_MSG(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define CHECK(condition) CHECK_MSG(condition, "%s is false", #condition)
#define CHECK_EQ(actual, expected)                                                                 \
    test_check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))

typedef struct {
    const char *name;
    void (*run)(void);
} test_entry_t;

_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Prints the reason and exits with 77. */
_Noreturn void test_skip(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says what this thread is doing; a failure prints the last such line. */
void test_describe(const char *format, ...) __attribute__((format(printf, 1, 2)));

void test_check_equal(const char *file, int line, const char *text, long long actual,
                      long long expected);

/* Zeroed host memory, never NULL. */
void *test_calloc(size_t count, size_t size) __attribute__((returns_nonnull));

/* Takes the command line: words of the form NAME=VALUE are options, the others name tests. */
void test_set_arguments(int argc, char **argv);
const char *test_option(const char *name, const char *fallback);
unsigned long long test_number_option(const char *name, unsigned long long fallback);

/* Runs the tests that the command line names, or all, and calls `after` (or NULL) behind each. */
void test_run_selected(const test_entry_t *tests, size_t count, void (*after)(void));

#endif
