/* Declares a function in a header that both the kernels and the CPU's code include. */
#ifndef SMIPC_UTIL_PORTABLE_H
#define SMIPC_UTIL_PORTABLE_H

#ifdef __CUDACC__
#define SMIPC_PORTABLE static __device__ __forceinline__
#else
#define SMIPC_PORTABLE static inline
#endif

#endif
