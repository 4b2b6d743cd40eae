/* The groups of threads that make the calls of smipc_device.h, and how they copy. Nothing here is
 * public. */
#ifndef SMIPC_DEVICE_COPY_H
#define SMIPC_DEVICE_COPY_H

#include "smipc_device_sync.h"

namespace smipc_device
{

/* A group's thread of rank 0 decides for all. `share` is a barrier that hands out its value. */
struct thread {
    static __device__ __forceinline__ unsigned rank()
    {
        return 0;
    }
    static __device__ __forceinline__ unsigned size()
    {
        return 1;
    }
    static __device__ __forceinline__ void sync()
    {
    }
    static __device__ __forceinline__ int share(int value)
    {
        return value;
    }
};

struct warp {
    static __device__ __forceinline__ unsigned rank()
    {
        return thread_in_block() % 32;
    }
    /* A block's last warp may be short. */
    static __device__ __forceinline__ unsigned size()
    {
        const unsigned left = threads_in_block() - (thread_in_block() - rank());

        return left < 32 ? left : 32;
    }
    static __device__ __forceinline__ void sync()
    {
        __syncwarp(~0U >> (32 - size()));
    }
    static __device__ __forceinline__ int share(int value)
    {
        sync();
        return __shfl_sync(~0U >> (32 - size()), value, 0);
    }
};

struct block {
    static __device__ __forceinline__ unsigned rank()
    {
        return thread_in_block();
    }
    static __device__ __forceinline__ unsigned size()
    {
        return threads_in_block();
    }
    static __device__ __forceinline__ void sync()
    {
        __syncthreads();
    }
    static __device__ __forceinline__ int share(int value)
    {
        __shared__ int shared;

        if (rank() == 0) {
            shared = value;
        }
        sync();
        value = shared;
        sync();
        return value;
    }
};

struct alignas(16) wide_word {
    smipc_word_t low;
    smipc_word_t high;
};

enum {
    SMIPC_LOADS_AT_ONCE =
        4 /* for each thread, which would otherwise wait out every trip to memory */
};

__device__ __forceinline__ smipc_word_t address_in(const smipc_part_view_t &view,
                                                   smipc_word_t position)
{
    return view.origin +
           (view.unit == 0 ? position : position / view.unit * view.stride + position % view.unit);
}

/* A thread's share of the bytes from `begin` on, between its loads and its stores. */
template <typename Group, typename T> struct batch {
    T value[SMIPC_LOADS_AT_ONCE];

    static __device__ __forceinline__ smipc_word_t bytes()
    {
        return SMIPC_LOADS_AT_ONCE * sizeof(T) * Group::size();
    }
    static __device__ __forceinline__ smipc_word_t offset(int index)
    {
        return (index * Group::size() + Group::rank()) * sizeof(T);
    }
    __device__ __forceinline__ void load(smipc_word_t from, smipc_word_t begin, smipc_word_t end)
    {
#pragma unroll
        for (int i = 0; i < SMIPC_LOADS_AT_ONCE; i++) {
            value[i] = begin + offset(i) < end ? *at<const T>(from + begin + offset(i)) : T();
        }
    }
    __device__ __forceinline__ void put(smipc_word_t to, smipc_word_t begin, smipc_word_t end) const
    {
#pragma unroll
        for (int i = 0; i < SMIPC_LOADS_AT_ONCE; i++) {
            if (begin + offset(i) < end) {
                *at<T>(to + begin + offset(i)) = value[i];
            }
        }
    }
};

template <typename Group, typename T>
__device__ __forceinline__ void copy_words(const smipc_part_view_t &to,
                                           const smipc_part_view_t &from, smipc_word_t begin,
                                           smipc_word_t end)
{
#pragma unroll 1
    for (smipc_word_t position = begin + Group::rank() * sizeof(T); position < end;
         position += Group::size() * sizeof(T)) {
        const T value = *at<const T>(address_in(from, position));

        *at<T>(address_in(to, position)) = value;
    }
}

/* Copies the packed bytes [begin, end), in the widest words that all is aligned to. */
template <typename Group>
__device__ __forceinline__ void copy(const smipc_part_view_t &to, const smipc_part_view_t &from,
                                     smipc_word_t begin, smipc_word_t end)
{
    const smipc_word_t units = to.unit | from.unit;
    const smipc_word_t skew =
        to.origin | from.origin | to.stride | from.stride | units | begin | end;

    if (units == 0 && skew % sizeof(wide_word) == 0) {
        batch<Group, wide_word> words;

#pragma unroll 1
        for (; begin < end; begin += words.bytes()) {
            words.load(from.origin, begin, end);
            words.put(to.origin, begin, end);
        }
    } else if (skew % sizeof(smipc_word_t) == 0) {
        copy_words<Group, smipc_word_t>(to, from, begin, end);
    } else if (skew % sizeof(unsigned) == 0) {
        copy_words<Group, unsigned>(to, from, begin, end);
    } else {
        copy_words<Group, unsigned char>(to, from, begin, end);
    }
}

} // namespace smipc_device

#endif
