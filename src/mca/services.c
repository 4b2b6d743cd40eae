#include "config.h"

#include "mca/services.h"

smipc_services_t smipc_services;
