/* Whether a context can reach another GPU. The driver may map a peer's memory and then lose what
 * goes there, as it does behind some PCIe switches and IOMMUs, so a small copy has to prove the
 * path first. It uses a page that each context sets aside, and needs nothing of the peer's CPU. */
#ifndef SMIPC_GPU_CUDA_IPC_PEER_GPU_H
#define SMIPC_GPU_CUDA_IPC_PEER_GPU_H

#include "gpu/cuda/state.h"

typedef enum smipc_reach {
    SMIPC_REACH_UNTRIED,
    SMIPC_REACH_PROVEN,
    SMIPC_REACH_NONE
} smipc_reach_t;

/* The segment offset of a smipc_allocation_t for the context's page. Its size is 0 for as long as
 * there has been no memory for one. */
uint64_t smipc_peer_gpu_offer_proof(smipc_gpu_context_t *context);

smipc_reach_t smipc_peer_gpu_reach(const smipc_gpu_context_t *context, uint64_t gpu);

/* A handle that has not opened is left alone for a while, since its cause is likely to last. */
void smipc_note_failed_open(smipc_gpu_context_t *context, int local_rank, uint64_t allocation);
bool smipc_has_failed_to_open(const smipc_gpu_context_t *context, int local_rank,
                              uint64_t allocation);

/* The rest need the context to be current. The first lasting failure gets a warning. */

/* Kernels can lose what DMA delivers, so a proof needs smipc's kernels if they will ever run. */
bool smipc_peer_gpu_can_prove(smipc_gpu_context_t *context);
/* The GPU stays untried if a copy fails, or its kernel finds no room. */
void smipc_peer_gpu_prove(smipc_gpu_context_t *context, uint64_t gpu, CUdeviceptr their_page);
void smipc_peer_gpu_give_up(smipc_gpu_context_t *context, uint64_t gpu, CUresult open_error);

#endif
