/* Hands the PML a context that it has open, as a fault in Open MPI would.
 * Options: from=world|session. */
#include "config.h"

#include "ompi_config.h"

#include "ompi/mca/pml/pml.h"

#include "support/check.h"

#include <stdbool.h>
#include <string.h>

static MPI_Comm from_session(void)
{
#if OMPI_MAJOR_VERSION >= 5
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "twice", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
#else
    test_skip("sessions need Open MPI 5");
#endif
}

int main(int argc, char **argv)
{
    test_set_arguments(argc, argv);
    MPI_Init(&argc, &argv);
    const bool is_session = 0 == strcmp(test_option("from", "world"), "session");
    const int result = MCA_PML_CALL(add_comm(is_session ? from_session() : MPI_COMM_WORLD));
    FAIL("the job went on, with %d", result);
}
