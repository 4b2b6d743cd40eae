#ifndef SMIPC_MCA_COLL_HELP_H
#define SMIPC_MCA_COLL_HELP_H

/* Prints a section of help-coll-smipc.txt, whose format takes the arguments. */
void smipc_coll_help(const char *topic, ...);

#endif
