#include "config.h"

#include "coll/cluster/cluster.h"

#include "coll/cluster/hierarchy.h"
#include "p2p/vote.h"

/* The words of the vote. Ranks that differed in the length or the method would wait for each
 * other's messages for ever. Each of those goes with its complement, so that a difference shows in
 * the OR. */
enum {
    FLAGS,
    LENGTH,
    NOT_LENGTH,
    METHOD,
    NOT_METHOD
};

/* The bits of FLAGS. */
enum {
    ABSTAINS = 1,
    IS_UNSUITABLE = 2,
    HAS_DRIVER = 4,
    HAS_GPU_DATA = 8,
    HAS_BAD_BUFFER = 16
};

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
    smipc_vote_t *vote;
    smipc_coll_step_t step; /* of the survey */
    int distance;           /* of its next step */
    smipc_name_t *names;    /* that it has gathered, from this rank's on */
    smipc_hierarchy_t *hierarchy;
};

smipc_cluster_t *smipc_cluster_create(smipc_comm_t *comm, int rank, uint32_t series, bool overlaps)
{
    smipc_cluster_t *cluster = smipc_allocate_zeroed(sizeof(*cluster));

    cluster->series = series;
    cluster->overlaps = overlaps;
    ucs_list_head_init(&cluster->queue);
    cluster->vote = smipc_vote_open(comm, rank, series);
    smipc_coll_step_init(&cluster->step, comm, rank, series, SMIPC_SERIES_TAGS - 1);
    return cluster;
}

void smipc_cluster_destroy(smipc_cluster_t *cluster)
{
    if (cluster->hierarchy != NULL) {
        smipc_hierarchy_destroy(cluster->hierarchy);
    }
    smipc_vote_close(cluster->vote);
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
    uint64_t words[SMIPC_VOTE_WORDS] = {[FLAGS] = smipc_supports_cuda() ? HAS_DRIVER : 0};

    if (collective->abstains) {
        words[FLAGS] |= ABSTAINS;
    } else if (collective->has_bad_buffer) {
        words[FLAGS] |= HAS_BAD_BUFFER;
    } else {
        if (cluster->hierarchy == NULL) {
            cluster->hierarchy = smipc_hierarchy_create(step->comm, step->rank, cluster->series);
        }
        if (!smipc_hierarchy_reserve(cluster->hierarchy, collective, &words[LENGTH],
                                     &words[METHOD])) {
            words[FLAGS] |= IS_UNSUITABLE;
        }
        words[FLAGS] |= collective->is_with_cpu ? 0 : HAS_GPU_DATA;
        words[NOT_LENGTH] = ~words[LENGTH];
        words[NOT_METHOD] = ~words[METHOD];
    }
    smipc_vote_begin(cluster->vote, words);
    cluster->state = VOTING;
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

static void end_vote(smipc_cluster_t *cluster, smipc_collective_t *collective,
                     const uint64_t *words)
{
    const uint64_t flags = words[FLAGS];
    const uint64_t differences =
        (words[LENGTH] & words[NOT_LENGTH]) | (words[METHOD] & words[NOT_METHOD]);

    cluster->is_dormant = (flags & HAS_DRIVER) == 0;
    if ((flags & HAS_BAD_BUFFER) != 0) {
        smipc_collective_refuse(collective);
        end(cluster, SMIPC_DONE);
    } else if ((flags & ABSTAINS) != 0 || (flags & HAS_GPU_DATA) == 0) {
        end(cluster, SMIPC_DECLINED);
    } else if ((flags & IS_UNSUITABLE) != 0 || differences != 0) {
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

/* Bruck's allgather: to the rank `distance` before this one, and from the rank as far after it. */
static void survey(smipc_cluster_t *cluster, smipc_collective_t *collective)
{
    smipc_coll_step_t *step = &cluster->step;
    const int size = step->comm->size;
    const int known = cluster->distance;
    smipc_name_t *names = cluster->names;

    if (known < size) {
        const size_t length = smipc_min((size_t)known, (size_t)(size - known)) * sizeof(*names);

        smipc_coll_step_receive(step, (step->rank + known) % size,
                                smipc_host_buffer(names + known, length));
        smipc_coll_step_send(step, (step->rank + size - known) % size,
                             smipc_host_buffer(names, length), SMIPC_OK);
        cluster->distance *= 2;
        return;
    }
    /* Twice in a row, they hold the names from rank 0's on. */
    memcpy(names + size, names, (size_t)size * sizeof(*names));
    smipc_hierarchy_set_topology(cluster->hierarchy, names + size - step->rank, cluster->overlaps);
    free(names);
    run(cluster, collective);
}

/* False if it has to wait. */
static bool advance(smipc_cluster_t *cluster, smipc_collective_t *collective)
{
    uint64_t words[SMIPC_VOTE_WORDS] = {0};
    smipc_status_t status = SMIPC_OK;

    if (!(cluster->state == VOTING ? smipc_vote_advance(cluster->vote, words)
                                   : smipc_coll_step_finish(&cluster->step, &status))) {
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
        end_vote(cluster, collective, words);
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
