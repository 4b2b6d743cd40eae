/* Collects copies, launches each batch on the cheapest copy engine, and notices when it is done. */
#ifndef SMIPC_DEVICE_QUEUE_H
#define SMIPC_DEVICE_QUEUE_H

#include "device/state.h"

/* Creates the stream and the flag, the first time. False after an error has been reported. */
bool smipc_queue_open(smipc_gpu_context_t *context, smipc_queue_t *queue);
/* Adds a copy to the route's next batch. It fails unless `is_described`. */
void smipc_queue_submit(smipc_gpu_context_t *context, smipc_route_t route, smipc_gpu_copy_t *copy,
                        bool is_described);
/* Fails every copy that is not done. */
void smipc_queue_fail(smipc_queue_t *queue);
int smipc_queues_progress(uint64_t now);

#endif
