/* Partitioned messages from inside kernels, for CUDA C++ and NVRTC. Nothing has to be compiled or
 * linked separately. See docs/partitioned.md.
 *
 *     int   MPIX_Pstart(int partition, MPIX_Prequest prequest);    begins its next round
 *     int   MPIX_Pready(int partition, MPIX_Prequest prequest);    sends it
 *     int   MPIX_Parrived(MPIX_Prequest prequest, int partition, int *flag);
 *     int   MPIX_Pwait(int partition, MPIX_Prequest prequest);     until its round has ended
 *     void *MPIX_Paddress(int partition, MPIX_Prequest prequest);  in the peer's buffer, or NULL
 *     int   MPIX_Pnotify(int partition, MPIX_Prequest prequest);   it has been stored there
 *
 * Each has the forms NAME_warp and NAME_block, which all threads of a warp or block call with the
 * same arguments. They return 0, which is MPI_SUCCESS, or an error class. */
#ifndef SMIPC_DEVICE_H
#define SMIPC_DEVICE_H

#ifndef __CUDACC_RTC__
#include "smipc.h"
#endif

#if defined(__CUDACC__) || defined(__CUDACC_RTC__)
#include "smipc_device_calls.h"
#endif

#endif
