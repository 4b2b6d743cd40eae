#ifndef SMIPC_TEST_CALLS_COUNTED_CALLS_H
#define SMIPC_TEST_CALLS_COUNTED_CALLS_H

/* Two buffers of 64 bytes; the first holds this rank's pattern. */
void counted_allocate(void **first, void **second);
/* Both must now hold the pattern of the next rank. */
void counted_verify(void);

/* The whole program in C. fortran_calls.f90 makes the same calls. */
int counted_main(void);

#endif
