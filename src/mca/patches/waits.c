/* Tells the engine when the program waits. Open MPI has one progress function for the calls that
 * block and those that must not, but it waits for requests through a table that anyone may wrap. */
#include "config.h"

#include "mca/patches/waits.h"

#include "ompi_config.h"

#include "ompi/request/request.h"

#include "engine/progress.h"

static ompi_request_fns_t beneath;

static int wait_one(ompi_request_t **request, ompi_status_public_t *status)
{
    smipc_wait_begin();
    return smipc_wait_end(beneath.req_wait(request, status));
}

static int wait_any(size_t count, ompi_request_t **requests, int *index,
                    ompi_status_public_t *status)
{
    smipc_wait_begin();
    return smipc_wait_end(beneath.req_wait_any(count, requests, index, status));
}

static int wait_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    smipc_wait_begin();
    return smipc_wait_end(beneath.req_wait_all(count, requests, statuses));
}

static int wait_some(size_t count, ompi_request_t **requests, int *done, int *indices,
                     ompi_status_public_t *statuses)
{
    smipc_wait_begin();
    return smipc_wait_end(beneath.req_wait_some(count, requests, done, indices, statuses));
}

void smipc_patch_waits(void)
{
    /* Another's wrapper above has kept these in place since the last start. */
    if (beneath.req_wait != NULL) {
        return;
    }
    beneath = ompi_request_functions;
    ompi_request_functions.req_wait = wait_one;
    ompi_request_functions.req_wait_any = wait_any;
    ompi_request_functions.req_wait_all = wait_all;
    ompi_request_functions.req_wait_some = wait_some;
}

void smipc_restore_waits(void)
{
    if (ompi_request_functions.req_wait == wait_one) {
        ompi_request_functions = beneath;
        beneath = (ompi_request_fns_t){0};
    }
}
