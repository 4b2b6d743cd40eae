/* Preloaded, this gives the node GDRCopy's driver, and smipc a UCX with the transport gdr_copy.
 * That is UCX's transport self under another name, with short puts and gets that call CUDA.
 *
 * It aborts on what the real one would not forgive. Its writes land only with the next read, as
 * they may on the bus. MOCK_GDRCOPY=lossy loses them, =full maps one page beside the test copy's,
 * and =no-transport leaves UCX as it is. */
#include "config.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <uct/api/uct.h>
#include <unistd.h>

#define QUOTE(name) #name
#define FROM(library, function)                                                                    \
    ((__typeof__(&(function)))dlsym(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), QUOTE(function)))
#define UCT(function) FROM("libuct.so.0", function)
#define CU(function, ...) REQUIRE(FROM("libcuda.so.1", function)(__VA_ARGS__) == CUDA_SUCCESS)
#define REQUIRE(condition) require(condition, #condition)

enum {
    PAGE = 64 * 1024
};

typedef struct pin {
    uint64_t address;
    uint64_t allocation; /* 0 until the first copy shows which it is */
} pin_t;

typedef struct write {
    struct write *next;
    uint64_t address;
    size_t length;
    char data[];
} write_t;

/* For the test to find. */
unsigned mock_gdrcopy_pins;

static uct_component_h own_component;
static uct_md_h own_domain;
static bool is_cache_off;
static unsigned pins_ever;
static write_t *writes;
static write_t **end_of_writes = &writes;

static void require(bool holds, const char *condition)
{
    if (!holds) {
        fprintf(stderr, "mock_gdrcopy: not true: %s\n", condition);
        abort();
    }
}

static bool is_mode(const char *mode)
{
    const char *given = getenv("MOCK_GDRCOPY");

    return given != NULL && strcmp(given, mode) == 0;
}

int access(const char *name, int type)
{
    return strcmp(name, "/dev/gdrdrv") == 0 ? 0 : FROM("libc.so.6", access)(name, type);
}

/* UCP's own calls come here too, and must find UCX as it is. */
static bool is_from_smipc(const void *caller)
{
    Dl_info library;

    return dladdr(caller, &library) != 0 && strstr(library.dli_fname, "smipc_ucx") != NULL;
}

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *component_attr)
{
    const ucs_status_t status = UCT(uct_component_query)(component, component_attr);
    const uint64_t fields = component_attr->field_mask;

    if (!is_from_smipc(__builtin_return_address(0)) || is_mode("no-transport")) {
        return status;
    }
    if ((fields & UCT_COMPONENT_ATTR_FIELD_NAME) != 0 &&
        strcmp(component_attr->name, "self") == 0) {
        own_component = component;
        snprintf(component_attr->name, sizeof(component_attr->name), "gdr_copy");
    }
    if ((fields & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES) != 0 && component == own_component) {
        snprintf(component_attr->md_resources[0].md_name, UCT_MD_NAME_MAX, "gdr_copy");
    }
    return status;
}

ucs_status_t uct_config_modify(void *config, const char *name, const char *value)
{
    is_cache_off |= strcmp(name, "GDR_COPY_RCACHE") == 0 && strcmp(value, "n") == 0;
    return UCT(uct_config_modify)(config, name, value);
}

ucs_status_t uct_md_open(uct_component_h component, const char *md_name,
                         const uct_md_config_t *config, uct_md_h *md_p)
{
    if (strcmp(md_name, "gdr_copy") != 0) {
        return UCT(uct_md_open)(component, md_name, config, md_p);
    }
    REQUIRE(is_cache_off);
    REQUIRE(UCT(uct_md_open)(component, "self", config, md_p) == UCS_OK);
    own_domain = *md_p;
    return UCS_OK;
}

ucs_status_t uct_md_query(uct_md_h md, uct_md_attr_t *md_attr)
{
    const ucs_status_t status = UCT(uct_md_query)(md, md_attr);

    if (md == own_domain) {
        md_attr->cap.flags |= UCT_MD_FLAG_NEED_RKEY;
        md_attr->rkey_packed_size = sizeof(uct_rkey_t);
    }
    return status;
}

ucs_status_t uct_md_iface_config_read(uct_md_h md, const char *tl_name, const char *env_prefix,
                                      const char *filename, uct_iface_config_t **config_p)
{
    return UCT(uct_md_iface_config_read)(md, md == own_domain ? "self" : tl_name, env_prefix,
                                         filename, config_p);
}

static void copy(CUdeviceptr to, CUdeviceptr from, size_t length)
{
    static CUstream stream;

    if (stream == NULL) {
        CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    }
    CU(cuMemcpyAsync, to, from, length, stream);
    CU(cuStreamSynchronize, stream);
}

/* A pin holds the memory that was there when it was made. */
static void check_pin(uct_rkey_t key, uint64_t address, size_t length)
{
    pin_t *pin = (pin_t *)key;
    uint64_t allocation = 0;

    REQUIRE(address >= pin->address && address + length <= pin->address + PAGE);
    CU(cuPointerGetAttribute, &allocation, CU_POINTER_ATTRIBUTE_BUFFER_ID, address);
    REQUIRE(pin->allocation == 0 || pin->allocation == allocation);
    pin->allocation = allocation;
}

static ucs_status_t put(uct_ep_h ep, const void *buffer, unsigned length, uint64_t address,
                        uct_rkey_t key)
{
    (void)ep;
    check_pin(key, address, length);
    if (!is_mode("lossy")) {
        write_t *write = malloc(sizeof(*write) + length);

        REQUIRE(write != NULL);
        *write = (write_t){NULL, address, length};
        memcpy(write->data, buffer, length);
        *end_of_writes = write;
        end_of_writes = &write->next;
    }
    return UCS_OK;
}

static ucs_status_t get(uct_ep_h ep, void *buffer, unsigned length, uint64_t address,
                        uct_rkey_t key)
{
    (void)ep;
    check_pin(key, address, length);
    while (writes != NULL) {
        write_t *write = writes;

        writes = write->next;
        copy(write->address, (uintptr_t)write->data, write->length);
        free(write);
    }
    end_of_writes = &writes;
    copy((uintptr_t)buffer, address, length);
    return UCS_OK;
}

ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t *params,
                            const uct_iface_config_t *config, uct_iface_h *iface_p)
{
    if (md != own_domain) {
        return UCT(uct_iface_open)(md, worker, params, config, iface_p);
    }

    uct_iface_params_t renamed = *params;

    REQUIRE(strcmp(params->mode.device.tl_name, "gdr_copy") == 0);
    REQUIRE(strcmp(params->mode.device.dev_name, "cuda") == 0);
    renamed.mode.device.tl_name = "self";
    REQUIRE(UCT(uct_iface_open)(md, worker, &renamed, config, iface_p) == UCS_OK);
    (*iface_p)->ops.ep_put_short = put;
    (*iface_p)->ops.ep_get_short = get;
    return UCS_OK;
}

ucs_status_t uct_iface_query(uct_iface_h iface, uct_iface_attr_t *iface_attr)
{
    const ucs_status_t status = UCT(uct_iface_query)(iface, iface_attr);

    if (iface->ops.ep_get_short == get) {
        iface_attr->cap.flags |= UCT_IFACE_FLAG_GET_SHORT;
        iface_attr->cap.put.max_short = iface_attr->cap.get.max_short = UINT32_MAX;
    }
    return status;
}

ucs_status_t uct_md_mem_reg(uct_md_h md, void *address, size_t length, unsigned flags,
                            uct_mem_h *memh_p)
{
    if (md != own_domain) {
        return UCT(uct_md_mem_reg)(md, address, length, flags, memh_p);
    }
    REQUIRE((uintptr_t)address % PAGE == 0 && length == PAGE);
    if (is_mode("full") && pins_ever++ >= 2) {
        REQUIRE(pins_ever == 3); /* UCX prints an error for each try */
        return UCS_ERR_IO_ERROR;
    }

    pin_t *pin = malloc(sizeof(*pin));

    REQUIRE(pin != NULL);
    *pin = (pin_t){(uintptr_t)address, 0};
    *memh_p = pin;
    mock_gdrcopy_pins++;
    return UCS_OK;
}

ucs_status_t uct_md_mem_dereg(uct_md_h md, uct_mem_h memh)
{
    if (md != own_domain) {
        return UCT(uct_md_mem_dereg)(md, memh);
    }
    REQUIRE(writes == NULL);
    mock_gdrcopy_pins--;
    free(memh);
    return UCS_OK;
}

ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *rkey_buffer)
{
    if (md != own_domain) {
        return UCT(uct_md_mkey_pack)(md, memh, rkey_buffer);
    }
    memcpy(rkey_buffer, &memh, sizeof(memh));
    return UCS_OK;
}

ucs_status_t uct_rkey_unpack(uct_component_h component, const void *rkey_buffer,
                             uct_rkey_bundle_t *rkey_ob)
{
    if (!is_from_smipc(__builtin_return_address(0))) {
        return UCT(uct_rkey_unpack)(component, rkey_buffer, rkey_ob);
    }
    *rkey_ob = (uct_rkey_bundle_t){0};
    memcpy(&rkey_ob->rkey, rkey_buffer, sizeof(rkey_ob->rkey));
    return UCS_OK;
}

void uct_md_close(uct_md_h md)
{
    /* UCP may have been given the same object for its own domain "self". */
    if (md == own_domain && is_from_smipc(__builtin_return_address(0))) {
        REQUIRE(mock_gdrcopy_pins == 0);
        own_domain = NULL;
    }
    UCT(uct_md_close)(md);
}
