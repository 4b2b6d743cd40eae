/* GPU memory that is attached for buffered sends. Open MPI's allocator keeps its records in the
 * buffer, and the program may not look at it meanwhile, so host memory of the same size stands in
 * for it. Attaching and detaching only pass the program's address around, and need no change. */
#ifndef SMIPC_MCA_PATCHES_BSEND_ALLOCATOR_H
#define SMIPC_MCA_PATCHES_BSEND_ALLOCATOR_H

/* Applies to the buffers that are attached from now on. */
void smipc_bsend_allocator_wrap(void);

#endif
