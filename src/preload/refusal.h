/* Ending a job with one message, before its ranks can talk to each other. */
#ifndef SMIPC_PRELOAD_REFUSAL_H
#define SMIPC_PRELOAD_REFUSAL_H

/* Ends this rank with status 1. It prints the message unless another rank of its node has. */
__attribute__((noreturn, format(printf, 1, 2))) void smipc_refuse_job(const char *format, ...);

#endif
