/* A block's threads, as fibers on the caller's thread. Each runs until its next barrier, in an
 * order that is drawn anew after every barrier, so code that lacks one meets stale values. */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
    STACK_SIZE = 256 << 10,
    CACHE_LINE = 64,
    STAGGERS = 61, /* keeps the tops of the stacks from sharing a set of the cache */
    BLOCK_THREADS_MAX = 1024,
    ENDED = 0 /* in place of a barrier's line */
};

/* The compiler's own jumps, since sanitizers intercept the C library's. */
typedef void *jump_t[5];

struct fiber {
    jump_t resume;
    struct fiber *next_spare;
    int barrier; /* the line of the one that it waits at */
};

struct block {
    jump_t scheduler;
    void (*kernel)(const void *argument);
    const void *argument;
    struct fiber *running;
};

unsigned fake_thread_index;

/* One piece of work runs at a time, so these need no lock. */
static struct block *block;
static struct fiber *spare_fibers;

static __attribute__((noinline)) void jump(jump_t to)
{
    __builtin_longjmp(to, 1);
}

static __attribute__((noinline)) void switch_to(jump_t from, jump_t to)
{
    if (__builtin_setjmp(from) == 0) {
        jump(to);
    }
}

void fake_barrier(int line)
{
    block->running->barrier = line;
    switch_to(block->running->resume, block->scheduler);
}

static void run_fiber(void)
{
    for (;;) {
        fake_barrier(ENDED);
        block->kernel(block->argument);
    }
}

static __attribute__((noinline)) void start_fiber(void)
{
    static size_t count;
    ucontext_t context;
    void *const stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED || getcontext(&context) != 0) {
        fake_abort("cannot make a stack for a kernel's thread");
    }
    context.uc_stack =
        (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE - count++ % STAGGERS * CACHE_LINE};
    context.uc_link = NULL;
    makecontext(&context, run_fiber, 0);
    setcontext(&context);
    fake_abort("cannot start a kernel's thread");
}

static __attribute__((noinline)) void add_spare_fiber(void)
{
    block->running = spare_fibers = fake_allocate_handle(sizeof(*spare_fibers));
    *spare_fibers = (struct fiber){0};
    if (__builtin_setjmp(block->scheduler) == 0) {
        start_fiber();
    }
}

static struct fiber *take_fiber(void)
{
    if (spare_fibers == NULL) {
        add_spare_fiber();
    }
    struct fiber *const fiber = spare_fibers;
    spare_fibers = fiber->next_spare;
    return fiber;
}

static unsigned draw(unsigned bound)
{
    static uint64_t state;
    state = (state != 0 ? state : fake_setting("FAKECUDA_SEED", 1)) * 6364136223846793005U +
            1442695040888963407U;
    return (unsigned)((state >> 32) * bound >> 32);
}

/* Runs each thread once. Returns how many are left, which are the first of `order`. */
static unsigned run_to_barrier(struct fiber *const *fibers, unsigned *order, unsigned count)
{
    unsigned waiting = 0;
    for (unsigned i = 0; i < count; i++) {
        const unsigned chosen = i + draw(count - i);
        const unsigned thread = order[chosen];
        order[chosen] = order[i];
        fake_thread_index = thread;
        block->running = fibers[thread];
        switch_to(block->scheduler, fibers[thread]->resume);
        fake_ordering_end_turn();
        if (fibers[thread]->barrier != ENDED) {
            order[waiting++] = thread;
            if (fibers[thread]->barrier != fibers[order[0]]->barrier) {
                fake_abort("a block's threads wait at different barriers, in lines %d and %d",
                           fibers[thread]->barrier, fibers[order[0]]->barrier);
            }
        }
    }
    fake_ordering_pass_barrier();
    return waiting;
}

void fake_threads_run(void (*kernel)(const void *argument), const void *argument, unsigned count)
{
    struct fiber *fibers[BLOCK_THREADS_MAX];
    unsigned order[BLOCK_THREADS_MAX];
    struct block own = {.kernel = kernel, .argument = argument};

    block = &own;
    fake_ordering = (struct fake_ordering){0};
    for (unsigned i = 0; i < count; i++) {
        fibers[i] = take_fiber();
        order[i] = i;
    }
    for (unsigned left = count; left != 0;) {
        left = run_to_barrier(fibers, order, left);
    }
    for (unsigned i = 0; i < count; i++) {
        fibers[i]->next_spare = spare_fibers;
        spare_fibers = fibers[i];
    }
    block = NULL;
}

void fake_threads_suspend(void (*wait)(void))
{
    struct block *const own = block;
    const unsigned thread = fake_thread_index;
    const struct fake_ordering ordering = fake_ordering;

    wait();
    block = own;
    fake_thread_index = thread;
    fake_ordering = ordering;
}
