/*
 * Requests that Open MPI's progress loop polls. A completion callback cannot safely be added to a
 * request beneath, which another thread may be completing.
 */
#ifndef SMIPC_MCA_COLL_POLLED_H
#define SMIPC_MCA_COLL_POLLED_H

#include "ompi_config.h"

#include "ompi/mca/coll/base/coll_base_util.h"

struct smipc_polled;

struct smipc_polled_kind {
    /* NULL unless it can be persistent. */
    void (*start)(struct smipc_polled *polled);
    /* Must not block. True once the operation is over, and `status` has its outcome. */
    bool (*advance)(struct smipc_polled *polled, ompi_status_public_t *status);
    void (*destroy)(struct smipc_polled *polled);
};

struct smipc_polled {
    /* Open MPI's bindings cast every collective request to this type. */
    ompi_coll_base_nbc_request_t request;
    const struct smipc_polled_kind *kind;
    unsigned activations; /* starts that progress has yet to be done with */
    bool is_abandoned;
    struct smipc_polled *next;
};

/* Unless it is persistent, it is under way from here on. Errors go to the handler of `owner`. */
ompi_request_t *smipc_polled_init(struct smipc_polled *polled, const struct smipc_polled_kind *kind,
                                  bool is_persistent, ompi_request_type_t type,
                                  ompi_mpi_object_t owner);

#endif
