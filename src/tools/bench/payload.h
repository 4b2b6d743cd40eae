/* The bytes that tests send, and the check of what arrives. */
#ifndef SMIPC_BENCH_PAYLOAD_H
#define SMIPC_BENCH_PAYLOAD_H

#include "tools/bench/test.h"

/* What every byte of a receive buffer holds until a message lands on it. */
enum {
    SMIPC_ERASED = 0xa5
};

/* Writes one slot's worth of bytes, gaps and guard included, that depend on the rank and slot. */
typedef void smipc_image_fn(const struct smipc_trial *trial, size_t slot, unsigned char *image);

uint64_t smipc_payload_word(int rank, size_t slot, size_t index);

/* The slots for count contiguous messages of that size. */
struct smipc_slots smipc_payload_slots(size_t count, size_t bytes);

/* Allocates the send buffer and fills it with the images. */
void smipc_payload_open_send(struct smipc_trial *trial, smipc_image_fn *make_image);
void smipc_payload_fill_send(const struct smipc_trial *trial, smipc_image_fn *make_image);
void smipc_payload_open_receive(struct smipc_trial *trial);
void smipc_payload_erase(const struct smipc_trial *trial);

/* Whether the receive buffer, if there is one, holds exactly the images. */
bool smipc_payload_check(const struct smipc_trial *trial, smipc_image_fn *make_image);

/* Compares, and reports the first difference. base is where the bytes lie in their buffer. */
bool smipc_payload_compare(const struct smipc_trial *trial, const void *actual,
                           const void *expected, size_t size, size_t base);

/* The same for a part of a buffer. */
bool smipc_payload_holds(const struct smipc_trial *trial, const struct smipc_buffer *buffer,
                         size_t offset, const void *expected, size_t size);

/* What a rank sends from a slot, and what the slot that receives it must then hold. */
void smipc_payload_sent(const struct smipc_trial *trial, size_t slot, unsigned char *image);
void smipc_payload_delivered(const struct smipc_trial *trial, int source, size_t source_slot,
                             unsigned char *image);

#endif
