/* The two 16-bit formats, by arithmetic on their values, so as to share nothing with smipc's
 * conversions. */
#ifndef SMIPC_TEST_API_FORMATS_H
#define SMIPC_TEST_API_FORMATS_H

#include "support/job.h"

typedef struct {
    const char *name;
    MPI_Datatype type;
    int fraction_bits;
} format_t;

enum {
    FORMATS = 2
};

/* After MPI_Init. */
format_t format_at(int index);

float format_value(const format_t *format, uint16_t bits);
/* Rounds to the nearest, ties to even. */
uint16_t format_bits(const format_t *format, float value);
/* Fails unless the bits are those of `expected`, rounded. Any NaN will do for a NaN. */
void format_expect(const format_t *format, uint16_t bits, float expected, size_t index);

#endif
