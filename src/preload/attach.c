/* GPU memory that is attached for buffered sends. Open MPI keeps its records in the buffer, and the
 * program may not look at it meanwhile, so host memory of the same size stands in for it. */
#include "config.h"

#include "preload/handler.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

struct stand_in {
    struct stand_in *next;
    void *attached_by_program;
    alignas(max_align_t) char memory[];
};

/* The process, each session and each communicator may have one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stand_in *stand_ins;

/* Returns the host memory, or NULL with a message. */
static void *add_stand_in(void *buffer, size_t size)
{
    struct stand_in *added = malloc(sizeof(*added) + size);
    if (NULL == added) {
        smipc_warn("no-staging-memory", size);
        return NULL;
    }
    added->attached_by_program = buffer;
    pthread_mutex_lock(&lock);
    added->next = stand_ins;
    stand_ins = added;
    pthread_mutex_unlock(&lock);
    return added->memory;
}

/* Returns the program's buffer, which is `memory` itself if that stands in for none. */
static void *remove_stand_in(void *memory)
{
    pthread_mutex_lock(&lock);
    struct stand_in **link = &stand_ins;
    while (NULL != *link && (*link)->memory != memory) {
        link = &(*link)->next;
    }
    struct stand_in *found = *link;
    if (NULL != found) {
        *link = found->next;
        memory = found->attached_by_program;
    }
    pthread_mutex_unlock(&lock);
    free(found);
    return memory;
}

/* `result` is the address of a pointer, of any type. */
static void restore_address(void *result)
{
    void *address = NULL;
    memcpy(&address, result, sizeof(address));
    address = remove_stand_in(address);
    memcpy(result, &address, sizeof(address));
}

#define DEFINE_ATTACH(name, parameters, arguments)                                                 \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        if (!smipc_user_data_is_on_device(buffer, size, MPI_BYTE)) {                               \
            return real arguments;                                                                 \
        }                                                                                          \
        buffer = add_stand_in(buffer, (size_t)size);                                               \
        if (NULL == buffer) {                                                                      \
            return smipc_raise_without_handle(MPI_ERR_NO_MEM, "MPI_" #name);                       \
        }                                                                                          \
        const int error = real arguments;                                                          \
        if (MPI_SUCCESS != error) {                                                                \
            remove_stand_in(buffer);                                                               \
        }                                                                                          \
        return error;                                                                              \
    }

#define DEFINE_DETACH(name, parameters, arguments)                                                 \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        const int error = real arguments;                                                          \
        if (MPI_SUCCESS == error && NULL != buffer) {                                              \
            restore_address(buffer);                                                               \
        }                                                                                          \
        return error;                                                                              \
    }

SMIPC_IN_EACH_WIDTH(SMIPC_ATTACH_CALLS, DEFINE_ATTACH)
SMIPC_IN_EACH_WIDTH(SMIPC_DETACH_CALLS, DEFINE_DETACH)
