engine_sources += \
    src/stream/blocks.c src/stream/blocks.h \
    src/stream/combine.c src/stream/combine.h
