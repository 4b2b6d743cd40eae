/* part/smipc, for Open MPI 5 and later. It is selected wherever pml/smipc is. */
#include "config.h"

#include "mca/compat_part.h"

/* It is not built otherwise, but still linted. */
#if SMIPC_MPI_HAS_PARTITIONS

#include "mca/part/request.h"
#include "mca/services.h"

#include "ompi/mca/part/base/base.h"

enum {
    PRIORITY = 100
};

/* The bindings have made these of signed numbers, which may be negative. */
static int init_receive(void *address, size_t partitions, size_t count, MPI_Datatype type, int rank,
                        int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    (void)info;
    return smipc_partitioned_init(&(smipc_partitioned_call_t){address, (int64_t)partitions,
                                                              (int64_t)count, type, rank, tag, comm,
                                                              false},
                                  request);
}

static int init_send(const void *address, size_t partitions, size_t count, MPI_Datatype type,
                     int rank, int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    (void)info;
    return smipc_partitioned_init(&(smipc_partitioned_call_t){address, (int64_t)partitions,
                                                              (int64_t)count, type, rank, tag, comm,
                                                              true},
                                  request);
}

static int start(size_t count, MPI_Request *requests)
{
    return count != 0 ? requests[0]->req_start(count, requests) : OMPI_SUCCESS;
}

static int make_ready(size_t low, size_t high, MPI_Request request)
{
    return smipc_partitioned_ready(request, (int64_t)low, (int64_t)high);
}

/* MPI_Parrived names one partition. */
static int has_arrived(size_t low, size_t high, int *flag, MPI_Request request)
{
    (void)high;
    return smipc_partitioned_arrived(request, (int64_t)low, flag);
}

/* The framework considers only the components on a list of its own, and frees their names. */
static int open_component(void)
{
    char *name = strdup("smipc");

    return name != NULL && opal_pointer_array_add(&mca_part_base_part, name) >= 0
               ? OMPI_SUCCESS
               : OMPI_ERR_OUT_OF_RESOURCE;
}

static mca_part_base_module_t *init(int *priority, bool progress_threads, bool mpi_threads)
{
    static mca_part_base_module_t module = {
        .part_precv_init = init_receive,
        .part_psend_init = init_send,
        .part_start = start,
        .part_pready = make_ready,
        .part_parrived = has_arrived,
    };

    (void)progress_threads;
    (void)mpi_threads;
    *priority = PRIORITY;
    return smipc_services.describe != NULL ? &module : NULL;
}

OMPI_DECLSPEC const mca_part_base_component_t mca_part_smipc_component = {
    .partm_version = {MCA_PART_BASE_VERSION_2_0_0, .mca_component_name = "smipc",
                      MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                            OMPI_RELEASE_VERSION),
                      .mca_open_component = open_component},
    .partm_init = init,
};

#endif
