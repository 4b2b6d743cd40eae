/* A short cut for the commonest blocking calls: a few elements of a predefined type, in host memory
 * within a node. Describing such a call would take as long as Open MPI's algorithm for it. The
 * other ranks cannot tell whether a rank has taken the short cut. */
#ifndef SMIPC_MCA_COLL_PLAIN_H
#define SMIPC_MCA_COLL_PLAIN_H

#include "mca/coll/direct.h"

#include "gpu/ipc.h"
#include "mca/float16.h"

#include "ompi/op/op.h"

/* For a buffer that the call uses on this rank, or its first block. */
static inline bool smipc_coll_is_plain(const void *base, smipc_coll_count_t count,
                                       const ompi_datatype_t *type)
{
    const uint32_t flags = OMPI_DATATYPE_FLAG_PREDEFINED | OPAL_DATATYPE_FLAG_NO_GAPS;
    smipc_gpu_memory_t memory;
    bool on_device = false;

    if (MPI_IN_PLACE == base) {
        return true;
    }

    const size_t size = (size_t)count * type->super.size;

    return flags == (type->super.flags & flags) && 0 != size &&
           size < smipc_min(smipc_coll_large_size, SMIPC_MIB) &&
           SMIPC_OK == smipc_memory_classify((uintptr_t)base, (uintptr_t)base + size, false,
                                             &on_device, &memory) &&
           !on_device;
}

static inline bool smipc_coll_is_plain_op(ompi_op_t *op, const ompi_datatype_t *type)
{
    return ompi_op_is_intrinsic(op) && !smipc_type_is_float16(type) &&
           !smipc_type_is_bfloat16(type);
}

/* False where a call needs more than to go beneath, as the first does. */
static inline bool smipc_coll_may_be_plain(const struct smipc_coll_module *module)
{
    return NULL != module->plain_team && module->serving == module->next_ticket &&
           !smipc_gpu_may_have_freed();
}

/* These two bracket the call beneath. */

static inline void smipc_coll_begin_plain(struct smipc_coll_module *module)
{
    smipc_wait_begin();
    module->blocking_calls++;
    smipc_team_abstain(module->plain_team);
}

static inline int smipc_coll_end_plain(struct smipc_coll_module *module, int error)
{
    if (smipc_notices_have_come(&module->notices)) {
        error = smipc_coll_add_peers_error(
            &(struct smipc_coll_call){.module = module,
                                      .id = {SMIPC_COLL_BLOCKING, module->blocking_calls, 0}},
            error);
    }
    return smipc_wait_end(error);
}

#endif
