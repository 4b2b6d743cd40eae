/* The differences between Open MPI 4.1, 5.0 and 6. This file has those that pml/smipc meets, and
 * compat_coll.h, compat_osc.h and compat_mpi.h the rest. No other file tests the version. */
#ifndef SMIPC_MCA_COMPAT_H
#define SMIPC_MCA_COMPAT_H

/* Open MPI's inline free lists swap 16 bytes at once, and its own build passes -mcx16 for that. */
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC target("cx16")
#endif

#include "ompi_config.h"

#include "ompi/attribute/attribute.h"
#include "ompi/communicator/communicator.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "ompi/mca/bml/bml.h"
#include "ompi/mca/bml/base/base.h"
#include "ompi/runtime/params.h"

#include "p2p/comm.h"

#include <stdbool.h>
#include <stdio.h>

#if OMPI_MAJOR_VERSION == 4

#include "ompi/mca/rte/rte.h"
#include "opal/mca/pmix/pmix.h"

/* Data that the other series lacks. Were it not weak, a component that strayed there would fail to
 * load before it could say why. */
#pragma weak opal_pmix
#pragma weak opal_pmix_pdata_t_class
#pragma weak opal_value_t_class
#pragma weak orte_process_info

#define SMIPC_PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#define SMIPC_PML_FLAGS 0
#define SMIPC_SCOPE_NODE OPAL_PMIX_LOCAL
#define SMIPC_SCOPE_JOB OPAL_PMIX_GLOBAL
#define SMIPC_HOST_NAME_KEY OPAL_PMIX_HOSTNAME
#define SMIPC_STRING_TYPE OPAL_STRING
#define SMIPC_CONTEXT_FIELD c_contextid
#define SMIPC_MPI_HAS_SESSIONS 0

typedef char *smipc_info_text_t;

/* Of the parent's properties, it has only the error handler. */
static inline int smipc_comm_allocate(ompi_communicator_t *parent, ompi_group_t *group,
                                      ompi_communicator_t **comm)
{
    return ompi_comm_set(comm, parent, ompi_group_size(group), NULL, 0, NULL, NULL,
                         parent->error_handler, false, group, NULL);
}

static inline bool smipc_has_long_id(const ompi_communicator_t *comm, smipc_long_id_t *id)
{
    (void)comm;
    (void)id;
    return false;
}

/* The value is empty if the key is not set. */
static inline void smipc_info_read(opal_info_t *info, const char *key,
                                   char value[OPAL_MAX_INFO_VAL])
{
    int is_set = 0;

    if (opal_info_get(info, key, OPAL_MAX_INFO_VAL - 1, value, &is_set) != OPAL_SUCCESS ||
        !is_set) {
        value[0] = '\0';
    }
}

static inline int smipc_need_attributes(void)
{
    return OMPI_SUCCESS;
}

static inline int smipc_release_attributes(void)
{
    return OMPI_SUCCESS;
}

static inline int smipc_fence_start(void (*done)(int status, void *argument), void *argument)
{
    return opal_pmix.fence_nb(NULL, 0, done, argument);
}

static inline int smipc_publish(const char *key, void *bytes, size_t size)
{
    opal_value_t *value = OBJ_NEW(opal_value_t);
    opal_byte_object_t object = {.size = (int32_t)size, .bytes = bytes};
    opal_list_t values;

    OBJ_CONSTRUCT(&values, opal_list_t);
    value->key = strdup(key);
    opal_list_append(&values, &value->super);

    int result = opal_value_load(value, &object, OPAL_BYTE_OBJECT);

    if (result == OPAL_SUCCESS) {
        result = opal_pmix.publish(&values);
    }
    OPAL_LIST_DESTRUCT(&values);
    return result;
}

static inline int smipc_unpublish(char *key)
{
    char *keys[] = {key, NULL};

    return opal_pmix.unpublish(keys, NULL);
}

/* Waits for the key to be published. The caller frees the bytes. */
static inline int smipc_look_up(const char *key, int seconds, void **bytes)
{
    opal_pmix_pdata_t *found = OBJ_NEW(opal_pmix_pdata_t);
    opal_value_t *wait = OBJ_NEW(opal_value_t);
    opal_value_t *timeout = OBJ_NEW(opal_value_t);
    opal_list_t keys;
    opal_list_t options;

    OBJ_CONSTRUCT(&keys, opal_list_t);
    OBJ_CONSTRUCT(&options, opal_list_t);
    found->value.key = strdup(key);
    opal_list_append(&keys, &found->super);
    wait->key = strdup(OPAL_PMIX_WAIT);
    wait->type = OPAL_BOOL;
    wait->data.flag = true;
    opal_list_append(&options, &wait->super);
    timeout->key = strdup(OPAL_PMIX_TIMEOUT);
    timeout->type = OPAL_INT;
    timeout->data.integer = seconds;
    opal_list_append(&options, &timeout->super);

    const int result = opal_pmix.lookup(&keys, &options);

    if (result == OPAL_SUCCESS && found->value.type == OPAL_BYTE_OBJECT) {
        *bytes = found->value.data.bo.bytes;
        found->value.data.bo.bytes = NULL;
    }
    OPAL_LIST_DESTRUCT(&keys);
    OPAL_LIST_DESTRUCT(&options);
    return result;
}

#elif OMPI_MAJOR_VERSION == 5 || OMPI_MAJOR_VERSION == 6

#include "ompi/runtime/ompi_rte.h"
#include "opal/mca/pmix/pmix-internal.h"

#pragma weak opal_threads_base_wait_sync_list

#define SMIPC_PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#define SMIPC_SCOPE_NODE PMIX_LOCAL
#define SMIPC_SCOPE_JOB PMIX_GLOBAL
#define SMIPC_HOST_NAME_KEY PMIX_HOSTNAME
#define SMIPC_STRING_TYPE PMIX_STRING

typedef const char *smipc_info_text_t;

#define SMIPC_PML_FLAGS MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID
#define SMIPC_CONTEXT_FIELD c_index
#define SMIPC_MPI_HAS_SESSIONS 1

/* Of the parent's properties, it has only the error handler. */
static inline int smipc_comm_allocate(ompi_communicator_t *parent, ompi_group_t *group,
                                      ompi_communicator_t **comm)
{
    return ompi_comm_set(comm, parent, ompi_group_size(group), NULL, 0, NULL, NULL,
                         parent->error_handler, group, NULL, 0);
}

/* A communicator made from a session has another index on each rank, and is known by this id. */
static inline bool smipc_has_long_id(const ompi_communicator_t *comm, smipc_long_id_t *id)
{
    *id = (smipc_long_id_t){comm->c_contextid.cid_base, comm->c_contextid.cid_sub.u64};
    return !OMPI_COMM_IS_GLOBAL_INDEX(comm);
}

/* The value is empty if the key is not set. */
static inline void smipc_info_read(opal_info_t *info, const char *key,
                                   char value[OPAL_MAX_INFO_VAL])
{
    opal_cstring_t *text = NULL;
    int is_set = 0;

    value[0] = '\0';
    if (opal_info_get(info, key, &text, &is_set) == OPAL_SUCCESS && is_set) {
        snprintf(value, OPAL_MAX_INFO_VAL, "%s", text->string);
        OBJ_RELEASE(text);
    }
}

#define smipc_need_attributes ompi_attr_get_ref
#define smipc_release_attributes ompi_attr_put_ref

static inline int smipc_fence_start(void (*done)(int status, void *argument), void *argument)
{
    const pmix_status_t status = PMIx_Fence_nb(NULL, 0, NULL, 0, done, argument);

    if (status == PMIX_OPERATION_SUCCEEDED) {
        done(OPAL_SUCCESS, argument);
        return OPAL_SUCCESS;
    }
    return opal_pmix_convert_status(status);
}

static inline int smipc_publish(const char *key, void *bytes, size_t size)
{
    const pmix_byte_object_t object = {bytes, size};
    pmix_info_t info;
    pmix_status_t status = PMIx_Info_load(&info, key, &object, PMIX_BYTE_OBJECT);

    if (status == PMIX_SUCCESS) {
        status = PMIx_Publish(&info, 1);
        PMIX_INFO_DESTRUCT(&info);
    }
    return opal_pmix_convert_status(status);
}

static inline int smipc_unpublish(char *key)
{
    char *keys[] = {key, NULL};

    return opal_pmix_convert_status(PMIx_Unpublish(keys, NULL, 0));
}

/* Waits for the key to be published, unless `seconds` is 0. The caller frees the bytes. */
static inline int smipc_look_up(const char *key, int seconds, void **bytes)
{
    pmix_pdata_t found;
    pmix_info_t options[2];

    PMIX_PDATA_CONSTRUCT(&found);
    PMIX_LOAD_KEY(found.key, key);
    PMIX_INFO_LOAD(&options[0], PMIX_WAIT, NULL, PMIX_BOOL);
    PMIX_INFO_LOAD(&options[1], PMIX_TIMEOUT, &seconds, PMIX_INT);

    const pmix_status_t status = PMIx_Lookup(&found, 1, options, seconds != 0 ? 2 : 0);

    if (status == PMIX_SUCCESS && found.value.type == PMIX_BYTE_OBJECT) {
        *bytes = found.value.data.bo.bytes;
    }
    return opal_pmix_convert_status(status);
}

#else
#error "smipc supports Open MPI 4.1, 5.0 and 6"
#endif

static inline uint32_t smipc_context_of(const ompi_communicator_t *comm)
{
    return comm->SMIPC_CONTEXT_FIELD;
}

#if OMPI_MAJOR_VERSION >= 6

#define smipc_bsend_allocate mca_pml_base_bsend_request_alloc_buf
#define smipc_bsend_free mca_pml_base_bsend_request_free

#else

/* The process has one attached buffer, which all communicators use. */
static inline void *smipc_bsend_allocate(const ompi_communicator_t *comm, size_t size)
{
    (void)comm;
    return mca_pml_base_bsend_request_alloc_buf(size);
}

static inline int smipc_bsend_free(const ompi_communicator_t *comm, void *address)
{
    (void)comm;
    return mca_pml_base_bsend_request_free(address);
}

#endif

#if OMPI_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI
#pragma weak ompi_ftmpi_enabled
#pragma weak ompi_ftmpi_output_handle
#define SMIPC_ULFM_IS_ON ompi_ftmpi_enabled
#else
#define SMIPC_ULFM_IS_ON false
#endif

#endif
