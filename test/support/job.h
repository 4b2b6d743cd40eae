/* The frame of an MPI test program. Includes the rest of the support library. */
#ifndef SMIPC_TEST_JOB_H
#define SMIPC_TEST_JOB_H

#include "support/buffer.h"
#include "support/check.h"
#include "support/comms.h"
#include "support/driver.h"
#include "support/random.h"

#include <mpi.h>

/* Fails unless the call's result has this error class. The handler must be MPI_ERRORS_RETURN. */
#define CHECK_MPI_ERROR(call, error_class) CHECK_EQ(test_error_class(call), error_class)
#define CHECK_MPI(call) CHECK_MPI_ERROR(call, MPI_SUCCESS)

/* In MPI_COMM_WORLD; set by test_init. */
extern int test_rank;
extern int test_ranks;

/* Takes the command line and starts MPI; the option threads=1 asks for MPI_THREAD_MULTIPLE.
 * MPI errors stay fatal, so the results of MPI calls need no check. */
void test_init(int argc, char **argv);
void test_finalize(void);

/* A whole main(): test_init, the selected tests with a barrier behind each, test_finalize. */
int test_main(int argc, char **argv, const test_entry_t *tests, size_t count);

int test_error_class(int code);

/* ThreadSanitizer cannot follow a buffer that reaches smipc's progress thread by way of the GPU or
 * of another process. Call this just before such a handover, and just after the buffer has come
 * back. Under ThreadSanitizer it takes smipc's lock, and otherwise it does nothing. */
void test_note_handover(void);

/* This process's MPI_T variable pml_smipc_NAME. Counters, unlike levels, start from 0 at the first
 * call, whichever name that gave. Skips the test under another PML. */
unsigned long long test_counter(const char *name);

/* Its sum over MPI_COMM_WORLD. Collective, and itself sends small host messages. */
unsigned long long test_counter_sum(const char *name);

#endif
