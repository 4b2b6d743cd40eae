/* The 16-bit floating-point types, which mca/patches/float16_types.c makes. */
#include "config.h"

#include <mpi.h>

#include <mpi-ext.h>

/* Before smipc.h gives the name a meaning of its own. */
#ifdef MPIX_C_FLOAT16
#define OPEN_MPI_HAS_FLOAT16 1
#else
#define OPEN_MPI_HAS_FLOAT16 0
#endif

#include "api/smipc.h"

#include "api/plugin.h"
#include "mca/services.h"

static MPI_Datatype from_plugin(const MPI_Datatype *type, const char *name)
{
    if (!smipc_api_has_plugin(name)) {
        return MPI_DATATYPE_NULL;
    }
    if (*type == NULL) {
        smipc_warn("hidden-datatype-table", name);
        return MPI_DATATYPE_NULL;
    }
    return *type;
}

MPI_Datatype smipc_float16_type(void)
{
#if OPEN_MPI_HAS_FLOAT16
    return MPIX_C_FLOAT16;
#else
    return from_plugin(&smipc_services.float16, "MPIX_C_FLOAT16");
#endif
}

MPI_Datatype smipc_bfloat16_type(void)
{
    return from_plugin(&smipc_services.bfloat16, "MPIX_BFLOAT16");
}
