/* A partitioned request as one of Open MPI's. part/smipc has these calls on Open MPI 5 and later,
 * and the public library on 4.1. Each returns an error code, and raises none. */
#ifndef SMIPC_MCA_PART_REQUEST_H
#define SMIPC_MCA_PART_REQUEST_H

#include "ompi_config.h"

#include "ompi/request/request.h"

#include "engine/partitions.h"

/* What MPI_Psend_init or MPI_Precv_init was given. */
typedef struct smipc_partitioned_call {
    const void *address;
    int64_t partitions;
    int64_t count;
    MPI_Datatype type;
    int rank;
    int tag;
    MPI_Comm comm; /* a valid one */
    bool is_send;
} smipc_partitioned_call_t;

int smipc_partitioned_init(const smipc_partitioned_call_t *call, MPI_Request *handle);
/* Both bounds are included. */
int smipc_partitioned_ready(MPI_Request handle, int64_t low, int64_t high);
int smipc_partitioned_arrived(MPI_Request handle, int64_t partition, int *flag);

int smipc_partitioned_error_code(smipc_part_failure_t failure);

#endif
