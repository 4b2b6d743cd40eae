/* Loans: allocations of the program's that a peer has mapped for its stream's kernels.
 *
 * The owner asks as it enqueues a call, and never waits. The peer maps the allocation when it next
 * makes progress, keeps it until it is freed, and writes its address into a word of the owner's in
 * the segment. Until then the data takes a slower path.
 *
 * A graph may outlive a buffer's memory and find other memory at the same address. So its kernels
 * look the loan up at each launch, and a free clears the word and the streams' copies of it. */
#ifndef SMIPC_STREAM_LOANS_H
#define SMIPC_STREAM_LOANS_H

#include "gpu/stream.h"
#include "p2p/peer.h"
#include "shm/segment.h"
#include "stream/kernels/exchange_args.h"

/* A peer's stream. */
typedef struct smipc_borrower {
    smipc_peer_t *peer;
    uint64_t context; /* a pointer of the peer's */
} smipc_borrower_t;

/* A stream's copies of the words, in device memory. */
typedef struct smipc_loan_copies {
    ucs_list_link_t link;
    const smipc_user_stream_t *stream;
    smipc_stream_watch_t *watch;
    uint64_t address;
} smipc_loan_copies_t;

void smipc_loans_start(void);
void smipc_loans_stop(void);
/* The segment offset of this process's words. */
uint64_t smipc_loan_words(void);
void smipc_loans_add_copies(smipc_loan_copies_t *copies);
void smipc_loans_remove_copies(smipc_loan_copies_t *copies);

/* Is it a device buffer that peers can map, and that is worth it? */
bool smipc_is_lendable(const smipc_buffer_t *buffer);
/* Where the borrower reaches `address`, which is relative to such a buffer. All zero if the loan
 * cannot be had. */
smipc_loan_ref_t smipc_lend(const smipc_buffer_t *buffer, uint64_t address,
                            const smipc_borrower_t *borrower, bool is_captured);

/* Does a peer need this process to make progress? Needs no lock. */
static inline bool smipc_loans_need_progress(void)
{
    return smipc_segment.header->ranks[smipc_segment.self].has_loan_work;
}

/* Before the lanes are polled. */
static inline void smipc_loans_note_progress(void)
{
    if (smipc_loans_need_progress()) {
        smipc_segment.header->ranks[smipc_segment.self].has_loan_work = false;
    }
}

extern ucs_list_link_t smipc_loan_requests;
/* Maps what peers have asked this process to. Returns the number of events. */
int smipc_loans_serve(uint64_t now);

#endif
