/* Turns the arguments of a collective that moves data into the blocks that it sends and receives.
 * The first error goes to the handler, and the calls after it do nothing. */
#ifndef SMIPC_API_STREAM_PLAN_H
#define SMIPC_API_STREAM_PLAN_H

#include "api/stream_comm.h"

typedef enum smipc_side_form {
    SMIPC_SIDE_SINGLE,  /* one block, whatever the index */
    SMIPC_SIDE_EVEN,    /* blocks of one count, in a row */
    SMIPC_SIDE_VARYING, /* of the v calls */
    SMIPC_SIDE_TYPED    /* of the w calls, whose displacements are in bytes */
} smipc_side_form_t;

/* The arguments for one of a collective's two buffers. */
typedef struct smipc_side {
    smipc_side_form_t form;
    const void *address;
    int count;
    MPI_Datatype type;
    const int *counts;
    const int *displacements;
    const MPI_Aint *wide_displacements; /* in place of those */
    const MPI_Datatype *types;

    /* The plan's, from zero. */
    smipc_buffer_t whole; /* unless the blocks have a count each */
    bool has_device_block;
    bool has_host_block;
} smipc_side_t;

static inline smipc_side_t smipc_side_single(const void *address, int count, MPI_Datatype type)
{
    return (smipc_side_t){
        .form = SMIPC_SIDE_SINGLE, .address = address, .count = count, .type = type};
}

static inline smipc_side_t smipc_side_even(const void *address, int count, MPI_Datatype type)
{
    return (smipc_side_t){
        .form = SMIPC_SIDE_EVEN, .address = address, .count = count, .type = type};
}

static inline smipc_side_t smipc_side_varying(const void *address, const int *counts,
                                              const int *displacements, MPI_Datatype type)
{
    return (smipc_side_t){.form = SMIPC_SIDE_VARYING,
                          .address = address,
                          .counts = counts,
                          .displacements = displacements,
                          .type = type};
}

/* One of the two arrays of displacements is NULL. */
static inline smipc_side_t smipc_side_typed(const void *address, const int *counts,
                                            const int *displacements,
                                            const MPI_Aint *wide_displacements,
                                            const MPI_Datatype *types)
{
    return (smipc_side_t){.form = SMIPC_SIDE_TYPED,
                          .address = address,
                          .counts = counts,
                          .displacements = displacements,
                          .wide_displacements = wide_displacements,
                          .types = types};
}

typedef struct smipc_plan {
    smipc_api_call_t call;
    int error;
    int rank;
    int ranks; /* 0 if the call could not begin */
    smipc_blocks_t blocks;
    MPI_Datatype *types; /* the derived ones that the blocks use */
    size_t type_count;
    size_t type_capacity;
} smipc_plan_t;

/* Each plan that has begun must end. */
smipc_plan_t smipc_plan_begin(const char *name, MPI_Comm comm);
/* Checks a side, before any of its `blocks` blocks is used. */
void smipc_plan_open(smipc_plan_t *plan, smipc_side_t *side, int blocks);
/* `rank` may be MPI_PROC_NULL. */
void smipc_plan_send(smipc_plan_t *plan, smipc_side_t *side, int index, int rank);
void smipc_plan_receive(smipc_plan_t *plan, smipc_side_t *side, int index, int rank);
/* Hands the blocks to a function of stream/collectives.h, and returns the call's result. */
int smipc_plan_end(smipc_plan_t *plan, smipc_status_t (*enqueue)(smipc_blocks_t *blocks));

#endif
