# The preloaded library must not bring libmpi into a process; smipc_calls.so links it instead.
pkglib_LTLIBRARIES += src/libsmipc_preload.la src/smipc_calls.la

src_libsmipc_preload_la_SOURCES = src/preload/calls.h src/preload/interpose.c
src_libsmipc_preload_la_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS) -fvisibility=hidden
src_libsmipc_preload_la_LDFLAGS = $(pkglib_link_flags)
src_libsmipc_preload_la_LIBADD = src/libsmipc.la -ldl

src_smipc_calls_la_SOURCES = \
    src/preload/attach.c \
    src/preload/file.c \
    src/preload/handler.h \
    src/preload/pack.c \
    src/preload/replace.c
src_smipc_calls_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
src_smipc_calls_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
src_smipc_calls_la_LDFLAGS = -module $(pkglib_link_flags)
src_smipc_calls_la_LIBADD = src/libstaging.la src/libsmipc.la $(MPI_LIBS)
