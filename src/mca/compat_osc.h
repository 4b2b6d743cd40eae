/* What differs between Open MPI's series in the interface of an osc component. See compat.h. */
#ifndef SMIPC_MCA_COMPAT_OSC_H
#define SMIPC_MCA_COMPAT_OSC_H

#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"

#include <stddef.h>

#if OMPI_MAJOR_VERSION >= 6
#define SMIPC_OSC_BASE_VERSION OMPI_OSC_BASE_VERSION_4_0_0
typedef size_t smipc_osc_count_t;
typedef ptrdiff_t smipc_osc_unit_t;
#else
#define SMIPC_OSC_BASE_VERSION OMPI_OSC_BASE_VERSION_3_0_0
typedef int smipc_osc_count_t;
typedef int smipc_osc_unit_t;
#endif

/* MPI_Type_create_hindexed for MPI_BYTE. The components beneath read the arguments that it notes.
 */
static inline int smipc_create_byte_blocks(int count, const int *sizes, const MPI_Aint *places,
                                           MPI_Datatype *type)
{
#if OMPI_MAJOR_VERSION >= 6
    const ompi_count_array_t counts[] = {ompi_count_array_create(&count),
                                         ompi_count_array_create(sizes)};
    const ompi_disp_array_t displacements = ompi_disp_array_create_c(places);
    MPI_Datatype element = MPI_BYTE;
    const int error =
        ompi_datatype_create_hindexed((size_t)count, counts[1], displacements, element, type);

    return error != OMPI_SUCCESS
               ? error
               : ompi_datatype_set_args(*type, (size_t)count + 1, 0, counts, (size_t)count,
                                        displacements, 1, &element, MPI_COMBINER_HINDEXED);
#else
    return PMPI_Type_create_hindexed(count, sizes, places, MPI_BYTE, type);
#endif
}

/* Whether osc/ucx finishes an accumulate before it gives up the target's lock. */
#define SMIPC_OSC_UCX_IS_ATOMIC (OMPI_MAJOR_VERSION >= 5)

/* Whether a window's target finds predefined types in ompi_datatype_basicDatatypes. */
#define SMIPC_OSC_FINDS_TYPES_BY_ID (OMPI_MAJOR_VERSION == 4)

#endif
