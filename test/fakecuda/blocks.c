/* A launch's blocks. Of a kernel that polls, a few find room at a time, each on a thread that keeps
 * its shared memory while it pauses. The threads take turns, so only one piece of work runs at
 * once. */
#include "config.h"

#include "fakecuda/driver.h"

#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PLACES 3
/* A block may be waiting for the others, which should not cost it a retry. */
#define TURNS 2

struct place {
    struct fake_blocks *blocks;
    pthread_t thread;
    sem_t resume;
    bool is_taken;
    bool has_ended;
};

struct fake_blocks {
    const struct fake_kernel *kernel;
    const void *argument;
    unsigned left; /* the last block goes first, since a GPU promises no order */
    sem_t paused;
    struct place places[PLACES];
};

unsigned fake_block_index;

static _Thread_local struct place *own_place;
static _Atomic uint64_t pauses;
static _Atomic uint64_t private_count;
static _Atomic uint64_t *polling_blocks = &private_count;

/* No code sees every end of its own process, so the count is left where another can read it. */
static void share_count(void)
{
    const char *const directory = getenv("FAKECUDA_POLLING_DIR");
    char path[PATH_MAX];
    if (directory == NULL) {
        return;
    }
    snprintf(path, sizeof(path), "%s/polling.%d", directory, (int)getpid());
    const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0 || ftruncate(file, sizeof(*polling_blocks)) != 0) {
        fake_abort("cannot make %s", path);
    }
    polling_blocks =
        mmap(NULL, sizeof(*polling_blocks), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (polling_blocks == MAP_FAILED || close(file) != 0) {
        fake_abort("cannot map %s", path);
    }
}

static _Atomic uint64_t *polling_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, share_count);
    return polling_blocks;
}

uint64_t fakecuda_polling_blocks(void)
{
    return *polling_count();
}

uint64_t fakecuda_kernel_pauses(void)
{
    return pauses;
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
    }
}

static void give_up_turn(void)
{
    sem_post(&own_place->blocks->paused);
    await(&own_place->resume);
}

void fake_kernel_nap(void)
{
    const unsigned own_index = fake_block_index;
    ++*polling_count();
    fake_threads_suspend(give_up_turn);
    --*polling_count();
    fake_block_index = own_index;
}

void fake_kernel_pause(void)
{
    pauses++;
    fake_kernel_nap();
}

static void run_block(const struct fake_kernel *kernel, const void *argument, unsigned index)
{
    fake_block_index = index;
    fake_threads_run(kernel->run_thread, argument, fake_running->threads);
}

static void *run_in_place(void *place)
{
    own_place = place;
    struct fake_blocks *const blocks = own_place->blocks;
    while (blocks->left > 0) {
        run_block(blocks->kernel, blocks->argument, --blocks->left);
    }
    own_place->has_ended = true;
    sem_post(&blocks->paused);
    return NULL;
}

/* Returns whether a block has paused there. */
static bool give_turn(struct fake_blocks *blocks, struct place *place)
{
    if (place->is_taken) {
        sem_post(&place->resume);
    } else if (blocks->left == 0) {
        return false;
    } else {
        *place = (struct place){.blocks = blocks, .is_taken = true};
        if (sem_init(&place->resume, 0, 0) != 0 ||
            pthread_create(&place->thread, NULL, run_in_place, place) != 0) {
            fake_abort("cannot start a block's thread");
        }
    }
    await(&blocks->paused);
    if (place->has_ended) {
        place->is_taken = false;
        if (pthread_join(place->thread, NULL) != 0) {
            fake_abort("cannot end a block's thread");
        }
    }
    return place->is_taken;
}

bool fake_blocks_run(struct fake_blocks **blocks, const struct fake_kernel *kernel,
                     const void *argument)
{
    if (!kernel->spins) {
        for (unsigned left = fake_running->blocks; left > 0;) {
            run_block(kernel, argument, --left);
            /* These blocks share one flag, whereas those that poll have tasks of their own. */
            fake_ordering_end_block();
        }
        return true;
    }
    if (*blocks == NULL) {
        *blocks = fake_allocate(sizeof(**blocks));
        **blocks = (struct fake_blocks){
            .kernel = kernel, .argument = argument, .left = fake_running->blocks};
        if (sem_init(&(*blocks)->paused, 0, 0) != 0) {
            fake_abort("cannot make a semaphore");
        }
    }
    for (int turn = 0; turn < TURNS; turn++) {
        bool has_paused = false;
        for (int i = 0; i < PLACES; i++) {
            has_paused |= give_turn(*blocks, &(*blocks)->places[i]);
        }
        if (!has_paused) {
            free(*blocks);
            *blocks = NULL;
            return true;
        }
    }
    return false;
}
