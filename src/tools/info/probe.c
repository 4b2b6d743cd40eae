#include "config.h"

#include "tools/info/probe.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TIME_LIMIT_SECONDS = 60
};

static void fail_pending(const struct smipc_probe *probe, struct smipc_findings *findings,
                         const char *what, const char *why)
{
    for (enum smipc_check_id id = probe->first_check; id <= probe->last_check; id++) {
        smipc_conclude(findings, id, SMIPC_FAILED, "%s: %s", what, why);
    }
}

static _Noreturn void play(smipc_role_fn *role, struct smipc_findings *findings, int channel,
                           int other_end)
{
    /* UCX logs to standard output, which is the report's. */
    if (close(other_end) != 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
        exit(EXIT_FAILURE);
    }
    alarm(TIME_LIMIT_SECONDS);
    role(findings, channel);
    exit(EXIT_SUCCESS);
}

void smipc_probe_run(const struct smipc_probe *probe, struct smipc_findings *findings)
{
    int channels[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channels) != 0) {
        fail_pending(probe, findings, "socketpair", strerror(errno));
        return;
    }
    smipc_role_fn *const roles[2] = {probe->owner, probe->visitor};
    for (int i = 0; i < 2 && roles[i] != NULL; i++) {
        const pid_t child = fork();
        if (child == 0) {
            play(roles[i], findings, channels[i], channels[1 - i]);
        } else if (child < 0) {
            fail_pending(probe, findings, "fork", strerror(errno));
        }
    }
    close(channels[0]);
    close(channels[1]);

    const char *ending = "it gave no answer";
    int status = 0;
    while (wait(&status) > 0) {
        if (WIFSIGNALED(status)) {
            ending = WTERMSIG(status) == SIGALRM ? "it hung" : strsignal(WTERMSIG(status));
        }
    }
    fail_pending(probe, findings, "the trial did not finish", ending);
}

void smipc_probe_offer(int channel, const void *message, size_t size)
{
    char nothing = 0;
    if (send(channel, message, size, MSG_NOSIGNAL) < 0 || recv(channel, &nothing, 1, 0) < 0) {
        perror("smipc-info: lost the second process of a trial");
    }
}

bool smipc_probe_accept(int channel, void *message, size_t size)
{
    return recv(channel, message, size, 0) == (ssize_t)size;
}
