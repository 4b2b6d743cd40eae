engine_sources += \
    src/device/exchange_args.h \
    src/device/user_stream.h \
    src/stream/collectives.c src/stream/collectives.h \
    src/stream/jobs.c src/stream/jobs.h \
    src/stream/notices.c src/stream/notices.h \
    src/stream/ports.c src/stream/ports.h \
    src/stream/quick.c src/stream/quick.h \
    src/stream/requests.c src/stream/requests.h \
    src/stream/stream.c src/stream/stream.h \
    src/stream/watch.c src/stream/watch.h \
    src/stream/watchdog.c src/stream/watchdog.h \
    src/engine/streams.c src/engine/streams.h
cuda_sources += src/device/user_stream.c
kernel_sources += \
    src/device/exchange_copy.cuh src/device/exchange_kernels.cu \
    src/device/exchange_passes.cuh src/device/exchange_quick.cuh src/device/exchange_steps.cuh

if HAVE_CUDA
BUILT_SOURCES += src/device/exchange_kernels.fatbin.h
CLEANFILES += src/device/exchange_kernels.fatbin.h
endif
src/device/exchange_kernels.fatbin.h: override NVCCFLAGS += --fmad=false
