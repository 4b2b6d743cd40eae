/* A parent has three sessions in turn. It spawns a child in the second, and connects to it again in
 * the third, so the child must learn two counts of its restarts. */
#include "config.h"

#include "transfer/session.h"

#include <stdlib.h>

#if OMPI_MAJOR_VERSION >= 5

static void run_child(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm parent = MPI_COMM_NULL;

    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Send(port, sizeof(port), MPI_CHAR, 0, 0, parent);
    MPI_Comm_disconnect(&parent);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &parent);
    exchange_pairwise(parent, 0);
    MPI_Comm_disconnect(&parent);
    MPI_Finalize();
}

static void run_parent(const char *program)
{
    char port[MPI_MAX_PORT_NAME] = "";
    char option[] = "child=1";
    char *arguments[] = {option, NULL};
    MPI_Session session = MPI_SESSION_NULL;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
    for (int round = 0; round < 2; round++) {
        MPI_Comm child = MPI_COMM_NULL;

        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);

        MPI_Comm own = create_from_set(session, "mpi://WORLD", "parent");

        if (round == 0) {
            MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, own, &child,
                           MPI_ERRCODES_IGNORE);
            MPI_Recv(port, sizeof(port), MPI_CHAR, 0, 0, child, MPI_STATUS_IGNORE);
        } else {
            MPI_Comm_connect(port, MPI_INFO_NULL, 0, own, &child);
            exchange_pairwise(child, 0);
        }
        MPI_Comm_disconnect(&child);
        MPI_Comm_free(&own);
        MPI_Session_finalize(&session);
    }
}

int main(int argc, char **argv)
{
    test_set_arguments(argc, argv);
    if (test_number_option("child", 0)) {
        run_child();
    } else {
        run_parent(argv[0]);
    }
    return EXIT_SUCCESS;
}

#else

int main(void)
{
    test_skip("needs Open MPI 5");
}

#endif
