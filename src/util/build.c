#include "config.h"

#include "util/build.h"

#include "source_digest.h"

#include <string.h>

const smipc_build_t smipc_build = {PACKAGE_VERSION " (" SMIPC_SOURCE_DIGEST ")"};

void smipc_check_build(const smipc_build_t *build, smipc_name_t name)
{
    if (memcmp(build, &smipc_build, sizeof(*build)) != 0) {
        smipc_fatal("different-builds", (unsigned)smipc_runtime.self, smipc_build.text,
                    (unsigned)name, (int)sizeof(build->text), build->text);
    }
}
