# Never unloaded, since Open MPI's progress loop may still list its requests' callback.
component_LTLIBRARIES += src/mca_osc_smipc.la
src_mca_osc_smipc_la_SOURCES = \
    src/mca/osc/beneath.c \
    src/mca/osc/calls.c \
    src/mca/osc/combine.c \
    src/mca/osc/component.c \
    src/mca/osc/describe.c \
    src/mca/osc/elements.c \
    src/mca/osc/osc.h \
    src/mca/osc/pass_on.h \
    src/mca/osc/repair.c \
    src/mca/osc/repair.h \
    src/mca/osc/room.c \
    src/mca/osc/staged.c \
    src/mca/osc/sync.c \
    src/mca/osc/window.c \
    src/mca/patches/network_atomics.c \
    src/mca/patches/network_atomics.h
src_mca_osc_smipc_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(UCX_CPPFLAGS)
src_mca_osc_smipc_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
src_mca_osc_smipc_la_LDFLAGS = $(component_link_flags) -Wl,-z,nodelete
src_mca_osc_smipc_la_LIBADD = src/libparameters.la src/libstaging.la src/libsmipc.la $(OMPI_LIBS)
