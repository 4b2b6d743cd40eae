/* Whether the public calls have a plugin to work with. */
#ifndef SMIPC_API_PLUGIN_H
#define SMIPC_API_PLUGIN_H

#include <stdbool.h>

/* True if pml/smipc of this library's own build is running. Otherwise says, the first time, why
 * `name` cannot be used. Nothing else of the engine may be called before this has returned true. */
bool smipc_api_has_plugin(const char *name);

#endif
