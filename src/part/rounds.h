/* The rounds that the host starts and waits for, in which kernels may also take part. */
#ifndef SMIPC_PART_ROUNDS_H
#define SMIPC_PART_ROUNDS_H

#include "part/request.h"

/* `buffer` is a new description of the request's own. */
void smipc_round_start(smipc_part_t *part, const smipc_buffer_t *buffer);
/* For an active send. False, with nothing done, if a partition is ready already. */
bool smipc_round_make_ready(smipc_part_t *part, smipc_part_range_t partitions);
/* For a receive. True also if it is not active, or has failed. */
bool smipc_round_has_arrived(smipc_part_t *part, size_t partition);
/* True if the round is over, which makes the request inactive. */
bool smipc_round_try_to_end(smipc_part_t *part);

/* Tells this end's kernels, and a linked sender's, of the host's round. */
void smipc_round_publish(smipc_part_t *part);

#endif
