/* A staging around an operation that does not block. */
#include "config.h"

#include "mca/coll/staging.h"

bool smipc_staging_advance(struct smipc_staging *staging, ompi_status_public_t *status)
{
    if (!staging->is_copying_back) {
        if (!REQUEST_COMPLETE(staging->operation)) {
            return false;
        }
        smipc_staging_note(staging, smipc_wait(&staging->operation, status));
        smipc_staging_post(staging, SMIPC_AFTER);
        staging->is_copying_back = true;
    }
    if (!smipc_staging_has_copied(staging, SMIPC_AFTER)) {
        return false;
    }
    status->MPI_ERROR = smipc_staging_finish(staging, SMIPC_AFTER);
    staging->is_copying_back = false;
    return true;
}

static bool advance(struct smipc_polled *polled, ompi_status_public_t *status)
{
    return smipc_staging_advance((struct smipc_staging *)polled, status);
}

static void destroy(struct smipc_polled *polled)
{
    smipc_staging_destroy((struct smipc_staging *)polled);
}

ompi_request_t *smipc_staging_to_request(struct smipc_staging *staging, ompi_request_t *operation,
                                         ompi_request_type_t type, ompi_mpi_object_t owner)
{
    static const struct smipc_polled_kind kind = {.advance = advance, .destroy = destroy};

    staging->operation = operation;
    return smipc_polled_init(&staging->polled, &kind, false, type, owner);
}
