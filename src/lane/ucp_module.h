/* UCP active messages. These functions lie in the module that ucx/module.h loads. */
#ifndef SMIPC_LANE_UCP_MODULE_H
#define SMIPC_LANE_UCP_MODULE_H

#include "ucx/transport.h"

#include <stdbool.h>
#include <stddef.h>

typedef enum smipc_ucp_protocol {
    SMIPC_UCP_EAGER,
    SMIPC_UCP_EITHER, /* as UCX and the user's UCX_* settings see fit */
    SMIPC_UCP_RENDEZVOUS,
} smipc_ucp_protocol_t;

/* An error is UCX's text for it, or NULL for success. */
typedef struct smipc_ucp_callbacks {
    /* Unless `is_rndv`, the data is valid only during the call. */
    void (*arrived)(const void *header, size_t header_size, void *data, size_t length,
                    bool is_rndv);
    /* May be called before the function that started the operation returns. */
    void (*done)(void *operation, const char *error);
    void (*lost)(void *user_data, const char *error);
} smipc_ucp_callbacks_t;

typedef struct smipc_ucp_options {
    /* UCX chooses transports and shares out bandwidth by the numbers of ranks. */
    size_t job_size;
    size_t ranks_on_node;
    bool is_told_of_unmapping; /* by `unmapped`, so that UCX needs no hooks of its own for it */
    bool leaves_cuda_dormant;  /* UCX is not to start CUDA before the program does */
} smipc_ucp_options_t;

typedef struct smipc_ucp_address {
    void *bytes;
    size_t size;
} smipc_ucp_address_t;

typedef struct smipc_ucp_worker_info {
    smipc_ucp_address_t whole;
    smipc_ucp_address_t network; /* without the transports that stay within a node */
    bool supports_cuda;
    bool supports_vmm; /* it tells VMM memory from managed, and finds the bounds of a mapping */
    bool awaits_cuda;  /* a second worker may support it, once the program has started CUDA */
} smipc_ucp_worker_info_t;

typedef struct smipc_ucp_module {
    const char *(*start)(const smipc_ucp_callbacks_t *callbacks, const smipc_ucp_options_t *options,
                         smipc_ucp_worker_info_t *info);
    /* Replaces the first worker's info by the second's, unless it still has to wait for CUDA. The
     * functions below then serve both. */
    void (*start_second)(smipc_ucp_worker_info_t *info);
    void (*stop)(void);
    unsigned (*progress)(void);
    /* With user_data, the peer's death is reported; fewer of UCX's transports can do that. */
    const char *(*connect)(const void *address, void *user_data, void **endpoint);
    /* Sets the transport and the device that carry the endpoint's messages. False if UCX does not
     * say. */
    bool (*name_transport)(void *endpoint, smipc_uct_name_t *name);
    const char *(*error_text)(ucs_status_t status);
    /* From the worker that supports CUDA. NULL if that has failed. */
    void *(*connect_for_gpu)(const void *address);
    /* Delivers what was sent, unless `force`. Returns NULL, or a request that must be released
     * before `stop`, whether or not it is still pending. */
    void *(*close)(void *endpoint, bool force);
    bool (*is_pending)(void *request);
    void (*release)(void *request);
    /* Sends host data only if that can be finished at once. */
    bool (*try_send)(void *endpoint, const void *header, size_t header_size, const void *data,
                     size_t length);
    /* Header and data must stay until `done`. Returns whether that has been called already. */
    bool (*send)(void *endpoint, const void *header, size_t header_size, const void *data,
                 size_t length, bool on_device, smipc_ucp_protocol_t protocol, void *operation);
    bool (*is_at_second_worker)(const void *rndv_data);
    void (*fetch)(void *rndv_data, void *data, size_t length, bool on_device, void *operation);
    /* Each drops whatever UCX has registered in a range of addresses: of the host, at any time and
     * from any thread; or of a GPU. */
    void (*unmapped)(void *base, size_t size);
    void (*forget_device)(void *base, size_t size);
    /* Not from within `arrived`. */
    void (*drop)(void *rndv_data);
} smipc_ucp_module_t;

extern const smipc_ucp_module_t smipc_ucp_module;

#endif
