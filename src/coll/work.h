/* The copies or the reduction that one rank makes for its GPU in a direct collective. */
#ifndef SMIPC_COLL_WORK_H
#define SMIPC_COLL_WORK_H

#include "coll/collective.h"
#include "device/submit.h"

/* A rank's part in a collective, as the others see it in the segment. */
typedef struct smipc_rank_args {
    uint64_t gpu;
    int local_rank;
    uint64_t owned_at; /* when it published them, if it owned the GPU then */
    uint64_t result_position;
    uint64_t length[2]; /* of the send and the receive buffer */
    smipc_region_t region[2];
    smipc_exchange_t with[];
} smipc_rank_args_t;

typedef struct smipc_team_work {
    const smipc_collective_t *collective;
    smipc_gpu_context_t *context;
    int rank;
    int size;
    const smipc_rank_args_t *args[SMIPC_TEAM_LIMIT];
    int share; /* this rank's number among those that work */
    int shares;
    smipc_mapping_t mappings[SMIPC_TEAM_LIMIT][2];
    smipc_wait_fn_t wait;
    smipc_reduction_t reduction;
    smipc_gpu_copy_t *copies;
    size_t copies_in_flight;
    smipc_status_t status;
} smipc_team_work_t;

/* False if a buffer is out of reach or the ranks' counts disagree. */
bool smipc_team_work_prepare(smipc_team_work_t *work);
void smipc_team_work_do(smipc_team_work_t *work);
/* Also after a preparation that failed. */
void smipc_team_work_clean_up(smipc_team_work_t *work);

#endif
