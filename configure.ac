AC_PREREQ([2.69])
AC_INIT([smipc], [0.3.0])
AC_CONFIG_SRCDIR([src/tools/smipc-run.in])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
dnl Only the tests' fake driver is C++: it compiles the kernels for the CPU.
AC_PROG_CXX
LT_INIT([disable-static])
dnl Our libraries find each other through $ORIGIN. With the prefix compiled in as well, a tree
dnl that was moved would load whichever version is installed at the old place.
hardcode_into_libs=no
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"],
      [AC_MSG_ERROR([pkg-config was not found. Install the package pkg-config.])])

dnl Before glibc 2.34, as on RHEL 8, these are not in libc.
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([timer_create], [rt])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_ARG_ENABLE([assertions],
    [AS_HELP_STRING([--enable-assertions], [check invariants at run time, at a cost in speed])])
AS_IF([test "$enable_assertions" = yes],
    [smipc_assertions=1 smipc_assertions_summary=", with assertions"], [smipc_assertions=0])
AC_DEFINE_UNQUOTED([SMIPC_ENABLE_ASSERTIONS], [$smipc_assertions],
    [1 to check invariants at run time, else 0.])

AC_ARG_WITH([component-dir],
    [AS_HELP_STRING([--with-component-dir=DIR],
        [where the components go, a directory in LIBDIR @<:@default: LIBDIR/openmpi@:>@])],
    [AS_IF([test "`AS_DIRNAME(["$withval"])`" != "$libdir"],
        [AC_MSG_ERROR([--with-component-dir must name a directory in the one given to --libdir.])])
     componentdir=$withval],
    [componentdir='${libdir}/openmpi'])
AC_SUBST([componentdir])
PKG_INSTALLDIR

SMIPC_CHECK_OMPI
SMIPC_CHECK_UCX
SMIPC_CHECK_CUDA
SMIPC_CHECK_SANITIZERS

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

cat <<EOF

smipc $PACKAGE_VERSION
  Prefix:    $prefix
  Compiler:  $CC $CFLAGS$smipc_assertions_summary
  Open MPI:  $smipc_ompi_summary
  UCX:       $smipc_ucx_summary
  CUDA:      $smipc_cuda_summary

EOF
