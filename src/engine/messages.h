/* Point-to-point calls, as the PML component makes them. Safe from any thread. */
#ifndef SMIPC_ENGINE_MESSAGES_H
#define SMIPC_ENGINE_MESSAGES_H

#include "engine/lock.h"
#include "p2p/receive.h"
#include "p2p/send.h"

/* `context` is the same on all ranks. Ranks from 0 to `size` are those that messages go to and come
 * from. */
smipc_comm_t *smipc_comm_open(uint32_t context, void *communicator, int size);
smipc_comm_t *smipc_comm_open_long(smipc_long_id_t id, void *communicator, int size);
void smipc_comm_close(smipc_comm_t *comm);

/* Sends in standard mode if that can be finished at once, with no request. It is a call of
 * its own so that the lock is inlined beside the send, within the library. */
bool smipc_try_send(const smipc_destination_t *destination, const smipc_buffer_t *buffer);
/* The caller sets the request's buffer; for a receive also match.source and match.tag. */
void smipc_send(smipc_request_t *request, const smipc_destination_t *destination,
                bool is_synchronous);
void smipc_receive(smipc_request_t *request, smipc_comm_t *comm);
/* Is the calling thread likely to be the program's only one in MPI? */
bool smipc_caller_is_alone(void);
/* For a host buffer. It polls, so it suits a caller that is alone. The request is never reported as
 * complete. */
void smipc_receive_and_wait(smipc_request_t *request, smipc_comm_t *comm);
void smipc_receive_probed(smipc_request_t *request, smipc_message_t *message);

/* Packs a buffer of any kind into host memory, and waits for that. */
smipc_status_t smipc_pack(smipc_buffer_t *buffer, void *packed);
/* Copies between buffers of any kinds and of one length, and waits for that. What must pass through
 * pinned memory goes in pieces that do not overlap in time, so it suits small copies. */
smipc_status_t smipc_copy(smipc_buffer_t *to, smipc_buffer_t *from);
void smipc_free_layout(smipc_layout_t *layout);

#endif
