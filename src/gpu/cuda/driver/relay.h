/* On x86-64, a jump of over 2 GiB takes 12 bytes of the function that is patched, and a shorter one
 * 5. UCX 1.16 and older can move 5 bytes of driver 580's functions, but not 12. */
#ifndef SMIPC_GPU_CUDA_DRIVER_RELAY_H
#define SMIPC_GPU_CUDA_DRIVER_RELAY_H

typedef void smipc_code_t(void);

/* Code that acts as `hook` does and lies near `entry`. That is the hook itself if it is near
 * already, or if no page is free there. It stays for good. */
__attribute__((visibility("hidden"))) smipc_code_t *smipc_relay_near(const void *entry,
                                                                     smipc_code_t *hook);

#endif
