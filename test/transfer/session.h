#ifndef SMIPC_TEST_SESSION_H
#define SMIPC_TEST_SESSION_H

#include "transfer/batch.h"

#if OMPI_MAJOR_VERSION >= 5

static inline MPI_Comm create_from_set(MPI_Session session, const char *set, const char *tag)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;

    CHECK_MPI(MPI_Group_from_session_pset(session, set, &group));
    CHECK_MPI(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm));
    MPI_Group_free(&group);
    return comm;
}

#endif

#endif
