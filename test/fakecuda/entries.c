/* The entry points that libraries patch. The real driver's begin with instructions that UCX's
 * patcher can move, which a compiler's need not, so these are written out. */
#include "config.h"

#include "fakecuda/driver.h"

#include <string.h>

/* X(symbol, the function that does the work, its name for cuGetProcAddress, from which version,
 * whether for per-thread default streams). Later versions come first. */
#define ENTRIES(X)                                                                                 \
    X(cuCtxSetFlags, cuCtxSetFlags_body, "cuCtxSetFlags", 12010, false)                            \
    X(cuCtxSynchronize_v2, cuCtxSynchronize_given, "cuCtxSynchronize", 13000, false)               \
    X(cuCtxSynchronize, cuCtxSynchronize_body, "cuCtxSynchronize", 2000, false)                    \
    X(cuInit, cuInit_body, "cuInit", 2000, false)                                                  \
    X(cuIpcOpenMemHandle_v2, cuIpcOpenMemHandle_body, "cuIpcOpenMemHandle", 11000, false)          \
    X(cuMemFree_v2, cuMemFree_body, "cuMemFree", 3020, false)                                      \
    X(cuMemFreeAsync, cuMemFreeAsync_body, "cuMemFreeAsync", 11020, false)                         \
    X(cuMemUnmap, cuMemUnmap_body, "cuMemUnmap", 10020, false)                                     \
    X(cuStreamBeginCapture_v2, cuStreamBeginCapture_body, "cuStreamBeginCapture", 10010, false)    \
    X(cuStreamBeginCapture_v2_ptsz, cuStreamBeginCapture_body, "cuStreamBeginCapture", 10010,      \
      true)                                                                                        \
    X(cuStreamEndCapture, cuStreamEndCapture_body, "cuStreamEndCapture", 10000, false)             \
    X(cuStreamEndCapture_ptsz, cuStreamEndCapture_body, "cuStreamEndCapture", 10000, true)         \
    X(cuStreamSynchronize, cuStreamSynchronize_body, "cuStreamSynchronize", 2000, false)

#ifdef __x86_64__
/* As in driver 580, there is room for a near jump only. */
#define JUMP_TO "mov $0, %eax; nopl 0x100(%rax,%rax); jmp "
#else
#define JUMP_TO "b "
#endif

#define DEFINE(symbol, body, name, version, is_per_thread)                                         \
    __asm__(".pushsection .text; .balign 16; .globl " #symbol "; .type " #symbol                   \
            ", %function; " #symbol ": " JUMP_TO #body "; .popsection");                           \
    void entry_##symbol(void) __asm__(#symbol);
ENTRIES(DEFINE)

/* The first version, which has no status argument. */
CUresult cuGetProcAddress_first(const char *name, void (**function)(void), int version,
                                cuuint64_t flags) __asm__("cuGetProcAddress");

CUresult cuGetProcAddress_first(const char *name, void (**function)(void), int version,
                                cuuint64_t flags)
{
#define ROW(symbol, body, name, version, is_per_thread)                                            \
    {entry_##symbol, name, version, is_per_thread},
    static const struct {
        void (*function)(void);
        const char *name;
        int version;
        bool is_per_thread;
    } rows[] = {ENTRIES(ROW)};
    FAKE_ENTER(FAKE_NEED_NOTHING);
    for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++) {
        if (strcmp(rows[i].name, name) == 0 && rows[i].version <= version &&
            rows[i].is_per_thread == (flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)) {
            *function = rows[i].function;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}
