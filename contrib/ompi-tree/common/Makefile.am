# Compiles all of smipc: the engine as a shared library, and each component as a convenience library,
# which its folder in the framework then links. This file stands in for smipc's own Makefile.am.

AM_CPPFLAGS = -I$(srcdir)/src -Isrc
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra
# As system headers, since they define PACKAGE_VERSION too, and their warnings are not smipc's.
OMPI_CPPFLAGS = -isystem $(top_builddir)/opal/include -isystem $(top_builddir)/ompi/include \
    -isystem $(top_srcdir)/opal/include -isystem $(top_srcdir)/ompi/include -isystem $(top_srcdir)
# smipc chooses for each library what it exports, and uses GNU C.
CFLAGS = $(filter-out -fvisibility=hidden -pedantic,@CFLAGS@)

# Not among the components, where Open MPI would take the engine for one.
pkglibdir = $(libdir)/smipc
pkglib_link_flags = -avoid-version -Wl,-rpath,'$$ORIGIN'
component_link_flags = -module

BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =
dist_pkgdata_DATA =
noinst_HEADERS =
pkglib_LTLIBRARIES =

# What the components share. libmpi holds it once for all those that are linked in.
noinst_LTLIBRARIES = libmca_common_smipc.la
libmca_common_smipc_la_SOURCES =
libmca_common_smipc_la_LIBADD = \
    src/libparameters.la src/libstaging.la src/smipc_calls.la src/libsmipc.la -ldl

include smipc.am
