/* What differs between Open MPI's series in the interface of an osc component. See compat.h. */
#ifndef SMIPC_MCA_COMPAT_OSC_H
#define SMIPC_MCA_COMPAT_OSC_H

#include "ompi_config.h"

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

/* Whether osc/ucx finishes an accumulate before it gives up the target's lock. */
#define SMIPC_OSC_UCX_IS_ATOMIC (OMPI_MAJOR_VERSION >= 5)

/* Whether a window's target finds predefined types in ompi_datatype_basicDatatypes. */
#define SMIPC_OSC_FINDS_TYPES_BY_ID (OMPI_MAJOR_VERSION == 4)

#endif
