/* pml/smipc: translates between Open MPI's objects and the engine's. */
#ifndef SMIPC_MCA_PML_PML_SMIPC_H
#define SMIPC_MCA_PML_PML_SMIPC_H

#include "mca/compat.h"

#include "engine/engine.h"
#include "engine/messages.h"
#include "engine/progress.h"

#include "ompi/datatype/ompi_datatype.h"

extern mca_pml_base_component_t mca_pml_smipc_component;

/* module.c */

extern mca_pml_base_module_t mca_pml_smipc_module;

/* parameters.c */

void mca_pml_smipc_register_parameters(const mca_base_component_t *owner);
/* False after saying what is wrong. */
bool mca_pml_smipc_check_parameters(void);

/* procs.c */

bool mca_pml_smipc_start(bool is_threaded);
int mca_pml_smipc_add_procs(ompi_proc_t **procs, size_t count);
int mca_pml_smipc_del_procs(ompi_proc_t **procs, size_t count);

/* waits.c */

/* datatype.c */

smipc_layout_t *mca_pml_smipc_layout_of(ompi_datatype_t *type);
void mca_pml_smipc_describe_shaped(smipc_buffer_t *buffer, const void *address, size_t count,
                                   ompi_datatype_t *type);
void mca_pml_smipc_datatypes_stop(void);

static inline void mca_pml_smipc_describe(smipc_buffer_t *buffer, const void *address, size_t count,
                                          ompi_datatype_t *type)
{
    if (count == 0 || type->super.size == 0 ||
        (type->super.flags &
         (count == 1 ? OPAL_DATATYPE_FLAG_CONTIGUOUS : OPAL_DATATYPE_FLAG_NO_GAPS)) != 0) {
        smipc_buffer_init(buffer, (uintptr_t)address + (uintptr_t)type->super.true_lb,
                          count * type->super.size);
    } else {
        mca_pml_smipc_describe_shaped(buffer, address, count, type);
    }
}

/* request.c */

/* What a send or receive call was given. */
typedef struct mca_pml_smipc_call {
    const void *address;
    size_t count;
    ompi_datatype_t *type;
    int rank;
    int tag;
    ompi_communicator_t *comm;
    mca_pml_base_send_mode_t mode;
    bool is_send;
} mca_pml_smipc_call_t;

int mca_pml_smipc_error_code(smipc_status_t status);
int mca_pml_smipc_requests_start(void);
void mca_pml_smipc_requests_stop(void);
void mca_pml_smipc_complete(smipc_request_t *core);

/* `request` may be set to Open MPI's empty request. */
int mca_pml_smipc_post_send(const mca_pml_smipc_call_t *call, ompi_request_t **request);
/* For a matched probe's message, or NULL. */
ompi_request_t *mca_pml_smipc_post_receive(const mca_pml_smipc_call_t *call,
                                           smipc_message_t *message);
/* The same for a buffer that mca_pml_smipc_describe has been called for. */
ompi_request_t *mca_pml_smipc_post_described(const mca_pml_smipc_call_t *call,
                                             const smipc_buffer_t *buffer);
ompi_request_t *mca_pml_smipc_create_persistent(const mca_pml_smipc_call_t *call);
int mca_pml_smipc_start_persistent(size_t count, ompi_request_t **requests);

static inline smipc_comm_t *mca_pml_smipc_comm(const ompi_communicator_t *comm)
{
    return (smipc_comm_t *)comm->c_pml_comm;
}

#endif
