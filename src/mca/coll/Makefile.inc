# Shared with osc/smipc, part/smipc and smipc_calls.so.
noinst_LTLIBRARIES += src/libstaging.la
src_libstaging_la_SOURCES = \
    src/mca/coll/arithmetic.c \
    src/mca/coll/arithmetic.h \
    src/mca/coll/plain.h \
    src/mca/coll/polled.c \
    src/mca/coll/polled.h \
    src/mca/coll/request.c \
    src/mca/coll/staging.c \
    src/mca/coll/staging.h \
    src/mca/compat_mpi.h
src_libstaging_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
src_libstaging_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden

component_LTLIBRARIES += src/mca_coll_smipc.la
src_mca_coll_smipc_la_SOURCES = \
    src/mca/coll/arguments.c \
    src/mca/coll/call.c \
    src/mca/coll/coll.h \
    src/mca/coll/component.c \
    src/mca/coll/describe.c \
    src/mca/coll/direct.c \
    src/mca/coll/direct.h \
    src/mca/coll/entry.c \
    src/mca/coll/exchange.c \
    src/mca/coll/failure.c \
    src/mca/coll/nonblocking.c \
    src/mca/coll/rewrite.c \
    src/mca/coll/run.c \
    src/mca/coll/user_op.c \
    src/mca/compat_coll.h \
    src/mca/patches/cid.c \
    src/mca/patches/cid.h \
    src/mca/patches/cid_allreduce.c \
    src/mca/patches/cid_allreduce.h \
    src/mca/patches/coll_preference.h \
    src/mca/patches/han.c \
    src/mca/patches/han.h \
    src/mca/patches/libnbc.c \
    src/mca/patches/libnbc.h
src_mca_coll_smipc_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(UCX_CPPFLAGS)
src_mca_coll_smipc_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
src_mca_coll_smipc_la_LDFLAGS = $(component_link_flags)
src_mca_coll_smipc_la_LIBADD = src/libparameters.la src/libstaging.la src/libsmipc.la $(OMPI_LIBS)
