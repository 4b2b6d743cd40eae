#include "config.h"

#include "shm/ptracer.h"

#include "util/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    GENERATIONS = 64
};

/* 0 if it has none, or /proc does not show it. */
static pid_t parent_of(pid_t pid)
{
    static const char label[] = "PPid:";
    char line[256];
    pid_t parent = 0;

    snprintf(line, sizeof(line), "/proc/%d/status", (int)pid);

    FILE *status = fopen(line, "re");

    if (status == NULL) {
        return 0;
    }
    while (parent == 0 && fgets(line, sizeof(line), status) != NULL) {
        if (strncmp(line, label, strlen(label)) == 0) {
            parent = (pid_t)strtol(line + strlen(label), NULL, 10);
        }
    }
    smipc_require(fclose(status) == 0, "fclose");
    return parent;
}

/* The index of the first of `ancestors` from which the peer descends, or -1. */
static int nearest_shared(const pid_t *ancestors, int count, pid_t peer)
{
    for (int generation = 0; generation < GENERATIONS && peer > 0; generation++) {
        for (int i = 0; i < count; i++) {
            if (ancestors[i] == peer) {
                return i;
            }
        }
        peer = parent_of(peer);
    }
    return -1;
}

void smipc_ptracer_admit(const pid_t *peers, int count)
{
    pid_t ancestors[GENERATIONS];
    int known = 0;
    int shared = -1;

    /* The parent is not enough: each rank may run under a script or a profiler of its own. */
    for (pid_t pid = getppid(); pid > 0 && known < GENERATIONS; pid = parent_of(pid)) {
        ancestors[known++] = pid;
    }
    for (int i = 0; i < count; i++) {
        const int nearest = nearest_shared(ancestors, known, peers[i]);

        shared = nearest > shared ? nearest : shared;
    }
    if (shared >= 0) {
        /* Fails without Yama, where it is not needed. smipc_single_copy_works has the last word. */
        (void)prctl(PR_SET_PTRACER, (unsigned long)ancestors[shared], 0UL, 0UL, 0UL);
    }
}
