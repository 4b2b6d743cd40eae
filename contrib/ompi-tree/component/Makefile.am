# The sources are in ompi/mca/common/smipc/src/mca/%FRAMEWORK%, and are compiled there.
common = $(top_builddir)/ompi/mca/common/smipc

if MCA_BUILD_ompi_%FRAMEWORK%_smipc_DSO
mcacomponentdir = $(ompilibdir)
mcacomponent_LTLIBRARIES = mca_%FRAMEWORK%_smipc.la
else
noinst_LTLIBRARIES = libmca_%FRAMEWORK%_smipc.la
endif

# Never unloaded, since Open MPI may keep pointers to its callbacks.
mca_%FRAMEWORK%_smipc_la_SOURCES =
mca_%FRAMEWORK%_smipc_la_LDFLAGS = -module -avoid-version -Wl,-Bsymbolic-functions,-z,nodelete
mca_%FRAMEWORK%_smipc_la_LIBADD = $(common)/src/mca_%FRAMEWORK%_smipc.la \
    $(common)/libmca_common_smipc.la $(top_builddir)/ompi/lib@OMPI_LIBMPI_NAME@.la

libmca_%FRAMEWORK%_smipc_la_SOURCES =
libmca_%FRAMEWORK%_smipc_la_LIBADD = $(common)/src/mca_%FRAMEWORK%_smipc.la
