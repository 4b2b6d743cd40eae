/*
 * A program may free a communicator while a collective on it is pending, but coll/libnbc holds no
 * reference to it. So its request gets one, which the request's function for freeing gives back.
 * Only the request's owner calls that, unlike a completion callback, which any thread may.
 */
#include "config.h"

#include "mca/patches/libnbc.h"

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/request/request.h"

#include <stdatomic.h>
#include <string.h>

static _Atomic ompi_request_free_fn_t libnbc_free;

/* libnbc uses the request again, and sets its functions only once. */
static int free_request(ompi_request_t **request)
{
    ompi_communicator_t *comm = (*request)->req_mpi_object.comm;

    if (!REQUEST_COMPLETE(*request)) {
        return MPI_ERR_REQUEST;
    }
    (*request)->req_free = libnbc_free;

    const int error = ompi_request_free(request);

    OBJ_RELEASE(comm);
    return error;
}

void smipc_libnbc_retain_comm(ompi_request_t *request)
{
    if (request->req_free != libnbc_free) {
        const opal_class_t *class = ((const opal_object_t *)request)->obj_class;

        if (class == NULL || strcmp(class->cls_name, "ompi_coll_libnbc_request_t") != 0) {
            return;
        }
        libnbc_free = request->req_free;
    }
    OBJ_RETAIN(request->req_mpi_object.comm);
    request->req_free = free_request;
}
