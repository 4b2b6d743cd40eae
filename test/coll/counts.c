#include "config.h"

#include "coll/counts.h"

counts_t counts_now(void)
{
#define READ(name) test_counter(#name),
    return (counts_t){COUNTED(READ)};
}

counts_t counts_since(const counts_t *before)
{
    const counts_t now = counts_now();
#define SUBTRACT(name) now.name - before->name,
    return (counts_t){COUNTED(SUBTRACT)};
}

counts_t counts_of_trial(workspace_t *own, const trial_t *trial)
{
    const counts_t before = counts_now();
    trial_start(own, trial);
    CHECK_MPI(trial_wait(own));
    const counts_t added = counts_since(&before);
    trial_finish(own);
    return added;
}
