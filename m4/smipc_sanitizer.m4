# SMIPC_CHECK_SANITIZERS
# Substitutes SANITIZERS, those that the compiler can link with, and adds the flags of the one
# that --enable-sanitizer names. It comes last, so that no other check runs under a sanitizer.
AC_DEFUN([SMIPC_CHECK_SANITIZERS], [
AC_ARG_ENABLE([sanitizer],
    [AS_HELP_STRING([--enable-sanitizer=KIND],
        [instrument everything, for the tests: address (ASan and UBSan) or thread (TSan)])],
    [], [enable_sanitizer=no])

AC_MSG_CHECKING([which sanitizers the compiler has])
SANITIZERS=
smipc_sanitizer_flags=
_SMIPC_SANITIZER([address], [-fsanitize=address,undefined -fno-sanitize-recover=all])
dnl GCC warns at each fence in Open MPI's headers that TSan does not follow it.
_SMIPC_SANITIZER([thread], [-fsanitize=thread -Wno-tsan])
AC_MSG_RESULT([${SANITIZERS:-none}])
AC_SUBST([SANITIZERS])

AS_IF([test -n "$smipc_sanitizer_flags"], [
    CFLAGS="$CFLAGS $smipc_sanitizer_flags -fno-omit-frame-pointer"
    CXXFLAGS="$CXXFLAGS $smipc_sanitizer_flags -fno-omit-frame-pointer"
    AS_IF([test "$enable_sanitizer" = thread],
        [CPPFLAGS="$CPPFLAGS -I\$(top_srcdir)/test/sanitized/include"])
    dnl Under this macro newer UCX's list.h calls into libucs, which libsmipc does not link. The
    dnl accesses that it would check there are instrumented anyway.
    AS_IF([grep -qs UCS_ASAN "${smipc_ucx_include:-/usr/include}/ucs/datastruct/list.h"],
        [CPPFLAGS="$CPPFLAGS -U__SANITIZE_ADDRESS__"])
], [test "$enable_sanitizer" != no],
    [AC_MSG_ERROR([--enable-sanitizer takes address or thread. $CC has: ${SANITIZERS:-neither}.])])
])

# _SMIPC_SANITIZER(KIND, FLAGS)
# Links a shared library as libsmipc is linked. Clang cannot: its runtime is only in programs.
AC_DEFUN([_SMIPC_SANITIZER], [
smipc_saved_cflags=$CFLAGS
CFLAGS="$CFLAGS $2 -fPIC -shared -Wl,-z,defs"
AC_LINK_IFELSE([AC_LANG_SOURCE([[int get(int *from); int get(int *from) { return *from; }]])], [
    SANITIZERS="${SANITIZERS:+$SANITIZERS }$1"
    AS_IF([test "$enable_sanitizer" = $1], [smipc_sanitizer_flags="$2"])])
CFLAGS=$smipc_saved_cflags
])
