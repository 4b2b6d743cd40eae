/* Preloaded to print whom a rank admits as its ptracer, which needs no Yama to be seen. */
#include "config.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */

int prctl(int option, ...)
{
    unsigned long words[4];
    va_list arguments;

    va_start(arguments, option);
    for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
        words[i] = va_arg(arguments, unsigned long);
    }
    va_end(arguments);
    if (option == PR_SET_PTRACER) {
        fprintf(stderr, "ptracer %ld\n", (long)words[0]);
    }
    return NEXT(prctl)(option, words[0], words[1], words[2], words[3]);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
