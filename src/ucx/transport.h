/* One transport of UCT, the layer of UCX beneath UCP. What is here needs UCX's libraries, and so
 * lies in their module. UCT's calls that move data are inline, and can be made from anywhere. */
#ifndef SMIPC_UCX_TRANSPORT_H
#define SMIPC_UCX_TRANSPORT_H

#include <stdbool.h>
#include <uct/api/uct.h>

typedef struct smipc_uct_name {
    char component[UCT_COMPONENT_NAME_MAX];
    char domain[UCT_DEVICE_NAME_MAX];
    char transport[UCT_TL_NAME_MAX];
    char device[UCT_DEVICE_NAME_MAX];
} smipc_uct_name_t;

typedef struct smipc_uct_options {
    const char *const *domain_switches; /* to turn off where UCX has them; ends with NULL */
    const uct_am_callback_t *handlers;  /* of active messages, by id */
    uint8_t handler_count;
    uct_error_handler_t on_error;
} smipc_uct_options_t;

typedef struct smipc_uct_transport {
    smipc_uct_name_t name;
    uct_component_h component;
    uct_md_h domain;
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    size_t callback_size;
    size_t key_size;
    union {
        uct_iface_attr_t attributes;
        char room[2 * sizeof(uct_iface_attr_t)]; /* a later UCX fills more fields */
    };
} smipc_uct_transport_t;

/* What the other end of a connection needs. */
typedef struct smipc_uct_address {
    char transport[UCT_TL_NAME_MAX];
    uint64_t device[32];
    uint64_t iface[16];
    uint64_t endpoint[16];
} smipc_uct_address_t;

/* Memory that short puts and gets can reach. */
typedef struct smipc_uct_mapping {
    uct_mem_h handle;
    uct_rkey_bundle_t key;
} smipc_uct_mapping_t;

/* After a failure UCX has said why, unless it merely lacks the transport. */
typedef struct smipc_uct_module {
    /* NULL if that fails. */
    smipc_uct_transport_t *(*open)(const smipc_uct_name_t *name,
                                   const smipc_uct_options_t *options);
    void (*close)(smipc_uct_transport_t *transport);

    /* The two steps of a connection. `*ep` starts as NULL, and either may set it, even if it fails.
     * Both ends must have taken both before one sends. */
    bool (*prepare)(smipc_uct_transport_t *transport, uct_ep_h *ep, smipc_uct_address_t *own);
    bool (*connect)(smipc_uct_transport_t *transport, uct_ep_h *ep,
                    const smipc_uct_address_t *theirs);
    void (*disconnect)(uct_ep_h ep);

    bool (*map)(smipc_uct_transport_t *transport, uint64_t address, size_t size,
                smipc_uct_mapping_t *mapping);
    void (*unmap)(smipc_uct_transport_t *transport, const smipc_uct_mapping_t *mapping);
} smipc_uct_module_t;

extern const smipc_uct_module_t smipc_uct_module;

/* Stands for uct_worker_progress. That is inline, and walks an array whose elements shrank in UCX
 * 1.16, so it would go astray where the libraries are not those that smipc was built against. */
static inline unsigned smipc_uct_progress(const smipc_uct_transport_t *transport)
{
    const ucs_callbackq_elem_t *each = transport->worker->progress_q.fast_elems;
    unsigned events = 0;

    while (each->cb != NULL) {
        events += each->cb(each->arg);
        each = (const ucs_callbackq_elem_t *)((const char *)each + transport->callback_size);
    }
    return events;
}

#endif
