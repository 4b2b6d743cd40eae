#include "config.h"

#include "layout/landmarks.h"

#include <stdlib.h>

typedef struct search {
    const smipc_node_t *nodes;
    smipc_landmarks_t found;
    size_t capacity;
    bool is_unsorted;
} search_t;

/* The last one so far is dropped if it lies between two that are close enough. */
static void add(search_t *search, int64_t displacement)
{
    smipc_landmarks_t *found = &search->found;
    const size_t count = found->count;

    if (count >= 1 && displacement < found->displacements[count - 1]) {
        search->is_unsorted = true;
    } else if (count >= 2 && found->displacements[count - 2] <= found->displacements[count - 1] &&
               displacement - found->displacements[count - 2] <= SMIPC_LANDMARK_SPACING) {
        found->count--;
    }
    if (found->count == search->capacity) {
        search->capacity = smipc_max(2 * search->capacity, 4);
        found->displacements =
            smipc_reallocate(found->displacements, search->capacity * sizeof(int64_t));
    }
    found->displacements[found->count++] = displacement;
}

static void visit(search_t *search, size_t first, size_t count, int64_t origin)
{
    for (size_t i = first; i < first + count; i++) {
        const smipc_node_t *node = &search->nodes[i];
        const uint64_t repetitions = node->bytes / node->repeat.unit;

        for (uint64_t sample = 0; sample < smipc_min(repetitions, 3); sample++) {
            const int64_t repetition = (int64_t)(sample == 2 ? repetitions - 1 : sample);
            const int64_t start = origin + node->displacement + repetition * node->repeat.stride;

            if (node->children == 0) {
                add(search, start);
            } else {
                visit(search, node->first_child, node->children, start);
            }
        }
    }
}

static int compare(const void *a, const void *b)
{
    const int64_t first = *(const int64_t *)a;
    const int64_t second = *(const int64_t *)b;

    return (first > second) - (first < second);
}

smipc_landmarks_t smipc_landmarks_find(const smipc_node_t *nodes, size_t first, size_t count)
{
    search_t search = {.nodes = nodes};

    visit(&search, first, count, 0);
    if (search.is_unsorted) {
        const smipc_landmarks_t all = search.found;

        qsort(all.displacements, all.count, sizeof(int64_t), compare);
        search = (search_t){0};
        for (size_t i = 0; i < all.count; i++) {
            add(&search, all.displacements[i]);
        }
        free(all.displacements);
    }
    return search.found;
}
