/* The engine's parts, each against a simple model. Needs neither MPI nor a GPU. */
#include "config.h"

#include "unit/unit.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct {
    pthread_t handle;
    size_t number;
    void (*body)(size_t thread);
} thread_t;

test_random_t unit_random(void)
{
    return (test_random_t){test_number_option("seed", 1)};
}

static void *run_thread(void *argument)
{
    const thread_t *thread = argument;

    thread->body(thread->number);
    return NULL;
}

void unit_run_threads(size_t count, void (*body)(size_t thread))
{
    thread_t *threads = test_calloc(count, sizeof(*threads));

    for (size_t i = 0; i < count; i++) {
        threads[i] = (thread_t){.number = i, .body = body};
        CHECK_EQ(pthread_create(&threads[i].handle, NULL, run_thread, &threads[i]), 0);
    }
    for (size_t i = 0; i < count; i++) {
        CHECK_EQ(pthread_join(threads[i].handle, NULL), 0);
    }
    free(threads);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"alias", test_alias},
        {"arithmetic", test_arithmetic},
        {"assertions", test_assertions},
        {"engine", test_engine},
        {"engine-threads", test_engine_threads},
        {"import-cache", test_import_cache},
        {"layout", test_layout},
        {"match", test_match},
        {"match-cost", test_match_cost},
        {"pool", test_pool},
        {"progress-thread", test_progress_thread},
        {"ring", test_ring},
        {"ring-threads", test_ring_threads},
        {"stall", test_stall},
        {"totals", test_totals},
        {"tuning", test_tuning},
    };

    test_set_arguments(argc, argv);
    test_run_selected(tests, TEST_COUNT(tests), NULL);
    return EXIT_SUCCESS;
}
