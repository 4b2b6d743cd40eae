/*
 * smipc-run-wait KEEPER_ID KEEPER_FD COMMAND...
 *
 * smipc-run --mps becomes this program. It runs mpirun and passes signals on to it, so that the job
 * behaves as if smipc-run had become mpirun. Then it waits until the keeper, which is its child,
 * has removed the MPS daemon. smipc-run-mps describes the keeper and what it reads.
 *
 * No signal has a handler. All stay blocked and are taken one at a time, so none can be lost.
 */
#include "config.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* A signal to a group reaches its processes one by one, well within this time. */
    GROUP_DELAY_NS = 100 * 1000 * 1000,
    /* A shell's exit statuses. */
    CANNOT_RUN = 127,
    KILLED_BY = 128
};

static const int awaited[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2,
                              SIGALRM, SIGTERM, SIGTSTP, SIGCONT, SIGCHLD, SIGPIPE};
#define AWAITED_COUNT (sizeof(awaited) / sizeof(awaited[0]))

/* How the signals were set up when this program began. mpirun gets that. */
static sigset_t inherited_mask;
static struct sigaction inherited_actions[AWAITED_COUNT];

/* The keeper then ends the job and the daemon, since its input ends. */
static void require(bool succeeded, const char *call)
{
    if (!succeeded) {
        fprintf(stderr, "smipc-run: %s failed: %m\n", call);
        _exit(EXIT_FAILURE);
    }
}

static sigset_t block_signals(void)
{
    const struct sigaction standard = {.sa_handler = SIG_DFL};
    sigset_t blocked;

    sigemptyset(&blocked);
    for (size_t i = 0; i < AWAITED_COUNT; i++) {
        sigaddset(&blocked, awaited[i]);
    }
    require(sigprocmask(SIG_BLOCK, &blocked, &inherited_mask) == 0, "sigprocmask");
    for (size_t i = 0; i < AWAITED_COUNT; i++) {
        require(sigaction(awaited[i], &standard, &inherited_actions[i]) == 0, "sigaction");
    }
    return blocked;
}

static pid_t start_job(char *const *command)
{
    const pid_t job = fork();

    require(job >= 0, "fork");
    if (job == 0) {
        for (size_t i = 0; i < AWAITED_COUNT; i++) {
            require(sigaction(awaited[i], &inherited_actions[i], NULL) == 0, "sigaction");
        }
        require(sigprocmask(SIG_SETMASK, &inherited_mask, NULL) == 0, "sigprocmask");
        execvp(command[0], command);
        fprintf(stderr, "smipc-run: cannot run %s: %m\n", command[0]);
        _exit(CANNOT_RUN);
    }
    return job;
}

static bool take_signal(int number)
{
    const struct timespec delay = {.tv_nsec = GROUP_DELAY_NS};
    sigset_t wanted;

    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    return TEMP_FAILURE_RETRY(sigtimedwait(&wanted, NULL, &delay)) == number;
}

/* mpirun stays in our process group, where it may read the terminal. So it gets a signal to the
 * group, such as Ctrl-C, without our help, and a second would make it abandon its ranks. The
 * witness tells the two cases apart: it is in the group too, and says whether it has a given
 * signal. It ends when the socket that this returns is closed. */
static int start_witness(int keeper, pid_t *witness)
{
    int ends[2];

    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "socketpair");
    *witness = fork();
    require(*witness >= 0, "fork");
    if (*witness == 0) {
        int number = 0;

        close(keeper);
        close(ends[0]);
        while (read(ends[1], &number, sizeof(number)) == sizeof(number)) {
            const bool has_it = take_signal(number);

            if (write(ends[1], &has_it, sizeof(has_it)) != sizeof(has_it)) {
                break;
            }
        }
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    return ends[0];
}

static bool reached_group(int witness, int number)
{
    bool has_it = false;

    return write(witness, &number, sizeof(number)) == sizeof(number) &&
           read(witness, &has_it, sizeof(has_it)) == sizeof(has_it) && has_it;
}

/* Returns the job's exit status. */
static int forward_signals(const sigset_t *blocked, pid_t job, int witness)
{
    int status = 0;
    pid_t ended = 0;

    while ((ended = waitpid(job, &status, WNOHANG)) == 0) {
        const int number = (int)TEMP_FAILURE_RETRY(sigwaitinfo(blocked, NULL));
        const bool may_arrive_twice = number == SIGTSTP || number == SIGCONT;

        require(number > 0, "sigwaitinfo");
        if (number != SIGCHLD && number != SIGPIPE &&
            (may_arrive_twice || !reached_group(witness, number))) {
            require(kill(job, number) == 0, "kill");
        }
    }
    require(ended == job, "waitpid");
    return WIFEXITED(status) ? WEXITSTATUS(status) : KILLED_BY + WTERMSIG(status);
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("smipc-run-wait is a part of smipc-run --mps, and is not run by hand.\n", stderr);
        return EXIT_FAILURE;
    }

    const pid_t keeper_id = (pid_t)strtol(argv[1], NULL, 10);
    const int keeper = (int)strtol(argv[2], NULL, 10);
    const sigset_t blocked = block_signals();

    require(fcntl(keeper, F_SETFD, FD_CLOEXEC) == 0, "fcntl");

    /* The job comes first: a signal that only the witness saw would never reach it. */
    const pid_t job = start_job(&argv[3]);

    /* These writes and the wait fail if the keeper has been killed, and the job runs without it. */
    (void)dprintf(keeper, "%d\n", (int)job);

    pid_t witness_id = 0;
    const int witness = start_witness(keeper, &witness_id);
    const int status = forward_signals(&blocked, job, witness);

    (void)dprintf(keeper, "\n");
    close(keeper);
    close(witness);
    (void)waitpid(witness_id, NULL, 0);
    (void)waitpid(keeper_id, NULL, 0);
    return status;
}
