#include "config.h"

#include "rma/rma.h"

#include "rma/epoch.h"
#include "rma/origin.h"
#include "rma/server.h"

size_t smipc_rma_window_count;

void smipc_rma_start(void)
{
    smipc_rma_origin_start();
    smipc_rma_server_start();
    smipc_rma_epochs_start();
}

void smipc_rma_stop(void)
{
    smipc_rma_epochs_stop();
    smipc_rma_server_stop();
    smipc_rma_origin_stop();
    smipc_rma_windows_stop();
    smipc_rma_window_count = 0;
}

int smipc_rma_progress_windows(void)
{
    int events = smipc_rma_epochs_progress();

    events += smipc_rma_origin_progress();
    return events + smipc_rma_server_progress();
}
