#include "config.h"

#include "engine/lock.h"

#include "lane/ucx.h"

smipc_mpi_callbacks_t smipc_mpi_callbacks;

pthread_mutex_t smipc_mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

static void unlock_and_report(void)
{
    ucs_list_link_t completed;

    smipc_list_take_all(&completed, &smipc_completed_requests);
    if (smipc_runtime.is_threaded) {
        smipc_require(pthread_mutex_unlock(&smipc_mutex) == 0, "pthread_mutex_unlock");
    }
    while (smipc_list_has_items(&completed)) {
        smipc_mpi_callbacks.complete(
            ucs_list_extract_head(&completed, smipc_request_t, match.link));
    }
}

/* The launcher may take long to find an address, so other threads go on meanwhile. */
void smipc_unlock_and_report(void)
{
    for (smipc_endpoint_t *sought;
         smipc_runtime.is_threaded && (sought = smipc_ucx_take_sought()) != NULL;) {
        unlock_and_report();

        void *address = smipc_runtime.find_ucx_address(sought->name);

        smipc_lock();
        smipc_ucx_connect(sought, address);
    }
    unlock_and_report();
}
