# A conda package of this checkout, for conda-forge's Open MPI:
#
#   rattler-build build --experimental -r contrib/conda -c conda-forge --output-dir build-conda
#
# --experimental lets the recipe read the version from configure.ac. variants.yaml has the choices.

context:
  configure_ac: ${{ load_from_file("../../configure.ac") }}
  version: ${{ ((configure_ac | split("AC_INIT([smipc], ["))[1] | split("]"))[0] }}
  # The absolute path of Open MPI's source tarball, to use in place of the download.
  local_tarball: ${{ env.get("SMIPC_OMPI_TARBALL", default="") }}

package:
  name: smipc
  version: ${{ version }}

source:
  - path: ../..
    target_directory: smipc
  # conda-forge's Open MPI has no internal headers, so the build makes them from its source.
  - if: local_tarball
    then:
      path: ${{ local_tarball }}
      file_name: openmpi.tarball
    else:
      url: https://download.open-mpi.org/release/open-mpi/v5.0/openmpi-${{ openmpi }}.tar.bz2
      # For a release that is not listed, add the checksum from its download page.
      sha256: >-
        ${{ {
          "5.0.7": "119f2009936a403334d0df3c0d74d5595a32d99497f9b1d41e90019fee2fc2dd",
          "5.0.8": "53131e1a57e7270f645707f8b0b65ba56048f5b5ac3f68faabed3eb0d710e449",
          "5.0.10": "0acecc4fc218e5debdbcb8a41d182c6b0f1d29393015ed763b2a91d5d7374cc6",
          "5.0.11": "e668a3c4acd50c41dc204c8a6dd98a611e0f26af89cf677577fa9be8a2698003",
        }[openmpi] }}
      file_name: openmpi.tarball

build:
  number: 0
  skip: not linux
  script:
    file: build.sh
    env:
      SMIPC_CUDA_ARCH: ${{ env.get("SMIPC_CUDA_ARCH", default="") }}
  # The module is pure Python, so one package serves every Python.
  python:
    version_independent: true

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ compiler("cuda") }}
    # Open MPI's headers record the sizes of Fortran's types.
    - ${{ compiler("fortran") }}
    - ${{ stdlib("c") }}
    - autoconf
    - automake
    - bzip2
    - cuda-nvtx-dev
    - libtool
    - make
    - pkg-config
    - tar
    - xz
  host:
    - openmpi ==${{ openmpi }}
    - python
    - ucx
    - zlib
  run:
    # Open MPI's internal structures change between releases, and with its build's options.
    - ${{ pin_compatible("openmpi", exact=True) }}
    - mpi4py >=3.1
    - python >=3.9
  ignore_run_exports:
    # smipc links no CUDA library: it loads the driver, if there is one.
    from_package:
      - ${{ compiler("cuda") }}
      - ${{ compiler("fortran") }}
      - cuda-nvtx-dev
      - python
      - zlib

tests:
  - script:
      - export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
      - mpirun --mca pml smipc -n 2 python check.py
      - smipc-run -n 2 python check.py
    files:
      recipe:
        - check.py

about:
  summary: Shared-memory and CUDA IPC transport for Open MPI
  license: BSD-3-Clause
  license_file: smipc/LICENSE
