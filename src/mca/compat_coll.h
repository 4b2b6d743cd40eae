/* What differs between Open MPI's series in the interface of a coll component. See compat.h. */
#ifndef SMIPC_MCA_COMPAT_COLL_H
#define SMIPC_MCA_COMPAT_COLL_H

#include "ompi_config.h"

#include "ompi/mca/coll/coll.h"

#include <stdbool.h>
#include <stddef.h>

/* A call's counts or displacements, one for each peer, as the program passed them. */
struct smipc_array {
    const void *values; /* NULL if the call has none */
    bool is_wide;       /* they are as wide as a ptrdiff_t; else they are ints */
};

#if OMPI_MAJOR_VERSION >= 6

#define SMIPC_COLL_BASE_VERSION MCA_COLL_BASE_VERSION_3_0_0

/* Whether Open MPI enters a module's functions in the communicator's table, holds a reference for
 * each slot, and disables only the modules that are in the table. If not, a module enters and
 * removes its own functions, and every one is disabled. */
#define SMIPC_COLL_BASE_OWNS_TABLE false

typedef size_t smipc_coll_count_t;
typedef ompi_count_array_t smipc_coll_counts_t;
typedef ompi_disp_array_t smipc_coll_displacements_t;
typedef ompi_disp_array_t smipc_coll_offsets_t;

static inline struct smipc_array smipc_array_from_counts(smipc_coll_counts_t counts)
{
    return (struct smipc_array){ompi_count_array_ptr(counts), ompi_count_array_is_64bit(counts)};
}

static inline struct smipc_array smipc_array_from_displacements(smipc_coll_displacements_t places)
{
    return (struct smipc_array){ompi_disp_array_ptr(places), ompi_disp_array_is_64bit(places)};
}

static inline smipc_coll_counts_t smipc_array_to_counts(struct smipc_array array)
{
    return array.is_wide ? ompi_count_array_create_c(array.values)
                         : ompi_count_array_create(array.values);
}

static inline smipc_coll_displacements_t smipc_array_to_displacements(struct smipc_array array)
{
    return array.is_wide ? ompi_disp_array_create_c(array.values)
                         : ompi_disp_array_create(array.values);
}

#define smipc_array_from_offsets smipc_array_from_displacements
#define smipc_array_to_offsets smipc_array_to_displacements

#else

#if OMPI_MAJOR_VERSION == 5
#define SMIPC_COLL_BASE_VERSION MCA_COLL_BASE_VERSION_2_4_0
#else
#define SMIPC_COLL_BASE_VERSION MCA_COLL_BASE_VERSION_2_0_0
#endif

#define SMIPC_COLL_BASE_OWNS_TABLE true

typedef int smipc_coll_count_t;
typedef const int *smipc_coll_counts_t;
typedef const int *smipc_coll_displacements_t;
typedef const MPI_Aint *smipc_coll_offsets_t; /* the displacements of MPI_Neighbor_alltoallw */

static inline struct smipc_array smipc_array_from_counts(smipc_coll_counts_t counts)
{
    return (struct smipc_array){counts, false};
}

static inline struct smipc_array smipc_array_from_offsets(smipc_coll_offsets_t offsets)
{
    return (struct smipc_array){offsets, true};
}

static inline smipc_coll_counts_t smipc_array_to_counts(struct smipc_array array)
{
    return array.values;
}

static inline smipc_coll_offsets_t smipc_array_to_offsets(struct smipc_array array)
{
    return array.values;
}

#define smipc_array_from_displacements smipc_array_from_counts
#define smipc_array_to_displacements smipc_array_to_counts

#endif

/* The arrays of datatypes that Open MPI's bindings note in the request of an MPI_Ialltoallw. */
#if OMPI_MAJOR_VERSION >= 5
#define SMIPC_RETAINED_TYPES(request) ((request)->data.refcounted.vecs)
#else
#define SMIPC_RETAINED_TYPES(request) ((request)->data.vecs)
#endif

/* Whether coll/han can leave its buffers in a reduction that it cuts into segments. */
#define SMIPC_HAN_OVERRUNS_SEGMENTS (OMPI_MAJOR_VERSION == 4)

static inline ptrdiff_t smipc_array_at(struct smipc_array array, int index)
{
    return array.is_wide ? ((const ptrdiff_t *)array.values)[index]
                         : ((const int *)array.values)[index];
}

#endif
