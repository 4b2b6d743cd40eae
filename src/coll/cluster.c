#include "config.h"

#include "coll/cluster.h"

#include "coll/hierarchy.h"
#include "util/tuning.h"

/* The bits of a ballot, which are combined by OR. */
enum {
    ABSTAINS = 1,
    IS_UNSUITABLE = 2,
    HAS_DRIVER = 4,
    HAS_GPU_DATA = 8,
    HAS_BAD_BUFFER = 16
};

/* Ranks that differed in the second or third would wait for each other's messages for ever. */
typedef struct ballot {
    uint64_t bits;
    uint64_t length;
    uint64_t window;
    uint64_t differences;
} ballot_t;

typedef enum state {
    BETWEEN,
    VOTING,
    SURVEYING, /* gathering the node names */
    RUNNING
} state_t;

typedef struct waiting {
    ucs_list_link_t link;
    smipc_collective_t *collective;
} waiting_t;

struct smipc_cluster {
    uint32_t series;
    bool overlaps;
    bool is_dormant;       /* no later vote could pass */
    ucs_list_link_t queue; /* its head is under way */
    state_t state;
    smipc_coll_step_t step;
    int distance; /* of the vote's or the survey's next step */
    ballot_t ballot;
    ballot_t incoming;
    smipc_name_t *names; /* during the survey, from this rank's on */
    smipc_hierarchy_t *hierarchy;
};

smipc_cluster_t *smipc_cluster_create(smipc_comm_t *comm, int rank, uint32_t series, bool overlaps)
{
    smipc_cluster_t *cluster = smipc_allocate_zeroed(sizeof(*cluster));

    cluster->series = series;
    cluster->overlaps = overlaps;
    ucs_list_head_init(&cluster->queue);
    smipc_coll_step_init(&cluster->step, comm, rank, series, SMIPC_SERIES_TAGS - 1);
    return cluster;
}

void smipc_cluster_destroy(smipc_cluster_t *cluster)
{
    if (cluster->hierarchy != NULL) {
        smipc_hierarchy_destroy(cluster->hierarchy);
    }
    free(cluster);
}

bool smipc_cluster_is_idle(const smipc_cluster_t *cluster)
{
    return !smipc_list_has_items(&cluster->queue);
}

void smipc_cluster_start(smipc_cluster_t *cluster, smipc_collective_t *collective)
{
    waiting_t *waiting = smipc_allocate(sizeof(*waiting));

    waiting->collective = collective;
    smipc_collective_reach(collective, SMIPC_UNDECIDED);
    ucs_list_add_tail(&cluster->queue, &waiting->link);
}

static void end(smipc_cluster_t *cluster, smipc_outcome_t outcome)
{
    waiting_t *waiting = ucs_list_extract_head(&cluster->queue, waiting_t, link);

    if (cluster->hierarchy != NULL) {
        smipc_hierarchy_release(cluster->hierarchy);
    }
    cluster->state = BETWEEN;
    smipc_collective_reach(waiting->collective, outcome);
    free(waiting);
}

static void begin_vote(smipc_cluster_t *cluster, smipc_collective_t *collective)
{
    const smipc_coll_step_t *step = &cluster->step;
    ballot_t *ballot = &cluster->ballot;

    *ballot = (ballot_t){.bits = smipc_supports_cuda() ? HAS_DRIVER : 0};
    if (collective->abstains) {
        ballot->bits |= ABSTAINS;
    } else if (collective->has_bad_buffer) {
        ballot->bits |= HAS_BAD_BUFFER;
    } else {
        if (cluster->hierarchy == NULL) {
            cluster->hierarchy = smipc_hierarchy_create(step->comm, step->rank, cluster->series);
        }
        ballot->bits |= collective->is_with_cpu ? 0 : HAS_GPU_DATA;
        ballot->bits |= smipc_hierarchy_reserve(cluster->hierarchy, collective, &ballot->length)
                            ? 0
                            : IS_UNSUITABLE;
        ballot->window = smipc_tuning.coll_window;
    }
    cluster->incoming = *ballot;
    cluster->distance = 1;
    cluster->state = VOTING;
}

/* A step of Bruck's allgather: to the rank `distance` before this one, and from that after. False
 * if there is none left. */
static bool exchange(smipc_cluster_t *cluster, void *out, void *in, size_t length)
{
    smipc_coll_step_t *step = &cluster->step;
    const int size = step->comm->size;

    if (cluster->distance >= size) {
        return false;
    }
    smipc_coll_step_receive(step, (step->rank + cluster->distance) % size,
                            smipc_host_buffer(in, length));
    smipc_coll_step_send(step, (step->rank + size - cluster->distance) % size,
                         smipc_host_buffer(out, length), SMIPC_OK);
    cluster->distance *= 2;
    return true;
}

static void run(smipc_cluster_t *cluster, smipc_collective_t *collective)
{
    if (smipc_hierarchy_begin(cluster->hierarchy)) {
        smipc_collective_reach(collective, SMIPC_UNDER_WAY);
        cluster->state = RUNNING;
    } else {
        cluster->is_dormant = true;
        end(cluster, SMIPC_UNSUITABLE);
    }
}

static void vote(smipc_cluster_t *cluster, smipc_collective_t *collective)
{
    ballot_t *ballot = &cluster->ballot;
    const ballot_t *incoming = &cluster->incoming;

    ballot->bits |= incoming->bits;
    ballot->differences |= incoming->differences | (ballot->length ^ incoming->length) |
                           (ballot->window ^ incoming->window);
    if (exchange(cluster, ballot, &cluster->incoming, sizeof(*ballot))) {
        return;
    }
    cluster->is_dormant = (ballot->bits & HAS_DRIVER) == 0;
    if ((ballot->bits & HAS_BAD_BUFFER) != 0) {
        smipc_collective_refuse(collective);
        end(cluster, SMIPC_DONE);
    } else if ((ballot->bits & ABSTAINS) != 0 || (ballot->bits & HAS_GPU_DATA) == 0) {
        end(cluster, SMIPC_DECLINED);
    } else if ((ballot->bits & IS_UNSUITABLE) != 0 || ballot->differences != 0) {
        end(cluster, SMIPC_UNSUITABLE);
    } else if (smipc_hierarchy_has_topology(cluster->hierarchy)) {
        run(cluster, collective);
    } else {
        cluster->names =
            smipc_allocate(2 * (size_t)cluster->step.comm->size * sizeof(smipc_name_t));
        cluster->names[0] = smipc_node_name();
        cluster->distance = 1;
        cluster->state = SURVEYING;
    }
}

static void survey(smipc_cluster_t *cluster, smipc_collective_t *collective)
{
    const size_t size = (size_t)cluster->step.comm->size;
    const size_t known = smipc_min((size_t)cluster->distance, size);
    smipc_name_t *names = cluster->names;

    if (exchange(cluster, names, names + known, smipc_min(known, size - known) * sizeof(*names))) {
        return;
    }
    /* Twice in a row, they hold the names from rank 0's on. */
    memcpy(names + size, names, size * sizeof(*names));
    smipc_hierarchy_set_topology(cluster->hierarchy, names + size - cluster->step.rank,
                                 cluster->overlaps);
    free(names);
    run(cluster, collective);
}

/* False if it has to wait. */
static bool advance(smipc_cluster_t *cluster, smipc_collective_t *collective)
{
    smipc_status_t status = SMIPC_OK;

    if (!smipc_coll_step_finish(&cluster->step, &status)) {
        return false;
    }
    if (status != SMIPC_OK) {
        smipc_fatal("vote-failed");
    }
    switch (cluster->state) {
    case BETWEEN:
        cluster->is_dormant ? end(cluster, SMIPC_UNSUITABLE) : begin_vote(cluster, collective);
        break;
    case VOTING:
        vote(cluster, collective);
        break;
    case SURVEYING:
        survey(cluster, collective);
        break;
    case RUNNING:
        if (!smipc_hierarchy_is_done(cluster->hierarchy)) {
            return smipc_hierarchy_advance(cluster->hierarchy);
        }
        smipc_counters.hierarchical_collectives++;
        end(cluster, SMIPC_DONE);
        break;
    }
    return true;
}

int smipc_cluster_progress(smipc_cluster_t *cluster)
{
    int events = 0;

    while (
        !smipc_cluster_is_idle(cluster) &&
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the head that was freed has left the list */
        advance(cluster, ucs_list_head(&cluster->queue, waiting_t, link)->collective)) {
        events++;
    }
    return events;
}
