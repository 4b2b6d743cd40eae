engine_sources += \
    src/stream/kernels/exchange_args.h \
    src/stream/launch.c src/stream/launch.h \
    src/stream/blocks.c src/stream/blocks.h \
    src/stream/collectives.c src/stream/collectives.h \
    src/stream/combine.c src/stream/combine.h \
    src/stream/lists.c src/stream/lists.h \
    src/stream/loans.c src/stream/loans.h \
    src/stream/proxy.c src/stream/proxy.h \
    src/stream/notices.c src/stream/notices.h \
    src/stream/ports.c src/stream/ports.h \
    src/stream/quick.c src/stream/quick.h \
    src/stream/requests.c src/stream/requests.h \
    src/stream/steps.c src/stream/steps.h \
    src/stream/strays.c src/stream/strays.h \
    src/stream/stream.c src/stream/stream.h \
    src/stream/team.c src/stream/team.h \
    src/stream/waits.c src/stream/waits.h \
    src/stream/watch.c src/stream/watch.h \
    src/stream/watchdog.c src/stream/watchdog.h \
    src/engine/streams.c src/engine/streams.h
kernel_sources += \
    src/stream/kernels/exchange_board.cuh \
    src/stream/kernels/exchange_copy.cuh \
    src/stream/kernels/exchange_idle.cuh \
    src/stream/kernels/exchange_kernels.cu \
    src/stream/kernels/exchange_lines.cuh \
    src/stream/kernels/exchange_match.cuh \
    src/stream/kernels/exchange_passes.cuh \
    src/stream/kernels/exchange_quick.cuh \
    src/stream/kernels/exchange_quick_parts.cuh \
    src/stream/kernels/exchange_quick_receive.cuh \
    src/stream/kernels/exchange_quick_send.cuh \
    src/stream/kernels/exchange_quick_team.cuh \
    src/stream/kernels/exchange_steps.cuh \
    src/stream/kernels/exchange_sums.cuh \
    src/stream/kernels/exchange_tasks.cuh \
    src/stream/kernels/exchange_team.cuh

if HAVE_CUDA
BUILT_SOURCES += src/stream/kernels/exchange_kernels.fatbin.h
CLEANFILES += src/stream/kernels/exchange_kernels.fatbin.h
endif
src/stream/kernels/exchange_kernels.fatbin.h: override NVCCFLAGS += --fmad=false
