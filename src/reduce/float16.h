/* IEEE binary16 and bfloat16 as bits, for the kernels and the CPU alike. Narrowing rounds to the
 * nearest, ties to even, and gives the GPU's one NaN. */
#ifndef SMIPC_REDUCE_FLOAT16_H
#define SMIPC_REDUCE_FLOAT16_H

#include "util/portable.h"

#include <stdint.h>
#include <string.h>

enum {
    SMIPC_NAN_16 = 0x7fff,
    SMIPC_INFINITY_32 = 0x7f800000
};

SMIPC_PORTABLE uint32_t smipc_bits_of_float(float value)
{
    uint32_t bits = 0;

    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

SMIPC_PORTABLE float smipc_float_of_bits(uint32_t bits)
{
    float value = 0;

    memcpy(&value, &bits, sizeof(value));
    return value;
}

SMIPC_PORTABLE uint32_t smipc_shift_to_nearest(uint32_t bits, unsigned shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

SMIPC_PORTABLE float smipc_from_bfloat16(uint16_t bits)
{
    return smipc_float_of_bits((uint32_t)bits << 16);
}

SMIPC_PORTABLE uint16_t smipc_to_bfloat16(float value)
{
    const uint32_t bits = smipc_bits_of_float(value);

    return (bits & INT32_MAX) > SMIPC_INFINITY_32 ? (uint16_t)SMIPC_NAN_16
                                                  : (uint16_t)smipc_shift_to_nearest(bits, 16);
}

#ifdef __CUDACC__

SMIPC_PORTABLE float smipc_from_float16(uint16_t bits)
{
    float value = 0;

    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

SMIPC_PORTABLE uint16_t smipc_to_float16(float value)
{
    uint16_t bits = 0;

    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

#else

/* No step has a subnormal float in it, so a program that flushes those gets the same bits. */
enum {
    SMIPC_FLOAT16_REBIAS = (127 - 15) << 23,
    SMIPC_FLOAT16_LEAST_NORMAL = 0x400,
    SMIPC_FLOAT16_INFINITY = 0x7c00
};

static inline float smipc_from_float16(uint16_t bits)
{
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t wide = magnitude >= SMIPC_FLOAT16_INFINITY ? magnitude << 13 | SMIPC_INFINITY_32
                          : magnitude >= SMIPC_FLOAT16_LEAST_NORMAL
                              ? (magnitude << 13) + SMIPC_FLOAT16_REBIAS
                              : smipc_bits_of_float((float)magnitude * 0x1p-24F);

    return smipc_float_of_bits((bits & 0x8000U) << 16 | wide);
}

static inline uint16_t smipc_to_float16(float value)
{
    const uint32_t bits = smipc_bits_of_float(value);
    const uint32_t magnitude = bits & INT32_MAX;
    const uint32_t exponent = magnitude >> 23;
    uint32_t narrow = 0;

    if (magnitude > SMIPC_INFINITY_32) {
        return SMIPC_NAN_16;
    }
    if (exponent > 127 + 15) {
        narrow = SMIPC_FLOAT16_INFINITY;
    } else if (exponent >= 127 - 14) {
        narrow = smipc_shift_to_nearest(magnitude - SMIPC_FLOAT16_REBIAS, 13);
    } else if (exponent >= 127 - 25) {
        narrow = smipc_shift_to_nearest((magnitude & 0x7fffff) | 0x800000, 126 - exponent);
    }
    return (uint16_t)((bits >> 16 & 0x8000) | narrow);
}

#endif

#endif
