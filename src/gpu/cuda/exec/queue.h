/* Collects copies, launches each batch on the cheapest copy engine, and notices when it is done. */
#ifndef SMIPC_GPU_CUDA_EXEC_QUEUE_H
#define SMIPC_GPU_CUDA_EXEC_QUEUE_H

#include "gpu/cuda/state.h"

void smipc_queue_init(smipc_queue_t *queue, smipc_route_t route, bool has_wide_writes);
/* Creates the stream, the first time. False after an error has been reported. */
bool smipc_queue_open(smipc_gpu_context_t *context, smipc_queue_t *queue);
/* Adds a copy to the route's next batch. It fails unless `is_described`. */
void smipc_queue_submit(smipc_gpu_context_t *context, smipc_route_t route, smipc_gpu_copy_t *copy,
                        bool is_described);
/* Launches it at once, as a batch by itself. */
void smipc_queue_submit_alone(smipc_gpu_context_t *context, smipc_route_t route,
                              smipc_gpu_copy_t *copy);
/* For a context that is gone: fails every copy that is not done. */
void smipc_queue_fail(smipc_queue_t *queue);
/* Waits for the streams and destroys them. The context must be current. */
void smipc_queue_close(smipc_queue_t *queue);
/* Gives back the flags, which peers may watch until MPI_Finalize. */
void smipc_queue_destroy(smipc_queue_t *queue);

int smipc_queues_launch(uint64_t now);
/* Launches too. */
int smipc_queues_progress(uint64_t now);

#endif
