/* Checks that a kernel has released its stores, in a scope that reaches them, before it raises a
 * flag. A CPU would show nothing of a missing fence, and nor would a single GPU.
 *
 * A flag in a GPU's memory announces the stores to that GPU. One in host memory announces all. */
#include "config.h"

#include "fakecuda/driver.h"

struct fake_ordering fake_ordering;
struct fake_launch_state *fake_running;

static void require_none(fake_places_t places, const char *problem)
{
    if (places != 0) {
        const int place = __builtin_ctz(places);
        fake_abort("kernel %s raises a flag, and its stores to %s %s", fake_running->name,
                   place == FAKE_HOST_DEVICE    ? "the host"
                   : place == fake_running->gpu ? "its own GPU"
                                                : "another GPU",
                   problem);
    }
}

void fake_fence(bool is_for_system)
{
    const fake_places_t released = fake_ordering.by_thread | fake_ordering.before_barrier;

    fake_ordering.by_thread = fake_ordering.before_barrier = 0;
    fake_running->released_to_gpu =
        is_for_system ? 0 : (fake_running->released_to_gpu | released) & ~(1U << fake_running->gpu);
}

void fake_check_flag(fake_places_t place)
{
    const bool is_on_host = place == 1U << FAKE_HOST_DEVICE;
    const fake_places_t announced = is_on_host ? ~0U : place;

    require_none(fake_ordering.since_barrier & announced, "need a barrier first");
    require_none((fake_ordering.by_thread | fake_ordering.before_barrier |
                  (is_on_host ? fake_running->never_released : 0)) &
                     announced,
                 "need a fence first");
    require_none(fake_running->released_to_gpu & announced, "need a fence of system scope");
    fake_ordering.announced_by_thread |= announced;
}

void fake_ordering_end_turn(void)
{
    require_none(fake_ordering.by_thread & fake_ordering.announced, "need a barrier first");
    fake_ordering.since_barrier |= fake_ordering.by_thread;
    fake_ordering.announced |= fake_ordering.announced_by_thread;
    fake_ordering.by_thread = fake_ordering.announced_by_thread = 0;
}

void fake_ordering_pass_barrier(void)
{
    fake_ordering = (struct fake_ordering){.before_barrier = fake_ordering.before_barrier |
                                                             fake_ordering.since_barrier};
}

void fake_ordering_end_block(void)
{
    fake_running->never_released |= fake_ordering.before_barrier;
}
