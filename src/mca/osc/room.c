/* Whether a window fits osc/sm's backing file. That component finds out on one rank, and leaves the
 * others waiting. */
#include "config.h"

#include "mca/osc/osc.h"

#include "mca/common/variables.h"

#include <sys/statvfs.h>
#include <unistd.h>

enum {
    SPARE_PART = 20,   /* of the file's size, which Open MPI wants free as well */
    PAGES_FOR_RANK = 2 /* its state, and the padding of its memory */
};

uint64_t smipc_osc_shared_room(void)
{
    const char *const *directory = smipc_find_variable("osc_sm_backing_directory");
    struct statvfs status;

    if (directory == NULL || *directory == NULL || statvfs(*directory, &status) != 0) {
        return SMIPC_OSC_ANY_ROOM;
    }
    return (uint64_t)status.f_bavail * status.f_bsize;
}

bool smipc_osc_has_room(const smipc_osc_offer_t *offers, int ranks)
{
    uint64_t total = (uint64_t)ranks * PAGES_FOR_RANK * (uint64_t)getpagesize();

    if (ranks == 1 || offers[0].room == SMIPC_OSC_ANY_ROOM) {
        return true;
    }
    for (int rank = 0; rank < ranks; rank++) {
        if (__builtin_add_overflow(total, offers[rank].size, &total)) {
            return false;
        }
    }
    return total <= offers[0].room && total / SPARE_PART <= offers[0].room - total;
}
