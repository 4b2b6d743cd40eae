#include "config.h"

#include "core/settings.h"

smipc_settings_t smipc_settings;
