#include "config.h"

#include "coll/draw.h"

test_memory_t trial_memory = TEST_DEVICE;
workspace_t *workspace;
test_random_t shared_random;

int below(test_random_t *random, int limit)
{
    return (int)test_random_below(random, (uint64_t)limit);
}

int own_choice(const trial_t *trial, int salt, int limit)
{
    test_random_t random = {trial->seed * 64 + (uint64_t)(test_rank * 8 + salt)};
    return below(&random, limit);
}

static int world_rank_of(MPI_Comm comm, int rank)
{
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    int world_rank = 0;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Comm_group(comm, &group);
    MPI_Group_translate_ranks(group, 1, &rank, world, &world_rank);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return world_rank;
}

trial_t plain_trial(test_random_t *random, MPI_Comm comm, collective_t collective, form_t form,
                    int count)
{
    int inter = false;
    int size = 0;
    MPI_Comm_test_inter(comm, &inter);
    MPI_Comm_size(comm, &size);
    const uint64_t seed = test_random_below(random, 1000000000);
    const int root = (int)(seed / 2 % (uint64_t)(inter ? test_ranks : size));
    return (trial_t){.collective = collective,
                     .form = form,
                     .comm = comm,
                     .root = inter ? root : world_rank_of(comm, root),
                     .count = count,
                     .send_type = MPI_INT,
                     .receive_type = MPI_INT,
                     .op = MPI_SUM,
                     .send_memory = trial_memory,
                     .receive_memory = trial_memory,
                     .seed = seed};
}

void use_triples(trial_t *trial, test_random_t *random)
{
    if (trial->collective >= FIRST_REDUCTION) {
        trial->send_type = trial->receive_type = triples[below(random, TRIPLE_LAYOUTS)];
        trial->op = below(random, 3) ? op_compose : op_add;
        return;
    }
    trial->send_type = triples[own_choice(trial, 0, TRIPLE_LAYOUTS)];
    trial->receive_type = triples[own_choice(trial, 1, TRIPLE_LAYOUTS)];
    /* Open MPI's rooted algorithms cut blocks by type size, so there it must be the same. */
    if (0 == below(random, 3) && trial->collective >= ALLGATHER) {
        trial->send_type = MPI_UNSIGNED;
    }
}

void use_bytes(trial_t *trial)
{
    trial->send_type = trial->receive_type = MPI_BYTE;
    trial->op = MPI_BXOR;
    trial->offset = (size_t)own_choice(trial, 2, 16);
}

/* Draws the datatypes, the offset and whether the call is in place. */
static void vary(trial_t *trial, test_random_t *random)
{
    trial->in_place = 0 == below(random, 3);
    trial->offset = sizeof(int) * (size_t)own_choice(trial, 2, 4);
    const int choice = below(random, 3);
    if (0 == choice) {
        use_triples(trial, random);
    } else if (1 == choice) {
        use_bytes(trial);
    }
}

trial_t random_trial(test_random_t *random, MPI_Comm comm, collective_t collective, form_t form)
{
    const int count = below(random, 3) ? 1 + (int)test_random_size(random, 3000) : MANY;
    trial_t trial = plain_trial(random, comm, collective, form, count);
    vary(&trial, random);
    return trial;
}

trial_t any_trial(test_random_t *random, MPI_Comm comm)
{
    const collective_t collective = (collective_t)below(random, COLLECTIVES);
    const form_t form = below(random, 2) ? BLOCKING : (form_t)below(random, FORMS);
    return random_trial(random, comm, collective, form);
}

MPI_Comm split(int color, int key, const char *name)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, color, key, &comm);
    MPI_Comm_set_name(comm, name);
    return comm;
}

void use_any_gpu_memory(trial_t *trial)
{
    static const test_memory_t kinds[] = {TEST_DEVICE, TEST_POOL, TEST_VMM, TEST_VMM_FD,
                                          TEST_POOL_FD};
    trial->send_memory = kinds[own_choice(trial, 5, TEST_COUNT(kinds))];
    trial->receive_memory = kinds[own_choice(trial, 6, TEST_COUNT(kinds))];
}

int trials_main(int argc, char **argv, const test_entry_t *tests, size_t count)
{
    test_set_arguments(argc, argv);
    trial_memory = test_memory_from_name(test_option("memory", "device"));
    shared_random.state = test_number_option("seed", 1);
    workspace = workspace_create();
    const int status = elements_main(argc, argv, tests, count);
    workspace_free(workspace);
    return status;
}
