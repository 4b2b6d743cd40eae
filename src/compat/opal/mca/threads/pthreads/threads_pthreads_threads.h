/* Stands in for a header that Open MPI 5.0 does not install; threads.h includes it. */
#ifndef SMIPC_COMPAT_THREADS_PTHREADS_THREADS_H
#define SMIPC_COMPAT_THREADS_PTHREADS_THREADS_H

#include <pthread.h>
#include <sched.h>

static inline void opal_thread_yield(void)
{
    sched_yield();
}

#endif
