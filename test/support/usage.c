#include "config.h"

#include "support/usage.h"

#include "support/check.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    size_t count = 0;

    CHECK(folder != NULL);
    for (const struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
        count += entry->d_name[0] != '.';
    }
    CHECK_EQ(closedir(folder), 0);
    return count - 1; /* not the folder's own */
}

test_usage_t test_usage(void)
{
    const struct mallinfo2 heap = mallinfo2();
    test_usage_t usage = {.descriptors = count_descriptors(),
                          .heap_bytes = heap.uordblks + heap.hblkhd};
    FILE *maps = fopen("/proc/self/maps", "r");
    char *line = NULL;
    size_t room = 0;

    CHECK(maps != NULL);
    while (getline(&line, &room, maps) > 0) {
        char *dash = NULL;
        const size_t start = strtoull(line, &dash, 16);

        usage.mappings++;
        if (strstr(line, "memfd:smipc") != NULL) {
            usage.segment_bytes += strtoull(dash + 1, NULL, 16) - start;
        }
    }
    free(line);
    CHECK_EQ(fclose(maps), 0);
    return usage;
}
