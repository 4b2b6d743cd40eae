/* What pml/smipc lends to the other components. They cannot link to each other, so it goes through
 * a pointer in the library that all load. Set while smipc_is_active(). */
#ifndef SMIPC_MCA_SERVICES_H
#define SMIPC_MCA_SERVICES_H

#include "gpu/buffer.h"

struct ompi_communicator_t;
struct ompi_datatype_t;

typedef struct smipc_services {
    void (*describe)(smipc_buffer_t *buffer, const void *address, size_t count,
                     struct ompi_datatype_t *type);
    smipc_layout_t *(*layout_of)(struct ompi_datatype_t *type);
    int (*error_code)(smipc_status_t status);
    uint32_t (*construction_number)(const struct ompi_communicator_t *comm);
    struct ompi_datatype_t *float16; /* NULL if it could not be made, as is bfloat16 */
    struct ompi_datatype_t *bfloat16;
} smipc_services_t;

extern smipc_services_t smipc_services;

#endif
