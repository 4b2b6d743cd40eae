/* One phase of the soak: random messages between fresh buffers, sent a few times over. */
#ifndef SMIPC_TEST_PHASE_H
#define SMIPC_TEST_PHASE_H

#include "support/job.h"

/* `common` must be in the same state on every rank of `comm`, and no message of an earlier phase
 * may be under way. Returns the number of messages that this rank sent. */
unsigned phase_run(MPI_Comm comm, test_random_t *common, test_memory_t source_kind,
                   test_memory_t target_kind);

/* The room that one thread's buffered sends can take. */
enum {
    PHASE_BSEND_ROOM = 8 << 20
};

#endif
