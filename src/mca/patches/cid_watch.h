#ifndef SMIPC_MCA_PATCHES_CID_WATCH_H
#define SMIPC_MCA_PATCHES_CID_WATCH_H

/* Between these two, a communicator is under construction, and no construction can hold up another
 * for long. */
void smipc_cid_watch_begin(void);
void smipc_cid_watch_end(void);
/* For when Open MPI finalizes. */
void smipc_cid_watch_stop(void);

#endif
