/* An allreduce up and down a binomial tree, with a tag that only its construction uses. */
#include "config.h"

#include "mca/patches/cid_allreduce.h"

#include "mca/coll/staging.h"
#include "mca/services.h"
#include "p2p/tags.h"

#include "ompi/mca/pml/pml.h"

enum {
    MAX_STEPS = 64, /* two for each bit of a rank, and two more */
    MAX_LEAP = 31   /* a prime, so that a coarse clock gives every remainder */
};

struct step {
    ompi_communicator_t *comm;
    int peer;
    bool sends;
};

struct allreduce {
    struct smipc_polled polled;
    int tag;
    bool is_max;
    int *result; /* which another thread may read, as soon as the request is complete */
    int value;
    int received;
    int leap; /* what a root has yet to add to the result */
    struct step steps[MAX_STEPS];
    int step_count;
    int next_step;
    ompi_request_t *message;
};

static void add_step(struct allreduce *allreduce, ompi_communicator_t *comm, unsigned peer,
                     bool sends)
{
    allreduce->steps[allreduce->step_count++] = (struct step){comm, (int)peer, sends};
}

/* A rank's parent lacks its lowest bit, and each of its children has one lower bit more. The roots
 * of an intercommunicator's two trees are each other's parents. */
static void plan(struct allreduce *allreduce, ompi_communicator_t *comm)
{
    ompi_communicator_t *side = OMPI_COMM_IS_INTER(comm) ? comm->c_local_comm : comm;
    const unsigned rank = (unsigned)ompi_comm_rank(side);
    const unsigned size = (unsigned)ompi_comm_size(side);
    unsigned bit = 1;

    for (; 0 == (rank & bit) && rank + bit < size; bit *= 2) {
        add_step(allreduce, side, rank + bit, false);
    }
    if (0 != rank || side != comm) {
        add_step(allreduce, 0 != rank ? side : comm, rank & (rank - 1), true);
        add_step(allreduce, 0 != rank ? side : comm, rank & (rank - 1), false);
    }
    while (0 != (bit /= 2)) {
        add_step(allreduce, side, rank + bit, true);
    }
}

/* Two constructions that ranks have taken up in different orders ask for the same CID. Both fail,
 * and would go on to the next one together for ever. Any higher CID will do, so a later try leaps
 * by a random amount. */
static int leap_for(const struct smipc_cid_context *context, bool is_max)
{
    const bool has_tried = 0 != __atomic_load_n(&context->nextcid, __ATOMIC_ACQUIRE);

    return is_max && has_tried && 0 == ompi_comm_rank(context->comm) ? (int)(smipc_now() % MAX_LEAP)
                                                                     : 0;
}

/* The local side of an intercommunicator also has constructions of its own. */
static int tag_for(const struct smipc_cid_context *context)
{
    const uint32_t number = smipc_services.construction_number(context->newcomm);

    return smipc_internal_tag(SMIPC_TAGS_OF_CONSTRUCTIONS,
                              2 * number + (OMPI_COMM_IS_INTER(context->comm) ? 1 : 0));
}

static int post(struct allreduce *allreduce, struct step step)
{
    if (!step.sends) {
        return MCA_PML_CALL(irecv(&allreduce->received, 1, MPI_INT, step.peer, allreduce->tag,
                                  step.comm, &allreduce->message));
    }
    allreduce->value += allreduce->leap;
    allreduce->leap = 0;
    return MCA_PML_CALL(isend(&allreduce->value, 1, MPI_INT, step.peer, allreduce->tag,
                              MCA_PML_BASE_SEND_STANDARD, step.comm, &allreduce->message));
}

/* Taking a value in twice changes no maximum or minimum, so all steps end alike. */
static bool advance(struct smipc_polled *polled, ompi_status_public_t *status)
{
    struct allreduce *allreduce = (struct allreduce *)polled;
    int *error = &status->MPI_ERROR;

    while (MPI_SUCCESS == *error) {
        if (MPI_REQUEST_NULL != allreduce->message && !REQUEST_COMPLETE(allreduce->message)) {
            return false;
        }
        *error = smipc_wait(&allreduce->message, MPI_STATUS_IGNORE);
        if ((allreduce->received > allreduce->value) == allreduce->is_max) {
            allreduce->value = allreduce->received;
        }
        if (MPI_SUCCESS != *error || allreduce->step_count == allreduce->next_step) {
            break;
        }
        *error = post(allreduce, allreduce->steps[allreduce->next_step++]);
    }
    __atomic_store_n(allreduce->result, allreduce->value, __ATOMIC_RELEASE);
    return true;
}

static void destroy(struct smipc_polled *polled)
{
    free(polled);
}

ompi_request_t *smipc_cid_allreduce(const struct smipc_cid_context *context, int input, int *result,
                                    bool is_max)
{
    static const struct smipc_polled_kind kind = {.advance = advance, .destroy = destroy};
    struct allreduce *allreduce = smipc_allocate(sizeof(*allreduce));

    *allreduce = (struct allreduce){.tag = tag_for(context),
                                    .is_max = is_max,
                                    .result = result,
                                    .value = input,
                                    .received = input,
                                    .leap = leap_for(context, is_max),
                                    .message = MPI_REQUEST_NULL};
    plan(allreduce, context->comm);
    return smipc_polled_init(&allreduce->polled, &kind, false, OMPI_REQUEST_COLL,
                             (ompi_mpi_object_t){.comm = context->comm});
}
