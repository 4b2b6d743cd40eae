#include "config.h"

#include "lane/ucp_module.h"

#include "lane/ucp_cuinit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>

/* libucm exports these to its own CUDA hooks, and installs no header for them. Its public calls can
 * raise no event for device memory. */
void ucm_event_enter(void);
void ucm_event_dispatch(ucm_event_type_t event_type, ucm_event_t *event);
void ucm_event_leave(void);

enum {
    MESSAGE_ID = 0
};

/* Marks the descriptor of a rendezvous that has come to the second worker. No address has it. */
#define AT_SECOND ((uintptr_t)1 << 63)

typedef struct worker {
    ucp_context_h context; /* NULL until it is made, as is the handle */
    ucp_worker_h handle;
    smipc_ucp_worker_info_t info;
} worker_t;

static smipc_ucp_callbacks_t callbacks;
static smipc_ucp_options_t options;
static worker_t first;
static worker_t second;

static const char *error_text(ucs_status_t status)
{
    return status == UCS_OK ? NULL : ucs_status_string(status);
}

static ucs_status_t on_message(void *worker, const void *header, size_t header_size, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    const bool is_rndv = (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;

    if (is_rndv && worker == &second) {
        data = (void *)((uintptr_t)data | AT_SECOND);
    }
    callbacks.arrived(header, header_size, data, length, is_rndv);
    return is_rndv ? UCS_INPROGRESS : UCS_OK;
}

static bool is_at_second_worker(const void *rndv_data)
{
    return ((uintptr_t)rndv_data & AT_SECOND) != 0;
}

static ucp_worker_h worker_of(const void *rndv_data)
{
    return is_at_second_worker(rndv_data) ? second.handle : first.handle;
}

static void *descriptor_of(const void *rndv_data)
{
    return (void *)((uintptr_t)rndv_data & ~AT_SECOND);
}

static void take_over_unmapping(void)
{
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    if (ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) != UCS_OK) {
        ucm_unset_external_event(UCM_EVENT_VM_UNMAPPED); /* as under Valgrind */
    }
}

static bool is_at_least(unsigned wanted_minor)
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;

    ucp_get_version(&major, &minor, &release);
    return major > 1 || minor >= wanted_minor;
}

static ucs_status_t create_context(worker_t *worker)
{
    const ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
        .features = UCP_FEATURE_AM,
        .estimated_num_eps = options.job_size,
        .estimated_num_ppn = options.ranks_on_node,
    };
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    ucs_status_t status = ucp_init(&params, NULL, &worker->context);

    if (status == UCS_OK) {
        status = ucp_context_query(worker->context, &attributes);
    }
    worker->info.supports_cuda = (attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
    worker->info.supports_vmm = is_at_least(19);
    return status;
}

static ucs_status_t get_address(ucp_worker_h worker, uint32_t flags, smipc_ucp_address_t *address)
{
    ucp_worker_attr_t attributes = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = flags,
    };
    const ucs_status_t status = ucp_worker_query(worker, &attributes);

    *address = (smipc_ucp_address_t){attributes.address, attributes.address_length};
    return status;
}

static ucs_status_t create_worker(worker_t *worker)
{
    const ucp_worker_params_t params = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED, /* the progress thread can start at any time */
    };
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = worker,
    };
    ucs_status_t status = ucp_worker_create(worker->context, &params, &worker->handle);

    if (status == UCS_OK) {
        status = ucp_worker_set_am_recv_handler(worker->handle, &handler);
    }
    if (status == UCS_OK) {
        status = get_address(worker->handle, 0, &worker->info.whole);
    }
    if (status == UCS_OK) {
        status =
            get_address(worker->handle, UCP_WORKER_ADDRESS_FLAG_NET_ONLY, &worker->info.network);
    }
    return status;
}

static void destroy(worker_t *worker)
{
    if (worker->handle != NULL) {
        ucp_worker_release_address(worker->handle, worker->info.whole.bytes);
        ucp_worker_release_address(worker->handle, worker->info.network.bytes);
        ucp_worker_destroy(worker->handle);
    }
    if (worker->context != NULL) {
        ucp_cleanup(worker->context);
    }
    *worker = (worker_t){0};
}

static const char *start(const smipc_ucp_callbacks_t *given_callbacks,
                         const smipc_ucp_options_t *given_options, smipc_ucp_worker_info_t *info)
{
    bool has_withheld_cuinit = false;
    /* UCX's cache takes for host memory whatever its hooks did not see allocated, and it ignores a
     * memory type that says otherwise. Without the cache it asks the driver. */
    ucs_status_t status = ucs_global_opts_set_value("MEMTYPE_CACHE", "n");

    callbacks = *given_callbacks;
    options = *given_options;
    if (options.is_told_of_unmapping) {
        take_over_unmapping();
    }
    if (status == UCS_OK && options.leaves_cuda_dormant) {
        status = smipc_ucp_load_transports_without_cuinit(&has_withheld_cuinit);
    }
    if (status == UCS_OK) {
        status = create_context(&first);
    }
    if (status == UCS_OK) {
        status = create_worker(&first);
    }
    first.info.awaits_cuda = has_withheld_cuinit && !first.info.supports_cuda;
    *info = first.info;
    return error_text(status);
}

/* Device memory is staged if UCX fails here, and UCX has then said why. */
static void start_second(smipc_ucp_worker_info_t *info)
{
    if (smipc_ucp_cuda_is_dormant()) {
        return;
    }
    if (create_context(&second) != UCS_OK || !second.info.supports_cuda ||
        create_worker(&second) != UCS_OK) {
        destroy(&second);
    }
    *info = second.info;
}

static void stop(void)
{
    destroy(&second);
    destroy(&first);
}

static unsigned progress(void)
{
    const unsigned events = second.handle != NULL ? ucp_worker_progress(second.handle) : 0;

    return events + ucp_worker_progress(first.handle);
}

static void on_error(void *user_data, ucp_ep_h endpoint, ucs_status_t status)
{
    (void)endpoint;
    callbacks.lost(user_data, ucs_status_string(status));
}

static const char *connect_to(const void *remote, void *user_data, void **endpoint)
{
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                      (user_data != NULL
                           ? UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER
                           : 0),
        .address = remote,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_error, user_data},
    };
    ucp_ep_h created = NULL;
    const ucs_status_t status = ucp_ep_create(first.handle, &params, &created);

    *endpoint = created;
    return error_text(status);
}

_Static_assert(UCT_TL_NAME_MAX >= 10 && UCT_DEVICE_NAME_MAX >= 32, "the widths in the format");

/* For a line such as "# lane[0]: 2:rc_mlx5/mlx5_0:1.0 md[2] -> md[2]/ib/sysdev[3] am wireup". */
static bool read_lane(const char *line, smipc_uct_name_t *name)
{
    char device[2 * UCT_DEVICE_NAME_MAX];
    const size_t length = strlen(line);

    if ((strstr(line, " am ") == NULL && (length < 3 || strcmp(line + length - 3, " am") != 0)) ||
        sscanf(line, "# lane[%*d]: %*d:%9[^/]/%63s", name->transport, device) != 2) {
        return false;
    }

    const char *path = strrchr(device, '.');

    return path != NULL && snprintf(name->device, sizeof(name->device), "%.*s",
                                    (int)(path - device), device) < (int)sizeof(name->device);
}

/* ucp_ep_query lists the transports only from UCX 1.14 on, and not what each is for. */
static bool name_transport(void *endpoint, smipc_uct_name_t *name)
{
    char *text = NULL;
    char *rest = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    bool is_found = false;

    if (stream == NULL) {
        return false;
    }
    ucp_ep_print_info(endpoint, stream);
    if (fclose(stream) == 0) {
        for (const char *line = strtok_r(text, "\n", &rest); line != NULL && !is_found;
             line = strtok_r(NULL, "\n", &rest)) {
            is_found = read_lane(line, name);
        }
    }
    free(text);
    return is_found;
}

static void *connect_for_gpu(const void *remote)
{
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = remote};
    ucp_worker_h worker = second.handle != NULL ? second.handle : first.handle;
    ucp_ep_h created = NULL;

    return ucp_ep_create(worker, &params, &created) == UCS_OK ? created : NULL;
}

static void on_done(void *request, ucs_status_t status, void *operation)
{
    ucp_request_free(request);
    callbacks.done(operation, error_text(status));
}

static void on_fetched(void *request, ucs_status_t status, size_t length, void *operation)
{
    (void)length;
    on_done(request, status, operation);
}

static ucp_request_param_t parameters(void *operation, uint32_t flags)
{
    return (ucp_request_param_t){
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS,
        .flags = flags,
        .cb.send = on_done,
        .user_data = operation,
    };
}

/* Saying so spares UCX a lookup of its own. Device memory is left for it to examine. */
static void declare_memory(ucp_request_param_t *params, bool on_device)
{
    params->op_attr_mask |= on_device ? 0 : UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    params->memory_type = UCS_MEMORY_TYPE_HOST;
}

/* UCX makes no callback for what it finishes, or fails, at once. */
static bool report_if_finished(ucs_status_ptr_t request, void *operation)
{
    if (!UCS_PTR_IS_PTR(request)) {
        callbacks.done(operation, error_text(UCS_PTR_STATUS(request)));
    }
    return !UCS_PTR_IS_PTR(request);
}

static void *close_endpoint(void *endpoint, bool force)
{
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                        .flags = force ? UCP_EP_CLOSE_FLAG_FORCE : 0};
    ucs_status_ptr_t request = ucp_ep_close_nbx(endpoint, &params);

    /* An error means that the peer has gone, which closes the endpoint just as well. */
    return UCS_PTR_IS_PTR(request) ? request : NULL;
}

static bool is_pending(void *request)
{
    return ucp_request_check_status(request) == UCS_INPROGRESS;
}

static bool send_message(void *endpoint, const void *header, size_t header_size, const void *data,
                         size_t length, bool on_device, smipc_ucp_protocol_t protocol,
                         void *operation)
{
    static const uint32_t flags[] = {
        [SMIPC_UCP_EAGER] = UCP_AM_SEND_FLAG_EAGER,
        [SMIPC_UCP_EITHER] = 0,
        [SMIPC_UCP_RENDEZVOUS] = UCP_AM_SEND_FLAG_RNDV,
    };
    ucp_request_param_t params = parameters(operation, flags[protocol]);

    declare_memory(&params, on_device);
    /* UCX's attempt to send at once can take any buffer for host memory. */
    if (on_device && protocol == SMIPC_UCP_EAGER) {
        params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    }
    return report_if_finished(
        ucp_am_send_nbx(endpoint, MESSAGE_ID, header, header_size, data, length, &params),
        operation);
}

static bool try_send(void *endpoint, const void *header, size_t header_size, const void *data,
                     size_t length)
{
    static const ucp_request_param_t params = {
        .op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };

    /* A real error recurs, and is reported, when the message is sent the long way. */
    return ucp_am_send_nbx(endpoint, MESSAGE_ID, header, header_size, data, length, &params) ==
           NULL;
}

static void fetch(void *rndv_data, void *data, size_t length, bool on_device, void *operation)
{
    ucp_request_param_t params = parameters(operation, 0);

    params.cb.recv_am = on_fetched;
    declare_memory(&params, on_device);
    report_if_finished(
        ucp_am_recv_data_nbx(worker_of(rndv_data), descriptor_of(rndv_data), data, length, &params),
        operation);
}

static void drop(void *rndv_data)
{
    ucp_am_data_release(worker_of(rndv_data), descriptor_of(rndv_data));
}

/* Some of UCX's caches listen for either event, and gdr_copy's only for the second. */
static void forget_device(void *base, size_t size)
{
    ucm_event_t event;

    memset(&event, 0, sizeof(event)); /* a later UCX has more fields */
    event.mem_type.address = base;
    event.mem_type.size = size;
    event.mem_type.mem_type = UCS_MEMORY_TYPE_CUDA;
    ucm_vm_munmap(base, size);
    ucm_event_enter();
    ucm_event_dispatch(UCM_EVENT_MEM_TYPE_FREE, &event);
    ucm_event_leave();
}

const smipc_ucp_module_t smipc_ucp_module = {
    .start = start,
    .start_second = start_second,
    .stop = stop,
    .progress = progress,
    .connect = connect_to,
    .name_transport = name_transport,
    .error_text = error_text,
    .connect_for_gpu = connect_for_gpu,
    .close = close_endpoint,
    .is_pending = is_pending,
    .release = ucp_request_free,
    .try_send = try_send,
    .send = send_message,
    .is_at_second_worker = is_at_second_worker,
    .fetch = fetch,
    .unmapped = ucm_vm_munmap,
    .forget_device = forget_device,
    .drop = drop,
};
