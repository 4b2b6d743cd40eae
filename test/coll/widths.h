/* The option large=1 makes a program use MPI 4's large-count forms of the calls that it tests. */
#ifndef SMIPC_TEST_COLL_WIDTHS_H
#define SMIPC_TEST_COLL_WIDTHS_H

#include "support/job.h"

#define HAS_LARGE_COUNTS (OMPI_MAJOR_VERSION >= 6)

static inline bool uses_large_counts(void)
{
    const bool is_wanted = 0 != test_number_option("large", 0);
    if (is_wanted && !HAS_LARGE_COUNTS) {
        test_skip("large counts need Open MPI 6");
    }
    return is_wanted;
}

/* For a call whose arguments suit both forms. */
#if HAS_LARGE_COUNTS
#define IN_WIDTH(function, ...)                                                                    \
    (uses_large_counts() ? function##_c(__VA_ARGS__) : function(__VA_ARGS__))
#else
#define IN_WIDTH(function, ...) ((void)uses_large_counts(), function(__VA_ARGS__))
#endif

#endif
