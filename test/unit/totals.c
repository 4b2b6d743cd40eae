/* Transfers that overlap share the time, so that the paths' times add up to the time in use. */
#include "config.h"

#include "unit/unit.h"
#include "util/totals.h"

static uint64_t nanoseconds(smipc_path_t path, bool is_send)
{
    return smipc_totals_own(SMIPC_COUNTER_COUNT + 4 * (size_t)path + (is_send ? 1 : 3));
}

void test_totals(void)
{
    const double long_send = smipc_totals_start_clock(true, 1000);
    const double receive = smipc_totals_start_clock(false, 1010);
    const double short_send = smipc_totals_start_clock(true, 1040);

    smipc_totals_stop_clock(true, 1060, short_send, SMIPC_PATH_STAGED);
    smipc_totals_stop_clock(false, 1080, receive, SMIPC_PATH_IPC);
    smipc_totals_stop_clock(true, 1100, long_send, SMIPC_PATH_IPC);
    CHECK_EQ(nanoseconds(SMIPC_PATH_STAGED, true), 10);
    CHECK_EQ(nanoseconds(SMIPC_PATH_IPC, true), 90);
    CHECK_EQ(nanoseconds(SMIPC_PATH_IPC, false), 70);

    /* The time between transfers is nobody's. */
    smipc_totals_stop_clock(true, 9005, smipc_totals_start_clock(true, 9000), SMIPC_PATH_IPC);
    CHECK_EQ(nanoseconds(SMIPC_PATH_IPC, true), 95);
}
