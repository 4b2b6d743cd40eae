/* State that Open MPI leaves wrong when its last session closes, and crashes on in the next. */
#ifndef SMIPC_MCA_PATCHES_LEFTOVERS_H
#define SMIPC_MCA_PATCHES_LEFTOVERS_H

/* While Open MPI stops. */
void smipc_leftovers_stop(void);
/* While it starts, once the osc components have registered their parameters. */
void smipc_leftovers_start(void);

#endif
