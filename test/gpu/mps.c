/* How smipc tells MPS under a driver that does not say, tried against one that does. */
#include "config.h"

#include "gpu/common.h"
#include "gpu/cuda/driver/mps.h"

static void the_daemon_agrees_with_the_driver(void)
{
    int version = 0;
    bool has_mps = false;

    test_cuda_context();
    CU(cuDriverGetVersion, &version);
    if (version < 12030) {
        test_skip("needs a driver for CUDA 12.3 or later");
    }
    CHECK(smipc_libcuda_load(SMIPC_CUDA_TOOLS) == NULL);
    CHECK_EQ(smipc_mps_query(0, &has_mps), CUDA_SUCCESS);
    CHECK_EQ(smipc_mps_has_daemon(), has_mps);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(the_daemon_agrees_with_the_driver)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
