#include "config.h"

#include "coll/team.h"

#include "coll/cluster/cluster.h"
#include "coll/node/channel.h"
#include "coll/node/direct.h"
#include "coll/notices.h"
#include "gpu/buffer.h"
#include "util/background.h"

struct smipc_team {
    ucs_list_link_t link;
    bool overlaps;
    smipc_direct_t *direct; /* within a node; otherwise `cluster` is set */
    smipc_cluster_t *cluster;
};

UCS_LIST_HEAD(smipc_busy_teams);

smipc_locality_t smipc_team_locality(smipc_comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++) {
        if (!smipc_peer_is_intra_node(smipc_comm_peer(comm, rank))) {
            return SMIPC_ACROSS_NODES;
        }
    }
    return comm->size <= SMIPC_TEAM_LIMIT && (smipc_settings.lanes & SMIPC_ALLOW_IPC) != 0
               ? SMIPC_WITHIN_NODE
               : SMIPC_NO_TEAM;
}

smipc_team_t *smipc_team_create(smipc_comm_t *comm, int rank, smipc_locality_t locality,
                                uint32_t series, smipc_team_t *roll)
{
    smipc_team_t *team = smipc_allocate(sizeof(*team));

    *team = (smipc_team_t){.overlaps = series != SMIPC_SERIES_BLOCKING};
    ucs_list_head_init(&team->link);
    if (locality == SMIPC_WITHIN_NODE) {
        team->direct =
            smipc_direct_create(smipc_series_name(comm, series, NULL, comm->size), rank, comm->size,
                                team->overlaps, roll != NULL ? roll->direct : NULL);
    } else {
        team->cluster = smipc_cluster_create(comm, rank, series, team->overlaps);
    }
    return team;
}

void smipc_team_destroy(smipc_team_t *team)
{
    SMIPC_ASSERT(!smipc_list_has_items(&team->link));
    if (team->direct != NULL) {
        smipc_direct_destroy(team->direct);
    } else {
        smipc_cluster_destroy(team->cluster);
    }
    free(team);
}

void smipc_teams_stop(void)
{
    smipc_channels_stop();
    smipc_notices_stop();
}

/* False unless the buffers can be used, and are of one context. */
static bool bind(smipc_collective_t *collective)
{
    smipc_gpu_context_t *context = NULL;

    collective->is_with_cpu = true;
    for (int side = 0; side < SMIPC_SIDES; side++) {
        smipc_buffer_t *buffer = &collective->buffer[side];

        if (buffer->length == 0) {
            continue;
        }
        if (!buffer->on_device) {
            return false;
        }
        smipc_gpu_bind(buffer);
        if (buffer->status != SMIPC_OK || (context != NULL && context != buffer->memory.context)) {
            return false;
        }
        context = buffer->memory.context;
        smipc_gpu_leave_to_cpu(buffer);
        /* A result's pages may be nowhere yet. */
        collective->is_with_cpu &=
            buffer->is_managed || (side == SMIPC_RECEIVE && buffer->memory.is_managed &&
                                   collective->buffer[SMIPC_SEND].length != 0);
        smipc_buffer_return_to_gpu(buffer);
    }
    return true;
}

static int progress(smipc_team_t *team)
{
    const int events = team->direct != NULL ? smipc_direct_progress(team->direct)
                                            : smipc_cluster_progress(team->cluster);

    if (team->direct != NULL ? smipc_direct_is_idle(team->direct)
                             : smipc_cluster_is_idle(team->cluster)) {
        smipc_list_remove(&team->link);
        if (team->overlaps) {
            smipc_background_release();
        }
    }
    return events;
}

void smipc_team_start(smipc_team_t *team, smipc_collective_t *collective)
{
    collective->status = SMIPC_OK;
    collective->is_part = false;
    collective->has_bad_buffer = !collective->abstains && collective->has_bad_buffer;
    if (collective->has_bad_buffer) {
        memset(collective->buffer, 0, sizeof(collective->buffer));
    }
    collective->abstains = collective->abstains || !bind(collective);
    if (team->cluster != NULL) {
        smipc_cluster_start(team->cluster, collective);
    } else if (!collective->abstains) {
        smipc_direct_start(team->direct, collective);
    } else {
        smipc_direct_abstain(team->direct);
        smipc_collective_reach(collective, SMIPC_DECLINED);
        return;
    }
    if (!smipc_list_has_items(&team->link) && team->overlaps) {
        smipc_background_hold();
    }
    smipc_list_add_once(&smipc_busy_teams, &team->link);
    progress(team);
}

void smipc_team_abstain(smipc_team_t *team)
{
    smipc_direct_abstain(team->direct);
}

bool smipc_team_have_all_come(const smipc_team_t *team)
{
    return smipc_direct_have_all_come(team->direct);
}

int smipc_busy_teams_progress(void)
{
    smipc_team_t *team = NULL;
    smipc_team_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(team, next, &smipc_busy_teams, link)
    {
        events += progress(team);
    }
    return events;
}
