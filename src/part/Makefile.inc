# Programs' kernels include these.
device_headers = \
    src/part/device/smipc_device_calls.h \
    src/part/device/smipc_device_copy.h \
    src/part/device/smipc_device_state.h \
    src/part/device/smipc_device_sync.h \
    src/part/device/smipc_prequest.h
include_HEADERS += $(device_headers)

engine_sources += \
    src/part/enqueue.c src/part/enqueue.h \
    src/part/kernels/round_args.h \
    src/part/link.c src/part/link.h \
    src/part/memory.c src/part/memory.h \
    src/part/part.c src/part/part.h \
    src/part/request.c src/part/request.h \
    src/part/rounds.c src/part/rounds.h \
    src/part/runs.c src/part/runs.h \
    src/engine/partitions.c src/engine/partitions.h
kernel_sources += src/part/kernels/round_kernels.cu $(device_headers)

if HAVE_CUDA
BUILT_SOURCES += src/part/kernels/round_kernels.fatbin.h
CLEANFILES += src/part/kernels/round_kernels.fatbin.h
endif
