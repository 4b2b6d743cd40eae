#include "config.h"

#include "engine/collectives.h"

#include "engine/lock.h"

bool smipc_team_is_possible(smipc_comm_t *comm)
{
    smipc_lock();

    const bool is_possible = smipc_direct_is_possible(comm);

    smipc_unlock();
    return is_possible;
}

uint64_t smipc_team_create_control(const smipc_comm_t *comm)
{
    smipc_lock();

    const uint64_t control = smipc_direct_create_control(comm);

    smipc_unlock();
    return control;
}

smipc_team_t *smipc_team_join(const smipc_comm_t *comm, int rank, uint64_t control)
{
    smipc_lock();

    smipc_team_t *team = smipc_direct_join(comm, rank, control);

    smipc_unlock();
    return team;
}

void smipc_team_leave(smipc_team_t *team)
{
    smipc_lock();
    smipc_direct_leave(team);
    smipc_unlock();
}

static void wait_unlocked(void)
{
    smipc_unlock();
    smipc_mpi_callbacks.progress();
    smipc_lock();
}

bool smipc_team_run(smipc_team_t *team, smipc_collective_t *collective, smipc_status_t *status)
{
    smipc_lock();

    const bool is_done = smipc_direct_run(team, collective, wait_unlocked, status);

    smipc_unlock();
    return is_done;
}

void smipc_team_barrier(smipc_team_t *team)
{
    smipc_mpi_callbacks.progress(); /* for a rank that never has to wait */
    smipc_direct_barrier(team, smipc_mpi_callbacks.progress);
}
