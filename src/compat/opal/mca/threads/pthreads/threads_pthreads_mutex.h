/*
 * Open MPI 5.0 installs no headers for its threads component, although mutex.h and wait_sync.h
 * include this one. It maps the names that those two use to POSIX threads.
 */
#ifndef SMIPC_COMPAT_THREADS_PTHREADS_MUTEX_H
#define SMIPC_COMPAT_THREADS_PTHREADS_MUTEX_H

#include <pthread.h>

#include "opal/class/opal_object.h"
#include "opal/constants.h"

typedef pthread_mutex_t opal_thread_internal_mutex_t;
typedef pthread_cond_t opal_thread_internal_cond_t;

#define OPAL_THREAD_INTERNAL_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define OPAL_THREAD_INTERNAL_COND_INITIALIZER PTHREAD_COND_INITIALIZER

/* Only the library itself makes recursive ones. */
#define opal_thread_internal_mutex_init(mutex, recursive) pthread_mutex_init(mutex, NULL)
#define opal_thread_internal_mutex_destroy(mutex) pthread_mutex_destroy(mutex)
#define opal_thread_internal_mutex_lock(mutex) pthread_mutex_lock(mutex)
#define opal_thread_internal_mutex_trylock(mutex) (pthread_mutex_trylock(mutex) != 0)
#define opal_thread_internal_mutex_unlock(mutex) pthread_mutex_unlock(mutex)
#define opal_thread_internal_cond_init(condition) pthread_cond_init(condition, NULL)
#define opal_thread_internal_cond_destroy(condition) pthread_cond_destroy(condition)
#define opal_thread_internal_cond_signal(condition) pthread_cond_signal(condition)

#endif
