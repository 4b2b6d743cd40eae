# MCA_ompi_%FRAMEWORK%_smipc_CONFIG(ACTION-IF-BUILT, ACTION-IF-NOT)
AC_DEFUN([MCA_ompi_%FRAMEWORK%_smipc_CONFIG], [
AC_CONFIG_FILES([ompi/mca/%FRAMEWORK%/smipc/Makefile])
AS_IF([test "$common_smipc_happy" = 1], [
    OPAL_MCA_CHECK_DEPENDENCY([ompi], [%FRAMEWORK%], [smipc], [ompi], [common], [smipc])
    $1
], [$2])
])
