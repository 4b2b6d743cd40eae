/*
 * Queued work. A background thread does it when it falls due, so it proceeds while the process is
 * outside the driver. A thread that waits does the work itself at once, which keeps tests quick
 * on few cores. One piece runs at a time.
 */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdlib.h>
#include <time.h>

#define NS_PER_SECOND UINT64_C(1000000000)
#define RETRY_NS UINT64_C(500000)
#define HELD_NS (3600 * NS_PER_SECOND)
#define NEVER UINT64_MAX

static pthread_cond_t work_added = PTHREAD_COND_INITIALIZER;
static pthread_cond_t work_done = PTHREAD_COND_INITIALIZER;
static CUstream busy_streams;
static bool running;
static bool is_held;
static uint64_t last_sequence;
static uint64_t last_of_a_stream; /* the last work other than an event of a whole context */
static uint64_t delay_ns;
static uint64_t late_ns;
/* When the background thread next looks at the queues unprompted. */
static uint64_t wake_ns;

uint64_t fake_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void wait_until(pthread_cond_t *condition, uint64_t time_ns)
{
    const struct timespec limit = {(time_t)(time_ns / NS_PER_SECOND),
                                   (long)(time_ns % NS_PER_SECOND)};
    pthread_cond_clockwait(condition, &fake_lock, CLOCK_MONOTONIC, &limit);
}

/* Whether work on stream waits for what was queued earlier on other. */
static bool follows(CUstream stream, CUstream other)
{
    CUstream legacy = &stream->context->legacy_stream;
    return other->context == stream->context &&
           (stream == &stream->context->joined_stream || (stream == legacy && other->blocking) ||
            (other == legacy && stream->blocking));
}

/* The stream whose first work has to run before any of this one's can. */
static CUstream first_in_line(CUstream stream)
{
    for (CUstream other = busy_streams; other != NULL;) {
        const bool crowded_out = other->context == stream->context && other->head->fills_gpu &&
                                 stream->head->needs_multiprocessors;
        if ((follows(stream, other) || crowded_out) &&
            other->head->sequence < stream->head->sequence) {
            stream = other;
            other = busy_streams;
        } else {
            other = other->next_busy;
        }
    }
    return stream;
}

static void remove_first(CUstream stream)
{
    struct fake_work *const work = stream->head;
    stream->head = work->next;
    free(work);
    if (stream->head == NULL) {
        CUstream *link = &busy_streams;
        while (*link != stream) {
            link = &(*link)->next_busy;
        }
        *link = stream->next_busy;
    }
}

static void drop_work(CUcontext context)
{
    for (CUstream stream = busy_streams; stream != NULL;) {
        if (stream->context == context) {
            remove_first(stream);
            stream = busy_streams;
        } else {
            stream = stream->next_busy;
        }
    }
}

/* Returns false if the work has to be tried again. */
static bool run_first(CUstream stream)
{
    struct fake_work *const work = stream->head;
    running = true;
    pthread_mutex_unlock(&fake_lock);
    const CUresult result = work->run(work);
    pthread_mutex_lock(&fake_lock);
    running = false;
    fake_links_note_work(stream);
    if (result == CUDA_ERROR_NOT_READY) {
        work->due_ns = fake_now_ns() + RETRY_NS;
    } else if (result == CUDA_SUCCESS) {
        remove_first(stream);
    } else {
        stream->context->sticky_error = result;
        drop_work(stream->context);
    }
    pthread_cond_broadcast(&work_done);
    return result != CUDA_ERROR_NOT_READY;
}

static CUstream next_due(void)
{
    CUstream next = NULL;
    for (CUstream stream = busy_streams; stream != NULL; stream = stream->next_busy) {
        if (first_in_line(stream) == stream &&
            (next == NULL || stream->head->due_ns < next->head->due_ns)) {
            next = stream;
        }
    }
    return next;
}

/* Work that another thread finishes may uncover some that is due before the alarm. */
static void check_alarm(void)
{
    CUstream next = next_due();
    if (next != NULL && next->head->due_ns < wake_ns) {
        wake_ns = 0;
        pthread_cond_signal(&work_added);
    }
}

void fake_queue_run_due(void)
{
    const uint64_t now = fake_now_ns();
    for (CUstream next = next_due(); !running && next != NULL && next->head->due_ns <= now;
         next = next_due()) {
        run_first(next);
    }
    check_alarm();
}

static void *work_in_background(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&fake_lock);
    while (fake_driver_state != CUDA_ERROR_DEINITIALIZED) {
        wake_ns = 0;
        fake_queue_run_due();
        CUstream next = next_due();
        if (running) {
            pthread_cond_wait(&work_done, &fake_lock);
        } else if (next == NULL) {
            wake_ns = NEVER;
            pthread_cond_wait(&work_added, &fake_lock);
        } else if (next->head->due_ns > fake_now_ns()) {
            wake_ns = next->head->due_ns;
            wait_until(&work_added, wake_ns);
        }
    }
    pthread_mutex_unlock(&fake_lock);
    return NULL;
}

void fake_queue_start(void)
{
    delay_ns = fake_setting("FAKECUDA_DELAY_US", 10) * 1000;
    late_ns = fake_setting("FAKECUDA_LATE_US", 5000) * 1000;
    pthread_t thread;
    if (pthread_create(&thread, NULL, work_in_background, NULL) != 0 ||
        pthread_detach(thread) != 0) {
        fake_abort("cannot start the background thread");
    }
}

uint64_t fake_queue_add(CUstream stream, struct fake_work *work)
{
    if (fake_capture_take(stream, work)) {
        return 0;
    }
    const bool is_of_context = stream == &stream->context->joined_stream;
    const uint64_t usual_ns = work->plain ? late_ns : delay_ns;
    work->sequence = ++last_sequence;
    work->due_ns = fake_now_ns() + (is_held && !is_of_context ? HELD_NS : usual_ns);
    last_of_a_stream = is_of_context ? last_of_a_stream : last_sequence;
    if (stream->head == NULL) {
        stream->head = work;
        stream->next_busy = busy_streams;
        busy_streams = stream;
    } else {
        stream->tail->next = work;
    }
    stream->tail = work;
    check_alarm();
    return work->sequence;
}

/* The stream that holds up everything queued on this one up to sequence, or NULL. */
static CUstream obstacle(CUstream stream, uint64_t sequence)
{
    for (CUstream other = busy_streams; other != NULL; other = other->next_busy) {
        if ((other == stream || follows(stream, other)) && other->head->sequence <= sequence) {
            return first_in_line(other);
        }
    }
    return NULL;
}

bool fake_queue_reached(CUstream stream, uint64_t sequence)
{
    return obstacle(stream, sequence) == NULL;
}

void fake_queue_wait(CUstream stream, uint64_t sequence)
{
    sequence = sequence < last_sequence ? sequence : last_sequence;
    for (CUstream next = obstacle(stream, sequence); next != NULL;
         next = obstacle(stream, sequence)) {
        if (running) {
            pthread_cond_wait(&work_done, &fake_lock);
        } else if (!run_first(next)) {
            check_alarm();
            wait_until(&work_done, fake_now_ns() + RETRY_NS);
        }
    }
    check_alarm();
}

void fake_queue_run_until(uint64_t sequence)
{
    for (CUstream stream = busy_streams; stream != NULL; stream = stream->next_busy) {
        for (struct fake_work *work = stream->head; work != NULL; work = work->next) {
            work->due_ns = work->sequence <= sequence ? 0 : work->due_ns;
        }
    }
    fake_queue_run_due();
    for (CUstream stream = busy_streams; stream != NULL;) {
        if (stream->head->sequence <= sequence) {
            fake_queue_wait(stream, sequence);
            stream = busy_streams;
        } else {
            stream = stream->next_busy;
        }
    }
}

void fakecuda_hold_work(bool hold)
{
    pthread_mutex_lock(&fake_lock);
    is_held = hold;
    fake_queue_run_until(last_sequence);
    pthread_mutex_unlock(&fake_lock);
}

uint64_t fakecuda_last_work(void)
{
    pthread_mutex_lock(&fake_lock);
    const uint64_t mark = last_of_a_stream;
    pthread_mutex_unlock(&fake_lock);
    return mark;
}

void fake_queue_wait_context(CUcontext context)
{
    const uint64_t sequence = last_sequence;
    for (CUstream stream = busy_streams; stream != NULL;) {
        if (stream->context == context && stream->head->sequence <= sequence) {
            fake_queue_wait(stream, sequence);
            stream = busy_streams;
        } else {
            stream = stream->next_busy;
        }
    }
}

void fake_queue_wait_spinning(CUcontext context)
{
    for (CUstream stream = busy_streams; stream != NULL;) {
        const struct fake_work *work = stream->context == context ? stream->head : NULL;
        while (work != NULL && !work->spins) {
            work = work->next;
        }
        if (work != NULL) {
            fake_queue_wait(stream, work->sequence);
            stream = busy_streams;
        } else {
            stream = stream->next_busy;
        }
    }
}

static bool uses(const struct fake_work *work, int side, struct fake_range range)
{
    const struct fake_range span = work->uses[side];
    const size_t pitch = work->pitches[side];
    if (!fake_ranges_overlap(span, range)) {
        return false;
    }
    if (pitch == 0 || range.address < span.address) {
        return true;
    }
    const size_t column = (range.address - span.address) % pitch;
    return column < work->width || column + range.size > pitch;
}

static const struct fake_work *find_user(struct fake_range range, bool plain_only, CUstream *stream)
{
    for (*stream = busy_streams; *stream != NULL; *stream = (*stream)->next_busy) {
        for (const struct fake_work *work = (*stream)->head; work != NULL; work = work->next) {
            if ((work->plain || !plain_only) && (uses(work, 0, range) || uses(work, 1, range))) {
                return work;
            }
        }
    }
    return NULL;
}

void fake_queue_wait_plain(struct fake_range range)
{
    CUstream stream = NULL;
    for (const struct fake_work *work = find_user(range, true, &stream); work != NULL;
         work = find_user(range, true, &stream)) {
        fake_queue_wait(stream, work->sequence);
    }
}

void fake_queue_require_unused(struct fake_range range)
{
    CUstream stream = NULL;
    if (find_user(range, false, &stream) != NULL) {
        fake_abort("memory at %p is closed, freed or unregistered while queued work uses it",
                   fake_pointer(range.address));
    }
}

void fake_queue_discard(CUcontext context)
{
    while (running) {
        pthread_cond_wait(&work_done, &fake_lock);
    }
    drop_work(context);
}
