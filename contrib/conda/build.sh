#!/usr/bin/env bash
# The recipe's build step. rattler-build runs it in the folder of the sources, and sets PREFIX.
set -eo pipefail

# Open MPI's wrappers would call the compilers that built it, under their names of that time.
export OMPI_CC=$CC OMPI_CXX=$CXX OMPI_FC=$FC

# CUDA shapes none of Open MPI 5's structures that smipc uses, and the recorded path of the toolkit
# may lead to one of this machine's.
smipc/contrib/ompi-headers --with-ompi="$PREFIX" openmpi.tarball headers \
    --without-cuda --without-cuda-libdir

smipc/autogen.sh
mkdir build
cd build
../smipc/configure --prefix="$PREFIX" --with-ompi="$PREFIX" --with-ompi-source=../headers \
    --with-ucx="$PREFIX" --with-cuda="$BUILD_PREFIX" --with-cuda-arch="$SMIPC_CUDA_ARCH" \
    --disable-dependency-tracking
make -j"$CPU_COUNT"
make install
rm -f "$PREFIX"/lib/{,openmpi/,smipc/}*smipc*.la

# A link, since the module finds its library relative to its real place.
ln -sr "$PREFIX/lib/smipc/python/smipc" "$SP_DIR/smipc"
