pkglib_LTLIBRARIES += src/smipc_calls.la
src_smipc_calls_la_SOURCES = \
    src/mca/calls/calls.c src/mca/calls/calls.h \
    src/mca/calls/file.c src/mca/calls/file.h \
    src/mca/calls/pack.c src/mca/calls/pack.h \
    src/mca/patches/bsend_allocator.c src/mca/patches/bsend_allocator.h \
    src/mca/patches/create_group.c src/mca/patches/create_group.h \
    src/mca/patches/io_modules.c src/mca/patches/io_modules.h \
    src/mca/patches/pack_shortcut.c src/mca/patches/pack_shortcut.h
src_smipc_calls_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(UCX_CPPFLAGS)
src_smipc_calls_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
src_smipc_calls_la_LDFLAGS = -module $(pkglib_link_flags)
src_smipc_calls_la_LIBADD = src/libstaging.la src/libsmipc.la $(OMPI_LIBS) -ldl

src_mca_pml_smipc_la_SOURCES += src/mca/pml/calls_module.c src/mca/pml/calls_module.h
