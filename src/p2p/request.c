#include "config.h"

#include "p2p/request.h"

UCS_LIST_HEAD(smipc_completed_requests);

void smipc_request_payload_done(void *request, smipc_status_t status)
{
    smipc_request_release(request, status);
}
