/* Orders ranks without MPI or CUDA. A signal is a directory in the working one, which must be the
 * job's own. Every rank has to raise as many as the others await from it. */
#ifndef SMIPC_TEST_SIGNALS_H
#define SMIPC_TEST_SIGNALS_H

void test_signal_raise(void);
/* Waits for that rank's next one. */
void test_signal_await(int rank);
void test_signal_barrier(void);

#endif
