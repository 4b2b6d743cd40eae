#include "config.h"

#include "api/formats.h"

#include <math.h>
#include <smipc.h>

enum {
    SIGN = 0x8000
};

format_t format_at(int index)
{
    return index == 0 ? (format_t){"float16", MPIX_C_FLOAT16, 10}
                      : (format_t){"bfloat16", MPIX_BFLOAT16, 7};
}

static unsigned infinity_of(const format_t *format)
{
    return (SIGN - 1U) >> format->fraction_bits << format->fraction_bits;
}

/* Takes infinity for the power of two that follows the largest number. */
static double magnitude_of(const format_t *format, unsigned bits)
{
    const int bias = (1 << (14 - format->fraction_bits)) - 1;
    const int exponent = (int)(bits >> format->fraction_bits);
    const unsigned one = 1U << format->fraction_bits;

    return exponent == 0 ? ldexp(bits, 1 - bias - format->fraction_bits)
                         : ldexp(one + bits % one, exponent - bias - format->fraction_bits);
}

float format_value(const format_t *format, uint16_t bits)
{
    const unsigned rest = bits & (SIGN - 1U);
    const float magnitude = rest < infinity_of(format)    ? (float)magnitude_of(format, rest)
                            : rest == infinity_of(format) ? INFINITY
                                                          : NAN;

    return (bits & SIGN) != 0 ? -magnitude : magnitude;
}

uint16_t format_bits(const format_t *format, float value)
{
    const double magnitude = fabsf(value);
    unsigned below = 0;
    unsigned above = infinity_of(format);

    if (isnan(value)) {
        return SIGN - 1;
    }
    while (above - below > 1) {
        const unsigned middle = (below + above) / 2;

        *(magnitude_of(format, middle) <= magnitude ? &below : &above) = middle;
    }

    const double halfway = (magnitude_of(format, below) + magnitude_of(format, above)) / 2;
    const bool rounds_up = magnitude > halfway || (magnitude == halfway && above % 2 == 0);

    return (uint16_t)((signbit(value) ? SIGN : 0) | (rounds_up ? above : below));
}

void format_expect(const format_t *format, uint16_t bits, float expected, size_t index)
{
    const float actual = format_value(format, bits);

    CHECK_MSG(isnan(expected) ? isnan(actual) : bits == format_bits(format, expected),
              "%s element %zu is %a (0x%04x), expected %a rounded (0x%04x)", format->name, index,
              actual, bits, expected, format_bits(format, expected));
}
