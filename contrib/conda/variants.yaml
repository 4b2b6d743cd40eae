# Override one as in: --variant openmpi=5.0.11
openmpi: ["5.0.7"]

# Kernels of CUDA 12 load on the drivers for both 12 and 13.
cuda_compiler: [cuda-nvcc]
cuda_compiler_version: ["12.9"]

c_compiler: [gcc]
c_compiler_version: ["13"]
cxx_compiler: [gxx]
cxx_compiler_version: ["13"]
fortran_compiler: [gfortran]
fortran_compiler_version: ["13"]

c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
