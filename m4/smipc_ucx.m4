# SMIPC_CHECK_UCX
# Substitutes UCX_CPPFLAGS and UCX_LIBS.
AC_DEFUN([SMIPC_CHECK_UCX], [
AC_ARG_WITH([ucx],
    [AS_HELP_STRING([--with-ucx=DIR],
        [prefix of UCX 1.13 or later @<:@default: ask pkg-config@:>@])])

AS_CASE([$with_ucx],
    [no], [AC_MSG_ERROR([smipc cannot be built without UCX (package libucx-dev).])],
    [yes|""], [
        smipc_ucx_include=`$PKG_CONFIG --variable=includedir ucx 2>&AS_MESSAGE_LOG_FD`
        smipc_ucx_ldflags=`$PKG_CONFIG --libs-only-L ucx 2>&AS_MESSAGE_LOG_FD`],
    [
        AS_IF([test ! -f "$with_ucx/include/ucp/api/ucp.h"],
            [AC_MSG_ERROR([$with_ucx is not a prefix of UCX: it has no include/ucp/api/ucp.h.
Correct --with-ucx, or omit it and install the package libucx-dev.])])
        smipc_ucx_prefix=`cd "$with_ucx" && pwd`
        smipc_ucx_include=$smipc_ucx_prefix/include
        smipc_ucx_ldflags="-L$smipc_ucx_prefix/lib -L$smipc_ucx_prefix/lib64"])

UCX_CPPFLAGS=
SMIPC_ADD_INCLUDE([UCX_CPPFLAGS], [$smipc_ucx_include])
UCX_LIBS=
for smipc_flag in $smipc_ucx_ldflags; do
    smipc_dir=${smipc_flag@%:@-L}
    AS_IF([test -f "$smipc_dir/libucp.so"],
        [UCX_LIBS="$UCX_LIBS -L$smipc_dir -Wl,-rpath,$smipc_dir"])
done
UCX_LIBS="$UCX_LIBS -lucp -luct -lucs -lucm"

smipc_saved_cppflags=$CPPFLAGS
smipc_saved_libs=$LIBS
CPPFLAGS="$CPPFLAGS $UCX_CPPFLAGS"
LIBS="$LIBS $UCX_LIBS"
AC_MSG_CHECKING([for UCX])
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <ucp/api/ucp.h>]], [[ucp_get_version_string();]])], [], [
    AC_MSG_RESULT([no])
    AC_MSG_ERROR([UCX was not found. Install the package libucx-dev, or give --with-ucx=DIR.])])
AC_COMPUTE_INT([smipc_ucx_major], [UCP_API_MAJOR], [#include <ucp/api/ucp.h>])
AC_COMPUTE_INT([smipc_ucx_minor], [UCP_API_MINOR], [#include <ucp/api/ucp.h>])
smipc_ucx_version=$smipc_ucx_major.$smipc_ucx_minor
AC_MSG_RESULT([$smipc_ucx_version])
AS_VERSION_COMPARE([$smipc_ucx_version], [1.13],
    [AC_MSG_ERROR([smipc needs UCX 1.13 or later, and found $smipc_ucx_version.
Choose another with --with-ucx=DIR.])])
CPPFLAGS=$smipc_saved_cppflags
LIBS=$smipc_saved_libs

AC_SUBST([UCX_CPPFLAGS])
AC_SUBST([UCX_LIBS])
smipc_ucx_summary="$smipc_ucx_version${smipc_ucx_include:+ ($smipc_ucx_include)}"
])
