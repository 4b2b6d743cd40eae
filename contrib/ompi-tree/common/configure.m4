# MCA_ompi_common_smipc_CONFIG(ACTION-IF-BUILT, ACTION-IF-NOT)
# Runs smipc's own checks for UCX and CUDA, which follow below.
AC_DEFUN([MCA_ompi_common_smipc_CONFIG], [
AC_CONFIG_FILES([ompi/mca/common/smipc/Makefile ompi/mca/common/smipc/config.h])

common_smipc_happy=$should_build
AS_IF([test "$common_smipc_happy" = 1], [
    AS_IF([test "$enable_shared" = no],
        [AC_MSG_ERROR([smipc's engine is a shared library. Omit --disable-shared, or leave smipc
out with --enable-mca-no-build=common-smipc.])])
    AC_CHECK_PROG([PKG_CONFIG], [pkg-config], [pkg-config])
    SMIPC_CHECK_UCX
    SMIPC_CHECK_CUDA
    OPAL_SUMMARY_ADD([Transports], [smipc], [], [yes (CUDA: $smipc_cuda_summary)])
    $1
], [
    AM_CONDITIONAL([HAVE_CUDA], [false])
    $2
])

AM_CONDITIONAL([HAVE_PART_FRAMEWORK], [true])
AC_SUBST([SMIPC_HAVE_CUDA], [$smipc_have_cuda])
AC_SUBST([SMIPC_ENABLE_ASSERTIONS], [$WANT_DEBUG])
])
