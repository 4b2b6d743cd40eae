/* Draws trials. Ranks that pass generators in the same state get trials that fit each other. */
#ifndef SMIPC_TEST_COLL_DRAW_H
#define SMIPC_TEST_COLL_DRAW_H

#include "coll/trial.h"

enum {
    /* Elements on either side of the size from which blocks stay on the GPU. */
    FEW = 37,
    MANY = 18001,
};

#define FOR_EVERY_CALL(collective, form)                                                           \
    for (collective_t collective = 0; (collective) < COLLECTIVES; (collective)++)                  \
        for (form_t form = 0; (form) < FORMS; (form)++)

/* trials_main sets these, from the options memory=KIND (device) and seed=N. */
extern test_memory_t trial_memory;
extern workspace_t *workspace;
extern test_random_t shared_random;

int trials_main(int argc, char **argv, const test_entry_t *tests, size_t count);

int below(test_random_t *random, int limit);
/* A choice that differs between ranks. */
int own_choice(const trial_t *trial, int salt, int limit);
/* A part of MPI_COMM_WORLD, with a name for the messages of failures. */
MPI_Comm split(int color, int key, const char *name);

/* Ints, summed, in the memory under test. An intercommunicator must span MPI_COMM_WORLD. */
trial_t plain_trial(test_random_t *random, MPI_Comm comm, collective_t collective, form_t form,
                    int count);
trial_t random_trial(test_random_t *random, MPI_Comm comm, collective_t collective, form_t form);
trial_t any_trial(test_random_t *random, MPI_Comm comm);

void use_triples(trial_t *trial, test_random_t *random);
void use_bytes(trial_t *trial);
/* Each buffer of each rank gets a kind of its own. */
void use_any_gpu_memory(trial_t *trial);

#endif
