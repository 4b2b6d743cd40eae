# SMIPC_CHECK_CUDA
# Finds nvcc and cuda.h; no CUDA library is linked. Substitutes NVCC, NVCC_GENCODE and
# CUDA_CPPFLAGS, and defines SMIPC_HAVE_CUDA and the conditional HAVE_CUDA.
AC_DEFUN([SMIPC_CHECK_CUDA], [
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda=DIR],
        [prefix of the CUDA Toolkit 12 or 13; --without-cuda builds for host memory only
         @<:@default: nvcc in CUDA_HOME, PATH or /usr/local/cuda@:>@])])
AC_ARG_WITH([cuda-arch],
    [AS_HELP_STRING([--with-cuda-arch=LIST],
        [compute capabilities to compile the kernels for, such as 80,90; later GPUs use the PTX
         of the lowest @<:@default: those of 70,75,80,90,100,120 that nvcc knows@:>@])])
AC_ARG_VAR([NVCCFLAGS], [further flags for nvcc, such as -ccbin g++-12])

smipc_have_cuda=0
AS_IF([test "$with_cuda" = no], [smipc_cuda_summary="none: host-only build, as requested"], [
    AS_CASE([$with_cuda],
        [yes|""], [smipc_cuda_path=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin],
        [smipc_cuda_path=$with_cuda/bin])
    AC_PATH_PROG([NVCC], [nvcc], [], [$smipc_cuda_path])
    smipc_cuda_remedy="Install NVIDIA's package cuda-toolkit (Ubuntu 24.04: nvidia-cuda-toolkit),
             or give --with-cuda=DIR."
    AS_IF([test -n "$NVCC"], [_SMIPC_CUDA_TOOLKIT], [smipc_cuda_problem="nvcc was not found"])
    AS_IF([test $smipc_have_cuda = 1], [_SMIPC_CUDA_ARCHITECTURES],
        [test -n "$with_cuda"], [AC_MSG_ERROR([$smipc_cuda_problem. $smipc_cuda_remedy])],
        [smipc_cuda_summary="none: host-only build, because $smipc_cuda_problem.
             $smipc_cuda_remedy"])
])

AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([NVCC_GENCODE])
AC_DEFINE_UNQUOTED([SMIPC_HAVE_CUDA], [$smipc_have_cuda], [1 with CUDA, 0 in a host-only build.])
AM_CONDITIONAL([HAVE_CUDA], [test $smipc_have_cuda = 1])
])

# _SMIPC_CUDA_TOOLKIT
# Sets smipc_have_cuda if NVCC is recent enough, else smipc_cuda_problem.
AC_DEFUN([_SMIPC_CUDA_TOOLKIT], [
AC_MSG_CHECKING([the version of CUDA])
smipc_cuda_version=`"$NVCC" --version | sed -n 's/.*release \([[0-9.]]*\).*/\1/p'`
AC_MSG_RESULT([$smipc_cuda_version])
AS_CASE([$smipc_cuda_version], [1[[2-9]].*], [
    smipc_have_cuda=1
    smipc_nvcc_file=`readlink -f "$NVCC"`
    dnl conda keeps the headers under targets/ alone, and only nvcc knows which.
    smipc_cuda_include=`"$smipc_nvcc_file" --dryrun -x cu -E /dev/null 2>&1 |
        sed -n 's/.* INCLUDES="-I//p' | sed 's/".*//'`
    AC_SUBST([CUDA_INCLUDE], [${smipc_cuda_include:-${smipc_nvcc_file%/bin/nvcc}/include}])
    SMIPC_ADD_INCLUDE([CUDA_CPPFLAGS], [$CUDA_INCLUDE])
    smipc_saved_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
    for smipc_header in cuda.h nvtx3/nvToolsExt.h; do
        AC_CHECK_HEADER([$smipc_header], [],
            [AC_MSG_ERROR([the toolkit of $NVCC lacks $smipc_header. $smipc_cuda_remedy])])
    done
    CPPFLAGS=$smipc_saved_cppflags
], [smipc_cuda_problem="$NVCC is CUDA $smipc_cuda_version, older than 12"])
])

# _SMIPC_CUDA_ARCHITECTURES
# Sets NVCC_GENCODE. One PTX, the lowest, feeds every architecture, which keeps the build short.
AC_DEFUN([_SMIPC_CUDA_ARCHITECTURES], [
AC_MSG_CHECKING([which GPU architectures to compile for])
smipc_known=`"$NVCC" --list-gpu-code | sed 's/^sm_//' | tr '\n' ' '`
smipc_wanted=`echo "${with_cuda_arch:-70,75,80,90,100,120}" | tr ', ' '\n\n' | sed 's/^sm_//' |
    sort -nu`
smipc_codes=
smipc_lowest=
for smipc_arch in $smipc_wanted; do
    AS_CASE([" $smipc_known"],
        [*" $smipc_arch "*], [
            smipc_codes="${smipc_codes}sm_$smipc_arch,"
            smipc_lowest=${smipc_lowest:-compute_$smipc_arch}],
        [AS_IF([test -n "$with_cuda_arch"],
            [AC_MSG_ERROR([--with-cuda-arch: $NVCC does not know $smipc_arch, only $smipc_known])])
        ])
done
NVCC_GENCODE="-arch=$smipc_lowest -code=$smipc_codes$smipc_lowest"
AC_MSG_RESULT([$smipc_codes$smipc_lowest])

AC_MSG_CHECKING([whether nvcc compiles a kernel])
echo '__global__ void kernel(void) {}' > conftest.cu
AS_IF(["$NVCC" $NVCCFLAGS -ptx -arch=$smipc_lowest -o conftest.ptx conftest.cu \
        >&AS_MESSAGE_LOG_FD 2>&1], [AC_MSG_RESULT([yes])], [
    AC_MSG_RESULT([no])
    AC_MSG_ERROR([$NVCC cannot compile: see config.log. It needs a g++ that it supports (package
g++; name another with NVCCFLAGS='-ccbin g++-12'). --without-cuda builds for host memory only.])])
rm -f conftest.cu conftest.ptx
smipc_cuda_summary="$smipc_cuda_version ($NVCC), kernels for $smipc_codes$smipc_lowest"
])
