/* The waiting kernel: one block, launched ahead, that polls a mailbox for batches to copy. It ends
 * when told to, or by itself. Before that it announces that it has closed, and then looks once
 * more: a host that posts a job and still finds it open can count on it. */
#ifndef SMIPC_DEVICE_WAITER_CUH
#define SMIPC_DEVICE_WAITER_CUH

#include "device/copy_range.cuh"
#include "device/gate.cuh"

enum {
    JOB_WORDS = offsetof(smipc_job_t, unused) / sizeof(uint64_t),
    WARP_THREADS = 32
};

/* One warp fetches the job, and in the place of the word after it the rank's presence. */
union letter {
    smipc_job_t job;
    uint64_t word[JOB_WORDS + 1];
};

enum class action {
    poll,
    copy,
    end
};

/* Thread 0's. */
struct watch {
    uint64_t started_at;
    uint64_t news_at;
    uint64_t presence;
    bool is_closed;
};

static __device__ void fetch(const smipc_wait_t &wait, uint64_t number, letter &mail)
{
    const uint64_t job = wait.mailbox + number % SMIPC_MAILBOX_JOBS * sizeof(smipc_job_t);

    for (uint32_t i = threadIdx.x; i <= JOB_WORDS; i += blockDim.x) {
        mail.word[i] =
            smipc_poll(i < JOB_WORDS ? job + i * sizeof(uint64_t)
                                     : wait.mailbox + offsetof(smipc_mailbox_t, presence));
    }
}

static __device__ bool is_whole(const letter &mail)
{
    const uint32_t words = offsetof(smipc_job_t, range) / sizeof(uint64_t) + 3 * mail.job.count;
    bool has_all = true;

    for (uint32_t i = 0; i < words; i++) {
        has_all &= mail.word[i] != 0;
    }
    return has_all;
}

static __device__ action decide(const smipc_wait_t &wait, uint64_t number, const letter &mail,
                                watch &seen)
{
    const uint64_t presence = mail.word[JOB_WORDS];
    const uint64_t now = smipc_nanoseconds();

    if (mail.job.number > number) {
        return action::end;
    }

    const bool has_job = mail.job.number == number && is_whole(mail);

    if (!has_job && seen.is_closed) {
        return action::end;
    }
    if (has_job || presence != seen.presence) {
        seen.presence = presence;
        seen.news_at = now;
    }
    if (!seen.is_closed && (now - seen.news_at > (presence % 2 != 0 ? wait.timeout : wait.linger) ||
                            now - seen.started_at > wait.lifetime)) {
        seen.is_closed = true;
        smipc_publish(wait.mailbox + offsetof(smipc_mailbox_t, closed), wait.pass.ticket);
        __threadfence_system();
    }
    return has_job ? action::copy : action::poll;
}

/* The ranges share the warps, since one after another would each wait for its loads. */
static __device__ void copy_job(const smipc_job_t &job)
{
    const uint32_t count = (uint32_t)job.count;
    const uint32_t share = blockDim.x / count / WARP_THREADS * WARP_THREADS;
    const uint32_t size = share != 0 ? share : blockDim.x;

    for (uint32_t i = threadIdx.x / size; i < count; i += share != 0 ? count : 1) {
        copy_range(job.range[i].to, job.range[i].from, (uint32_t)job.range[i].length,
                   {size, threadIdx.x % size});
    }
}

extern "C" __global__ void __launch_bounds__(SMIPC_WAITER_THREADS)
    smipc_wait_and_copy(const __grid_constant__ smipc_wait_t wait)
{
    __shared__ letter mail;
    __shared__ action next;
    uint64_t *const next_job =
        smipc_global<uint64_t>(wait.pass.gate + offsetof(smipc_gate_t, next_job));
    uint64_t number = *next_job > wait.first_job ? *next_job : wait.first_job;
    const uint64_t start = smipc_nanoseconds();
    watch seen = {start, start, 0, false};

    for (bool goes_on = enter_gate(wait.pass); goes_on;) {
        fetch(wait, number, mail);
        __syncthreads();
        if (threadIdx.x == 0) {
            next = decide(wait, number, mail, seen);
        }
        __syncthreads();
        goes_on = next != action::end;
        if (next == action::copy) {
            const smipc_signal_t signal = mail.job.signal;

            copy_job(mail.job);
            number++;
            __syncthreads();
            if (threadIdx.x == 0) {
                raise_flag(signal);
            }
        }
    }
    if (threadIdx.x == 0) {
        *next_job = number;
        __threadfence_system();
        leave_gate(wait.pass);
    }
}

#endif
