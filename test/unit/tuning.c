/* Values as people type them, and the text of pml_smipc_tuning. */
#include "config.h"

#include "unit/unit.h"
#include "util/text.h"
#include "util/tuning.h"

#include <string.h>

static size_t complaints;

static void count_complaint(const char *topic, va_list arguments)
{
    (void)arguments;
    complaints += strncmp(topic, "bad-tuning-", strlen("bad-tuning-")) == 0;
}

static void sizes(void)
{
    static const char *const sixteen_kib[] = {"16384",  "16k",    "16K",      "16 k",
                                              "16KiB",  "16 kb",  " 16kib\r", "16384 B",
                                              "0x4000", "016384", "16.0k",    ".015625m"};
    static const char *const refused[] = {"",    "k",   "-1",  "16 kg", "16kk", "16i",       "1.5",
                                          "1e3", "1,5", "1 6", "0x",    ".",    "16777216t", "1us"};
    uint64_t value = 0;

    for (size_t i = 0; i < TEST_COUNT(sixteen_kib); i++) {
        test_describe("%s", sixteen_kib[i]);
        CHECK(smipc_parse_number(sixteen_kib[i], SMIPC_UNIT_BYTES, &value));
        CHECK_EQ(value, 16384);
    }
    for (size_t i = 0; i < TEST_COUNT(refused); i++) {
        test_describe("%s", refused[i]);
        CHECK(!smipc_parse_number(refused[i], SMIPC_UNIT_BYTES, &value));
    }
}

static void flags(void)
{
    static const char *const pairs[][2] = {{"0", "1"},    {"00", "2"},     {"False", "True"},
                                           {"OFF", "On"}, {" n", "yes\r"}, {"disabled", "enabled"}};
    static const char *const refused[] = {"", "o", "once", "on off", "-1", "0.5"};
    bool value = false;

    for (size_t i = 0; i < 2 * TEST_COUNT(pairs); i++) {
        test_describe("%s", pairs[i / 2][i % 2]);
        CHECK(smipc_parse_flag(pairs[i / 2][i % 2], &value));
        CHECK_EQ(value, i % 2);
    }
    for (size_t i = 0; i < TEST_COUNT(refused); i++) {
        test_describe("%s", refused[i]);
        CHECK(!smipc_parse_flag(refused[i], &value));
    }
}

static void trimming(void)
{
    char typed[][24] = {"a, b", " a, b \r", "a, b# c", "'a, b' // c", "\"a, b\" /* c */"};

    for (size_t i = 0; i < TEST_COUNT(typed); i++) {
        test_describe("%s", typed[i]);
        CHECK(strcmp(smipc_trim_value(typed[i]), "a, b") == 0);
    }
}

static void overrides(void)
{
    static const char *const refused[] = {
        "away_time",
        "away_time=",
        "=1us",
        "away=1us",
        "away_time=30",
        "away_time=1.5ns",
        "away_time=-1us",
        "away_time=+1us",
        "away_time=1uspoll_batch=1",
        "away_time=1k",
        "away_time=2s",
        "away_time=1us=2us",
        "detour_size=1us",
        "detour_size=4095",
        "detour_size=1mx",
        "poll_batch=0",
        "poll_batch=1kb",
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

    CHECK(smipc_tuning_set(" AWAY_TIME = 0.05 ms, fence_timeout=2S; burst_gap=0ns detour_size="
                           "2 MiB ,pack_step=5000B,, poll_batch=0xa\r\n"));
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

void test_tuning(void)
{
    sizes();
    flags();
    trimming();
    overrides();
}
