#include "config.h"

#include "ucx/transport.h"

#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>

typedef smipc_uct_transport_t transport_t;

enum {
    LARGEST_KEY = 256
};

/* Asking a component for its domains is how to learn, without an error, that it cannot work. */
static bool has_domain(uct_component_h component, const smipc_uct_name_t *name)
{
    uct_component_attr_t attributes = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    bool is_found = false;

    if (uct_component_query(component, &attributes) != UCS_OK ||
        strcmp(attributes.name, name->component) != 0) {
        return false;
    }
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    if (uct_component_query(component, &attributes) != UCS_OK ||
        attributes.md_resource_count == 0) {
        return false;
    }
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attributes.md_resources =
        calloc(attributes.md_resource_count, sizeof(*attributes.md_resources));
    if (attributes.md_resources != NULL && uct_component_query(component, &attributes) == UCS_OK) {
        for (unsigned i = 0; i < attributes.md_resource_count; i++) {
            is_found |= strcmp(attributes.md_resources[i].md_name, name->domain) == 0;
        }
    }
    free(attributes.md_resources);
    return is_found;
}

static bool find_component(transport_t *transport)
{
    uct_component_h *components = NULL;
    unsigned count = 0;

    if (uct_query_components(&components, &count) != UCS_OK) {
        return false;
    }
    for (unsigned i = 0; i < count && transport->component == NULL; i++) {
        transport->component = has_domain(components[i], &transport->name) ? components[i] : NULL;
    }
    uct_release_component_list(components);
    return transport->component != NULL;
}

static bool open_domain(transport_t *transport, const char *const *switches)
{
    uct_md_config_t *config = NULL;
    uct_md_attr_t attributes;
    ucs_status_t status = uct_md_config_read(transport->component, NULL, NULL, &config);

    if (status != UCS_OK) {
        return false;
    }
    for (; switches != NULL && *switches != NULL && status == UCS_OK; switches++) {
        status = uct_config_modify(config, *switches, "n");
        status = status == UCS_ERR_NO_ELEM ? UCS_OK : status;
    }
    if (status == UCS_OK) {
        status =
            uct_md_open(transport->component, transport->name.domain, config, &transport->domain);
    }
    uct_config_release(config);
    if (status != UCS_OK || uct_md_query(transport->domain, &attributes) != UCS_OK) {
        return false;
    }
    transport->key_size =
        (attributes.cap.flags & UCT_MD_FLAG_NEED_RKEY) != 0 ? attributes.rkey_packed_size : 0;
    return transport->key_size <= LARGEST_KEY;
}

static bool create_worker(transport_t *transport)
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;

    ucp_get_version(&major, &minor, &release);
    transport->callback_size =
        2 * sizeof(void *) +
        (UCP_VERSION(major, minor) < UCP_VERSION(1U, 16U) ? 2 * sizeof(int) : 0);
    return ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &transport->async) == UCS_OK &&
           uct_worker_create(transport->async, UCS_THREAD_MODE_SERIALIZED, &transport->worker) ==
               UCS_OK;
}

static bool open_iface(transport_t *transport, const smipc_uct_options_t *options)
{
    const uct_iface_params_t params = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_STATS_ROOT | UCT_IFACE_PARAM_FIELD_RX_HEADROOM |
                      UCT_IFACE_PARAM_FIELD_CPU_MASK |
                      (options->on_error != NULL ? UCT_IFACE_PARAM_FIELD_ERR_HANDLER : 0),
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {transport->name.transport, transport->name.device},
        .err_handler = options->on_error,
    };
    uct_iface_config_t *config = NULL;

    if (uct_md_iface_config_read(transport->domain, transport->name.transport, NULL, NULL,
                                 &config) != UCS_OK) {
        return false;
    }

    ucs_status_t status =
        uct_iface_open(transport->domain, transport->worker, &params, config, &transport->iface);

    uct_config_release(config);
    for (uint8_t id = 0; id < options->handler_count && status == UCS_OK; id++) {
        status = uct_iface_set_am_handler(transport->iface, id, options->handlers[id], NULL, 0);
    }
    if (status == UCS_OK && options->handler_count != 0) {
        uct_iface_progress_enable(transport->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    }
    return status == UCS_OK && uct_iface_query(transport->iface, &transport->attributes) == UCS_OK;
}

static void close_transport(transport_t *transport)
{
    if (transport->iface != NULL) {
        uct_iface_close(transport->iface);
    }
    if (transport->worker != NULL) {
        uct_worker_destroy(transport->worker);
    }
    if (transport->async != NULL) {
        ucs_async_context_destroy(transport->async);
    }
    if (transport->domain != NULL) {
        uct_md_close(transport->domain);
    }
    free(transport);
}

/* cuda_copy's cache of memory types would patch functions of the driver that smipc has patched. */
static bool spare_driver(const smipc_uct_name_t *name)
{
    return strcmp(name->transport, "cuda_copy") != 0 ||
           ucs_global_opts_set_value("MEMTYPE_CACHE", "n") == UCS_OK;
}

static transport_t *open_transport(const smipc_uct_name_t *name, const smipc_uct_options_t *options)
{
    transport_t *transport = calloc(1, sizeof(*transport));

    if (transport == NULL) {
        return NULL;
    }
    transport->name = *name;
    if (!spare_driver(name) || !find_component(transport) ||
        !open_domain(transport, options->domain_switches) || !create_worker(transport) ||
        !open_iface(transport, options)) {
        close_transport(transport);
        return NULL;
    }
    return transport;
}

static bool pairs_endpoints(const transport_t *transport)
{
    return (transport->attributes.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP) != 0;
}

static bool prepare(transport_t *transport, uct_ep_h *ep, smipc_uct_address_t *own)
{
    const uct_iface_attr_t *attributes = &transport->attributes;
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE,
                                    .iface = transport->iface};

    memset(own, 0, sizeof(*own));
    memcpy(own->transport, transport->name.transport, sizeof(own->transport));
    return attributes->device_addr_len <= sizeof(own->device) &&
           attributes->iface_addr_len <= sizeof(own->iface) &&
           attributes->ep_addr_len <= sizeof(own->endpoint) &&
           uct_iface_get_device_address(transport->iface, (uct_device_addr_t *)own->device) ==
               UCS_OK &&
           (attributes->iface_addr_len == 0 ||
            uct_iface_get_address(transport->iface, (uct_iface_addr_t *)own->iface) == UCS_OK) &&
           (!pairs_endpoints(transport) ||
            (uct_ep_create(&params, ep) == UCS_OK &&
             uct_ep_get_address(*ep, (uct_ep_addr_t *)own->endpoint) == UCS_OK));
}

static bool connect_to(transport_t *transport, uct_ep_h *ep, const smipc_uct_address_t *theirs)
{
    const uct_ep_params_t params = {
        .field_mask =
            UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR,
        .iface = transport->iface,
        .dev_addr = (const uct_device_addr_t *)theirs->device,
        .iface_addr = (const uct_iface_addr_t *)theirs->iface,
    };

    if (strcmp(theirs->transport, transport->name.transport) != 0 ||
        uct_iface_is_reachable(transport->iface, params.dev_addr, params.iface_addr) == 0) {
        return false;
    }
    return (pairs_endpoints(transport)
                ? uct_ep_connect_to_ep(*ep, params.dev_addr,
                                       (const uct_ep_addr_t *)theirs->endpoint)
                : uct_ep_create(&params, ep)) == UCS_OK;
}

/* UCX has reported a failure, and nothing more can be done about one. */
static void unmap(transport_t *transport, const smipc_uct_mapping_t *mapping)
{
    if (mapping->key.rkey != UCT_INVALID_RKEY) {
        (void)uct_rkey_release(transport->component, &mapping->key);
    }
    (void)uct_md_mem_dereg(transport->domain, mapping->handle);
}

static bool map(transport_t *transport, uint64_t address, size_t size, smipc_uct_mapping_t *mapping)
{
    uint64_t packed[LARGEST_KEY / sizeof(uint64_t)];

    mapping->key.rkey = UCT_INVALID_RKEY;
    if (uct_md_mem_reg(transport->domain, (void *)(uintptr_t)address, size,
                       UCT_MD_MEM_ACCESS_RMA | UCT_MD_MEM_FLAG_HIDE_ERRORS,
                       &mapping->handle) != UCS_OK) {
        return false;
    }
    if (transport->key_size != 0 &&
        (uct_md_mkey_pack(transport->domain, mapping->handle, packed) != UCS_OK ||
         uct_rkey_unpack(transport->component, packed, &mapping->key) != UCS_OK)) {
        unmap(transport, mapping);
        return false;
    }
    return true;
}

const smipc_uct_module_t smipc_uct_module = {
    .open = open_transport,
    .close = close_transport,
    .prepare = prepare,
    .connect = connect_to,
    .disconnect = uct_ep_destroy,
    .map = map,
    .unmap = unmap,
};
