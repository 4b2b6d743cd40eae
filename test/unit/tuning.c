/* The text of pml_smipc_tuning. */
#include "config.h"

#include "unit/unit.h"
#include "util/tuning.h"

#include <string.h>

static size_t complaints;

static void count_complaint(const char *topic, va_list arguments)
{
    (void)arguments;
    complaints += strncmp(topic, "bad-tuning-", strlen("bad-tuning-")) == 0;
}

void test_tuning(void)
{
    static const char *const refused[] = {
        "away_time",
        "away_time=",
        "=1us",
        "away=1us",
        "away_time=30",
        "away_time=1.5us",
        "away_time=-1us",
        "away_time=+1us",
        "away_time= 1us",
        "away_time=1k",
        "away_time=2s",
        "away_time=1us=2us",
        "detour_size=1us",
        "detour_size=4095",
        "detour_size=1mb",
        "poll_batch=0",
        "poll_batch=0x10",
        "poll_batch=1,nothing=1",
        "poll_batch=18446744073709551617", /* these two would wrap around into the range */
        "detour_size=17592186044417m",
    };
    const smipc_tuning_t defaults = smipc_tuning;
    const smipc_reporter_t reporter = smipc_reporter;
    smipc_tuning_t expected = defaults;

    smipc_reporter.show = count_complaint;
    expected.away_time = 50 * SMIPC_US;
    expected.fence_timeout = 2ULL * SMIPC_SECOND;
    expected.burst_gap = 0;
    expected.detour_size = 2 * SMIPC_MIB;
    expected.pack_step = 5000;
    expected.poll_batch = 10;
    CHECK(smipc_tuning_set("away_time=1ms,away_time=50us,fence_timeout=2s,burst_gap=0ns,detour_"
                           "size=2M,pack_step=5000,poll_batch=010,"));
    CHECK(memcmp(&smipc_tuning, &expected, sizeof(expected)) == 0);

    for (size_t i = 0; i < TEST_COUNT(refused); i++) {
        test_describe("%s", refused[i]);
        CHECK(!smipc_tuning_set(refused[i]));
        CHECK_EQ(complaints, i + 1);
    }

    /* A process that starts MPI again must not keep what it was given before. */
    CHECK(smipc_tuning_set(""));
    CHECK(memcmp(&smipc_tuning, &defaults, sizeof(defaults)) == 0);
    smipc_reporter = reporter;
}
