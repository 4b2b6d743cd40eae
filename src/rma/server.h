/* Carries out other ranks' requests: as a target that they cannot map, or as their GPU's owner. */
#ifndef SMIPC_RMA_SERVER_H
#define SMIPC_RMA_SERVER_H

void smipc_rma_server_start(void);
/* Returns the number of events. */
int smipc_rma_server_progress(void);
void smipc_rma_server_stop(void);

#endif
