# What a process needs before MPI_Init, when Open MPI has loaded no component.

# smipc-run preloads this one, so it must not bring libmpi into a process.
pkglib_LTLIBRARIES += src/libsmipc_preload.la
src_libsmipc_preload_la_SOURCES = \
    src/preload/mismatch.c \
    src/preload/next.c src/preload/next.h \
    src/preload/query.c \
    src/preload/refusal.c src/preload/refusal.h
src_libsmipc_preload_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) -DSMIPC_MPICC='"$(MPICC)"' \
    -DSMIPC_LIBRARIES_TO_COMPONENTS='"$(call relative,$(pkglibdir),$(componentdir))"'
src_libsmipc_preload_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
src_libsmipc_preload_la_LDFLAGS = $(pkglib_link_flags)
src_libsmipc_preload_la_LIBADD = src/libsmipc.la -ldl

# The compiler wrappers link this one.
selectdir = $(libdir)
select_LTLIBRARIES = src/libsmipc_select.la
src_libsmipc_select_la_SOURCES = src/preload/select.c
src_libsmipc_select_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) \
    -DSMIPC_LIB_TO_COMPONENTS='"$(call relative,$(libdir),$(componentdir))"'
src_libsmipc_select_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
src_libsmipc_select_la_LDFLAGS = -avoid-version
src_libsmipc_select_la_LIBADD = $(MPI_LIBS) -ldl
