#include "config.h"

#include "part/request.h"

UCS_LIST_HEAD(smipc_busy_parts);
uint8_t smipc_part_type;

void smipc_part_tell(const smipc_part_t *part, smipc_part_subject_t subject,
                     smipc_part_header_t *message, size_t size)
{
    message->header.type = smipc_part_type;
    message->header.size = (uint16_t)size;
    message->subject = (uint8_t)subject;
    message->is_from_sender = part->plan.is_send;
    message->id = part->id;
    smipc_peer_send(part->peer, &message->header, NULL);
}

/* A kernel that has stored a piece into the receiver's buffer marks it on the board. */
bool smipc_part_is_finished(const smipc_part_t *part, size_t piece)
{
    return part->finished[piece] >= part->round ||
           (part->board != NULL &&
            __atomic_load_n(&smipc_part_marks(part)[piece], __ATOMIC_ACQUIRE) == 2 * part->round);
}

void smipc_part_fail(smipc_part_t *part, smipc_part_failure_t cause)
{
    if (part->failure != SMIPC_PART_FINE) {
        return;
    }
    part->failure = cause;
    if (part->board != NULL) {
        __atomic_store_n(&part->board->failure, cause, __ATOMIC_RELEASE);
    }
    if (cause != SMIPC_PART_PEER_FAILED && part->is_matched && part->peer != NULL) {
        smipc_part_signal(part, SMIPC_PART_FAIL, 0);
    }
    smipc_part_mark_busy(part);
}

void smipc_part_fail_with(smipc_part_t *part, smipc_status_t status)
{
    if (status != SMIPC_OK) {
        smipc_part_fail(part, status == SMIPC_BAD_BUFFER   ? SMIPC_PART_BAD_BUFFER
                              : status == SMIPC_GPU_FAILED ? SMIPC_PART_GPU_FAILED
                                                           : SMIPC_PART_PEER_FAILED);
    }
}

smipc_part_failure_t smipc_part_failure(smipc_part_t *part)
{
    const smipc_part_failure_t reported =
        part->board != NULL
            ? (smipc_part_failure_t)__atomic_load_n(&part->board->failure, __ATOMIC_ACQUIRE)
            : SMIPC_PART_FINE;

    if (reported != SMIPC_PART_FINE && part->failure == SMIPC_PART_FINE) {
        smipc_warn("part-kernel-failed", (unsigned)smipc_runtime.self, part->plan.rank,
                   part->plan.tag,
                   reported == SMIPC_PART_WRONG_PARTITION ? "named a partition that it lacks"
                   : reported == SMIPC_PART_WRONG_CALL
                       ? "made a call of the other end's, or MPIX_Pnotify without an address"
                       : "found that the other rank has died");
        smipc_part_fail(part, reported);
    }
    return part->failure;
}
