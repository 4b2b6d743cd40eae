/* A suite of the unit program: the progress thread as the engine's own operations use it. */
#include "config.h"

#include "engine/progress_thread.h"
#include "unit/loopback.h"
#include "unit/unit.h"
#include "util/background.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    POLL_US = 200,
    LENGTH = 300 * 1024, /* by rendezvous, in several fragments */
    OWN_TAG = -100,
    LINE_SIZE = 320
};

/* A field of the progress thread's status, in the given base. False if there is no such thread. */
static bool read_status(const char *field, int base, unsigned long long *value)
{
    DIR *tasks = opendir("/proc/self/task");
    bool is_found = false;

    CHECK(tasks != NULL);
    for (const struct dirent *task; !is_found && (task = readdir(tasks)) != NULL;) {
        char line[LINE_SIZE];

        snprintf(line, sizeof(line), "/proc/self/task/%s/status", task->d_name);

        FILE *status = fopen(line, "r");

        while (status != NULL && fgets(line, sizeof(line), status) != NULL) {
            is_found |= strcmp(line, "Name:\tsmipc-progress\n") == 0;
            if (is_found && strncmp(line, field, strlen(field)) == 0) {
                *value = strtoull(line + strlen(field), NULL, base);
            }
        }
        CHECK(status == NULL || fclose(status) == 0);
    }
    CHECK_EQ(closedir(tasks), 0);
    return is_found;
}

static unsigned long long await_status(const char *field, int base)
{
    unsigned long long value = 0;

    while (!read_status(field, base, &value)) {
        usleep(POLL_US);
    }
    return value;
}

/* Each nap is a switch, so this ends only if they stop. */
static void await_sleep(void)
{
    static const char field[] = "voluntary_ctxt_switches:";
    unsigned long long before = 0;

    do {
        before = await_status(field, 10);
        usleep((useconds_t)(50 * smipc_tuning.thread_nap_max / SMIPC_US));
    } while (await_status(field, 10) != before);
}

static void note_done(smipc_request_t *request)
{
    CHECK_MSG(!atomic_exchange(&((operation_t *)request)->is_complete, true), "done twice");
    smipc_background_release();
}

static void hold_for(operation_t *operation)
{
    operation->request.done = note_done;
    smipc_background_hold();
}

static void start_pair(smipc_comm_t *comm, operation_t *send, operation_t *receive, uint64_t seed)
{
    operation_prepare_send(send, LENGTH, true, seed);
    operation_prepare_receive(receive, LENGTH, true, 0, 0);
    smipc_lock();
    hold_for(send);
    smipc_p2p_send_internal(&send->request, &(smipc_destination_t){comm, 0, 0, OWN_TAG});
    hold_for(receive);
    smipc_p2p_receive_internal(&receive->request, comm, 0, OWN_TAG);
    smipc_unlock();
}

static void await_without_progress(const operation_t *operation)
{
    while (!atomic_load(&operation->is_complete)) {
        usleep(POLL_US);
    }
}

static void finish_pair(operation_t *send, operation_t *receive, uint64_t seed)
{
    smipc_lock(); /* for the step that has ended them to return */
    CHECK(!smipc_background_is_held());
    smipc_unlock();
    operation_finish_send(send);
    operation_finish_receive(receive, LENGTH, seed);
}

static void pass_in_background(smipc_comm_t *comm, uint64_t seed)
{
    operation_t send;
    operation_t receive;

    start_pair(comm, &send, &receive, seed);
    await_without_progress(&send);
    await_without_progress(&receive);
    finish_pair(&send, &receive, seed);
}

static bool has_ended(const operation_t *operation)
{
    smipc_lock();

    const bool is_over = operation->request.holds == 0;

    smipc_unlock_quietly(); /* smipc_unlock would report it */
    return is_over;
}

/* A wildcard lets the engine's own message pass, and only the program completes its requests. */
static void leaves_requests_to_the_program(smipc_comm_t *comm)
{
    operation_t send;
    operation_t receive;

    operation_prepare_receive(&receive, LENGTH, true, SMIPC_ANY, SMIPC_ANY);
    smipc_receive(&receive.request, comm);
    pass_in_background(comm, 2);
    CHECK(!has_ended(&receive));
    operation_prepare_send(&send, LENGTH, true, 3);
    smipc_send(&send.request, &(smipc_destination_t){comm, 0, 0, 5}, true);
    smipc_lock();
    smipc_background_hold();
    smipc_unlock();
    while (!has_ended(&receive)) {
        usleep(POLL_US);
    }
    CHECK(!atomic_load(&receive.is_complete));
    operation_finish_receive(&receive, LENGTH, 3);
    operation_finish_send(&send);
    smipc_lock();
    smipc_background_release();
    smipc_unlock();
}

static void child_exits(void)
{
    const pid_t child = fork();
    int status = -1;

    if (child == 0) {
        exit(EXIT_SUCCESS);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

static void with_a_thread(bool is_threaded)
{
    loopback_start(is_threaded);

    smipc_comm_t *comm = loopback_open(1);
    unsigned long long unused = 0;

    CHECK(is_threaded || !smipc_is_locking);
    smipc_progress_thread_start();
    smipc_progress_thread_start();
    CHECK((await_status("SigBlk:", 16) >> (SIGINT - 1) & 1) != 0);
    pass_in_background(comm, 1);
    await_sleep();
    leaves_requests_to_the_program(comm);
    if (test_number_option("fork", 0) != 0) {
        child_exits();
    }
    if (is_threaded) {
        await_sleep();
    }
    smipc_comm_close(comm);
    loopback_stop();
    while (read_status("Name:", 10, &unused)) {
        usleep(POLL_US); /* its entry outlasts the join */
    }
}

/* No stack of that size can be mapped. */
static void without_a_thread(void)
{
    pthread_attr_t usual;
    pthread_attr_t huge;
    operation_t send;
    operation_t receive;

    loopback_start(false);

    smipc_comm_t *comm = loopback_open(1);

    CHECK_EQ(pthread_getattr_default_np(&usual), 0);
    CHECK_EQ(pthread_attr_init(&huge), 0);
    CHECK_EQ(pthread_attr_setstacksize(&huge, (size_t)1 << 60), 0);
    CHECK_EQ(pthread_setattr_default_np(&huge), 0);
    smipc_progress_thread_start();
    smipc_progress_thread_start();
    CHECK_EQ(pthread_setattr_default_np(&usual), 0);
    CHECK_EQ(pthread_attr_destroy(&huge), 0);
    CHECK_EQ(pthread_attr_destroy(&usual), 0);
    start_pair(comm, &send, &receive, 4);
    operation_wait(&send);
    operation_wait(&receive);
    finish_pair(&send, &receive, 4);
    smipc_comm_close(comm);
    loopback_stop();
}

void test_progress_thread(void)
{
    with_a_thread(false);
    with_a_thread(true);
    without_a_thread();
}
