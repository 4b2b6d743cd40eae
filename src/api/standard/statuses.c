#include "config.h"

#ifdef SMIPC_HAVE_STANDARD_ABI

#include "api/standard/statuses.h"

#include "mca/services.h"
#include "stream/requests.h"
#include "util/base.h"

#include <limits.h>

enum {
    UNWRITTEN = INT_MIN /* as the source of a stand-in */
};

static _Thread_local smipc_statuses_t *current;

static void hand_over(MPI_Status_ABI_INTERNAL *standard, MPI_Status own)
{
    ompi_convert_intern_status_abi_status(standard, &own);
    standard->MPI_ERROR = standard_error(own.MPI_ERROR);
}

MPI_Status *smipc_statuses_open(smipc_statuses_t *statuses, void *standard, int count)
{
    *statuses = (smipc_statuses_t){.standard = standard, .outer = current};
    current = statuses;
    if (standard != MPI_STATUSES_IGNORE_ABI_INTERNAL && count > 0) {
        statuses->stand_ins = smipc_allocate((size_t)count * sizeof(*statuses->stand_ins));
        statuses->count = count;
    }
    for (int i = 0; i < statuses->count; i++) {
        statuses->stand_ins[i] = (MPI_Status){.MPI_SOURCE = UNWRITTEN};
    }
    return statuses->stand_ins;
}

void smipc_statuses_close(smipc_statuses_t *statuses)
{
    for (int i = 0; i < statuses->count; i++) {
        if (statuses->stand_ins[i].MPI_SOURCE != UNWRITTEN) {
            hand_over(&statuses->standard[i], statuses->stand_ins[i]);
        }
    }
    free(statuses->stand_ins);
    current = statuses->outer;
}

static void write_later(void *target, int source, int tag, size_t length, smipc_status_t status)
{
    hand_over(target, (MPI_Status){.MPI_SOURCE = source,
                                   .MPI_TAG = tag,
                                   .MPI_ERROR = smipc_services.error_code(status),
                                   ._ucount = length});
}

/* The linker's option --wrap sends this library's calls of smipc_requests_await here. */
__typeof__(smipc_requests_await) smipc_statuses_await __asm__("__wrap_smipc_requests_await");
__attribute__((visibility("default"))) __typeof__(smipc_requests_await)
    await_beneath __asm__("__real_smipc_requests_await");

void smipc_statuses_await(smipc_stream_request_t *request, const smipc_stream_report_t *report)
{
    if (report == NULL) {
        await_beneath(request, NULL);
        return;
    }

    const ptrdiff_t index = (MPI_Status *)report->target - current->stand_ins;

    smipc_require(index >= 0 && index < current->count, "finding a status");
    await_beneath(request, &(smipc_stream_report_t){write_later, &current->standard[index]});
}

#endif
