/* Goes before Open MPI's header in a build with TSan. One thread completes a request and another
 * learns of it inside libmpi, which is not instrumented. These annotations show TSan that order. */
#ifndef SMIPC_TEST_OMPI_REQUEST_H
#define SMIPC_TEST_OMPI_REQUEST_H

#pragma GCC system_header

#include <ompi_config.h>
#include <sanitizer/tsan_interface.h>

#if OMPI_MAJOR_VERSION >= 5
#include <opal/mca/threads/wait_sync.h>
#else
#include <opal/threads/wait_sync.h>
#endif

/* Any address that every module knows would do. */
#define TEST_COMPLETIONS (&ompi_request_functions)

/* A completion reads the request's status once more, before it wakes the thread that waits. */
#define wait_sync_update(sync, updates, status)                                                    \
    do {                                                                                           \
        const int test_status = (status);                                                          \
        __tsan_release(TEST_COMPLETIONS);                                                          \
        wait_sync_update(sync, updates, test_status);                                              \
    } while (0)

#include_next <ompi/request/request.h>

#define ompi_request_complete(request, with_signal)                                                \
    (__tsan_release(TEST_COMPLETIONS), ompi_request_complete(request, with_signal))

#undef REQUEST_COMPLETE
#define REQUEST_COMPLETE(request)                                                                  \
    (__atomic_load_n(&(request)->req_complete, __ATOMIC_ACQUIRE) == REQUEST_COMPLETED)

/* Where libmpi polls a request itself, it next frees it, and smipc counts its owners down. */
#define opal_thread_add_fetch_32(address, value)                                                   \
    (__tsan_acquire(TEST_COMPLETIONS), opal_thread_add_fetch_32(address, value))

/* Elsewhere it waits or tests through a table. */
#define TEST_WAITS(X)                                                                              \
    X(req_test, (ompi_request_t * *a, int *b, ompi_status_public_t *c), (a, b, c))                 \
    X(req_test_all, (size_t a, ompi_request_t * *b, int *c, ompi_status_public_t *d),              \
      (a, b, c, d))                                                                                \
    X(req_test_any, (size_t a, ompi_request_t * *b, int *c, int *d, ompi_status_public_t *e),      \
      (a, b, c, d, e))                                                                             \
    X(req_test_some, (size_t a, ompi_request_t * *b, int *c, int *d, ompi_status_public_t *e),     \
      (a, b, c, d, e))                                                                             \
    X(req_wait, (ompi_request_t * *a, ompi_status_public_t * b), (a, b))                           \
    X(req_wait_all, (size_t a, ompi_request_t * *b, ompi_status_public_t * c), (a, b, c))          \
    X(req_wait_any, (size_t a, ompi_request_t * *b, int *c, ompi_status_public_t *d),              \
      (a, b, c, d))                                                                                \
    X(req_wait_some, (size_t a, ompi_request_t * *b, int *c, int *d, ompi_status_public_t *e),     \
      (a, b, c, d, e))

/* One for each module. */
__attribute__((weak, visibility("hidden"))) ompi_request_fns_t test_next_waits;

#define TEST_DEFINE_WAIT(name, parameters, arguments)                                              \
    static int test_##name parameters                                                              \
    {                                                                                              \
        const int result = test_next_waits.name arguments;                                         \
        __tsan_acquire(TEST_COMPLETIONS);                                                          \
        return result;                                                                             \
    }
TEST_WAITS(TEST_DEFINE_WAIT)

#define TEST_INSTALL_WAIT(name, parameters, arguments) ompi_request_functions.name = test_##name;
__attribute__((constructor)) static void test_install_waits(void)
{
    if (test_next_waits.req_wait == NULL) {
        test_next_waits = ompi_request_functions;
        TEST_WAITS(TEST_INSTALL_WAIT)
    }
}

#endif
