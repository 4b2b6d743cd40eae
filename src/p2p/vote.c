#include "config.h"

#include "p2p/vote.h"

enum {
    ROUNDS = 32
};

typedef struct message {
    smipc_header_t header;
    uint32_t context; /* the sender's */
    uint32_t series;
    uint16_t round;
    uint16_t parity; /* of the vote's number */
    uint64_t words[SMIPC_VOTE_WORDS];
} message_t;

/* The first message may come before this rank has opened it. */
struct smipc_vote {
    uint64_t key;
    smipc_comm_t *comm;
    int rank;
    uint64_t number;
    uint16_t round;
    bool has_sent;                       /* in that round */
    size_t unsent;                       /* headers that wait for room in a lane */
    uint64_t words[2][SMIPC_VOTE_WORDS]; /* by parity, since a peer may be one vote ahead */
    uint64_t arrivals[ROUNDS];
};

static uint8_t vote_type;
static smipc_map_t votes;

static smipc_vote_t *find(const smipc_comm_t *comm, uint32_t series)
{
    const uint64_t key = (uint64_t)comm->context << 32 | series;
    smipc_vote_t *vote = smipc_map_find(&votes, key);

    if (vote == NULL) {
        *smipc_map_insert(&votes, key) = vote = smipc_allocate_zeroed(sizeof(*vote));
        vote->key = key;
    }
    return vote;
}

static void merge(uint64_t *total, const uint64_t *words)
{
    for (int i = 0; i < SMIPC_VOTE_WORDS; i++) {
        total[i] |= words[i];
    }
}

static void on_message(const smipc_arrival_t *arrival)
{
    message_t message;

    memcpy(&message, arrival->header, sizeof(message));

    smipc_vote_t *vote =
        find(smipc_comm_meant_by(smipc_peer_of(arrival), message.context), message.series);

    vote->arrivals[message.round]++;
    merge(vote->words[message.parity], message.words);
}

void smipc_votes_start(void)
{
    vote_type = smipc_am_register(on_message);
}

void smipc_votes_stop(void)
{
    smipc_map_clear(&votes, NULL);
}

smipc_vote_t *smipc_vote_open(smipc_comm_t *comm, int rank, uint32_t series)
{
    smipc_vote_t *vote = find(comm, series);

    SMIPC_ASSERT(vote->comm == NULL);
    vote->comm = comm;
    vote->rank = rank;
    return vote;
}

/* The communicator may have outlived the engine. */
void smipc_vote_close(smipc_vote_t *vote)
{
    if (smipc_map_find(&votes, vote->key) == vote) {
        smipc_map_take(&votes, vote->key);
    }
    free(vote);
}

void smipc_vote_begin(smipc_vote_t *vote, const uint64_t words[SMIPC_VOTE_WORDS])
{
    vote->number++;
    vote->round = 0;
    merge(vote->words[vote->number % 2], words);
}

static void sent(void *vote, smipc_status_t status)
{
    (void)status;
    ((smipc_vote_t *)vote)->unsent--;
}

static void send_round(smipc_vote_t *vote)
{
    const int rank = (int)((vote->rank + ((int64_t)1 << vote->round)) % vote->comm->size);
    message_t message = {.header = {vote_type, 0, sizeof(message)},
                         .context = vote->comm->context,
                         .series = (uint32_t)vote->key,
                         .round = vote->round,
                         .parity = vote->number % 2};

    memcpy(message.words, vote->words[message.parity], sizeof(message.words));
    vote->has_sent = true;
    vote->unsent++;
    smipc_endpoint_send(&smipc_comm_addressee(vote->comm, rank)->endpoint, &message.header,
                        &(smipc_payload_t){.done = sent, .user_data = vote});
}

bool smipc_vote_advance(smipc_vote_t *vote, uint64_t words[SMIPC_VOTE_WORDS])
{
    uint64_t *total = vote->words[vote->number % 2];

    for (; (int64_t)1 << vote->round < vote->comm->size; vote->round++, vote->has_sent = false) {
        if (!vote->has_sent) {
            send_round(vote);
        }
        if (vote->arrivals[vote->round] < vote->number) {
            return false;
        }
    }
    if (vote->unsent != 0) {
        return false;
    }
    memcpy(words, total, sizeof(vote->words[0]));
    memset(total, 0, sizeof(vote->words[0]));
    return true;
}
