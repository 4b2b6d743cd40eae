#include "config.h"

#include "util/settings.h"

smipc_settings_t smipc_settings;
