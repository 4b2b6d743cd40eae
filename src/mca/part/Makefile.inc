# Open MPI 4.1 has no such framework. The public library has the calls there.
partitioned_sources = \
    src/mca/compat_part.h \
    src/mca/part/request.c src/mca/part/request.h

# Never unloaded, since Open MPI's progress loop may still list its requests' callback.
if HAVE_PART_FRAMEWORK
component_LTLIBRARIES += src/mca_part_smipc.la
src_mca_part_smipc_la_SOURCES = src/mca/part/component.c $(partitioned_sources)
src_mca_part_smipc_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(UCX_CPPFLAGS)
src_mca_part_smipc_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
src_mca_part_smipc_la_LDFLAGS = $(component_link_flags) -Wl,-z,nodelete
src_mca_part_smipc_la_LIBADD = src/libstaging.la src/libsmipc.la $(OMPI_LIBS)
endif
