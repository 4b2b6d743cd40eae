#include "config.h"

#include "gpu/cuda/driver/relay.h"

#include "util/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __x86_64__

/* jmp *0(%rip), which is followed by the target's address. */
static const unsigned char jump[] = {0xff, 0x25, 0, 0, 0, 0};

enum {
    RELAY_SIZE = sizeof(jump) + sizeof(smipc_code_t *),
    REACH = INT32_MAX - 4096
};

static bool is_near(const void *entry, uintptr_t address)
{
    return llabs((long long)(address - (uintptr_t)entry)) < REACH;
}

/* Linux takes the address for a hint, and maps elsewhere if something lies there. */
static void *map_at(const void *entry, uintptr_t hint)
{
    void *page =
        mmap((void *)hint, RELAY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (page == MAP_FAILED) {
        return NULL;
    }
    if (is_near(entry, (uintptr_t)page)) {
        return page;
    }
    smipc_require(munmap(page, RELAY_SIZE) == 0, "munmap");
    return NULL;
}

/* Every gap in the address space begins where a mapping ends. */
static void *map_near(const void *entry)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char end[2 * sizeof(uintptr_t) + 1];
    void *page = NULL;

    if (maps == NULL) {
        return NULL;
    }
    while (page == NULL && fscanf(maps, "%*[^-]-%16s%*[^\n]", end) == 1) {
        const uintptr_t hint = strtoull(end, NULL, 16);

        page = is_near(entry, hint) ? map_at(entry, hint) : NULL;
    }
    smipc_require(fclose(maps) == 0, "fclose");
    return page;
}

smipc_code_t *smipc_relay_near(const void *entry, smipc_code_t *hook)
{
    unsigned char *relay = is_near(entry, (uintptr_t)hook) ? NULL : map_near(entry);

    if (relay == NULL) {
        return hook;
    }
    memcpy(relay, jump, sizeof(jump));
    memcpy(relay + sizeof(jump), &hook, sizeof(hook));
    if (mprotect(relay, RELAY_SIZE, PROT_READ | PROT_EXEC) == 0) {
        return (smipc_code_t *)relay;
    }
    smipc_require(munmap(relay, RELAY_SIZE) == 0, "munmap");
    return hook;
}

#else

smipc_code_t *smipc_relay_near(const void *entry, smipc_code_t *hook)
{
    (void)entry;
    return hook;
}

#endif
