/* The links between the GPUs and the host, and the bytes that this process moves over them. */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Static_assert(FAKECUDA_HOST == FAKE_HOST_DEVICE, "one number stands for the host");

/* Written without the lock, by the one piece of work that is running. */
static uint64_t moved[FAKECUDA_HOST + 1][FAKECUDA_HOST + 1];

/* Within fakecuda_run_work. */
static struct {
    struct fakecuda_transfer *next;
    const struct fakecuda_transfer *end;
    uint64_t moved[FAKECUDA_HOST + 1][FAKECUDA_HOST + 1]; /* up to the last piece of work */
} listing;

enum fake_links fake_links(void)
{
    const char *const name = getenv("FAKECUDA_LINKS");
    if (name == NULL || strcmp(name, "switch") == 0) {
        return FAKE_LINKS_SWITCH;
    }
    if (strcmp(name, "mesh") != 0 && strcmp(name, "pcie") != 0) {
        fake_abort("FAKECUDA_LINKS is switch, mesh or pcie");
    }
    return strcmp(name, "mesh") == 0 ? FAKE_LINKS_MESH : FAKE_LINKS_PCIE;
}

bool fake_link_is_missing(int one, int other)
{
    const char *const list = getenv("FAKECUDA_MISSING_LINKS");
    const char forwards[] = {(char)('0' + one), '-', (char)('0' + other), '\0'};
    const char backwards[] = {forwards[2], '-', forwards[0], '\0'};
    return list != NULL && (strstr(list, forwards) != NULL || strstr(list, backwards) != NULL);
}

uint64_t *fake_link(int from, int to)
{
    if (from < 0 || from > FAKECUDA_HOST || to < 0 || to > FAKECUDA_HOST) {
        fake_abort("there is no link from %d to %d", from, to);
    }
    return &moved[from][to];
}

uint64_t fakecuda_bytes_moved(int from, int to)
{
    return __atomic_load_n(fake_link(from, to), __ATOMIC_RELAXED);
}

void fake_links_note_work(CUstream stream)
{
    if (listing.next == NULL) {
        return;
    }
    struct fakecuda_transfer transfer = {.stream = (uint64_t)getpid() << 40 ^ (uintptr_t)stream,
                                         .gpu = stream->context->device};
    bool uses_links = false;
    for (int from = 0; from <= FAKECUDA_HOST; from++) {
        for (int to = 0; to <= FAKECUDA_HOST; to++) {
            transfer.bytes[from][to] = moved[from][to] - listing.moved[from][to];
            uses_links |= from != to && transfer.bytes[from][to] != 0;
        }
    }
    memcpy(listing.moved, moved, sizeof(moved));
    if (uses_links && listing.next == listing.end) {
        fake_abort("fakecuda_run_work has no room for another transfer");
    }
    if (uses_links) {
        *listing.next++ = transfer;
    }
}

size_t fakecuda_run_work(uint64_t mark, struct fakecuda_transfer *transfers, size_t room)
{
    pthread_mutex_lock(&fake_lock);
    listing.next = transfers;
    listing.end = transfers + room;
    memcpy(listing.moved, moved, sizeof(moved));
    fake_queue_run_until(mark);
    const size_t count = (size_t)(listing.next - transfers);
    listing.next = NULL;
    pthread_mutex_unlock(&fake_lock);
    return count;
}
