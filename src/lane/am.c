#include "config.h"

#include "lane/am.h"

#include <string.h>

static smipc_am_handler_t handlers[UINT8_MAX];
static uint8_t type_count;

uint8_t smipc_am_register(smipc_am_handler_t handler)
{
    SMIPC_ASSERT(type_count < UINT8_MAX);
    handlers[type_count] = handler;
    return type_count++;
}

void smipc_am_dispatch(const smipc_arrival_t *arrival)
{
    SMIPC_ASSERT(arrival->header->type < type_count);
    handlers[arrival->header->type](arrival);
}

void smipc_am_unregister_all(void)
{
    type_count = 0;
}

void smipc_arrival_save(const smipc_arrival_t *arrival, smipc_arrival_t *copy, void *storage)
{
    char *data = (char *)storage + arrival->header->size;

    *copy = *arrival;
    copy->header = memcpy(storage, arrival->header, arrival->header->size);
    copy->data = arrival->data == NULL ? NULL : memcpy(data, arrival->data, arrival->length);
}
