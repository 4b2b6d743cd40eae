#ifndef SMIPC_MCA_COLL_HELP_H
#define SMIPC_MCA_COLL_HELP_H

/* Prints a section of help-coll-smipc.txt, whose format takes the arguments. */
void smipc_coll_help(const char *topic, ...);

/* For a rank that cannot stage data which others are waiting for. Going on would hand them garbage,
 * and returning an error would leave them hanging. */
_Noreturn void smipc_coll_abandon_job(void);

#endif
