"""Spack recipe that builds the git checkout which holds it. See docs/install.md."""

from pathlib import Path

from spack.package import *


class Smipc(AutotoolsPackage, CudaPackage):
    """A shared-memory and CUDA IPC transport that makes a stock Open MPI CUDA-aware."""

    git = Path(__file__).resolve().parents[4].as_uri()

    license("BSD-3-Clause")

    version("main", branch="main")

    variant(
        "ompi_source",
        default="none",
        values=str,
        description="Configured source tree of an Open MPI that has no internal headers",
    )

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake@1.16:", type="build")
    depends_on("libtool", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.8:", type="test")
    depends_on("openmpi@4.1:5.0", type=("build", "link", "run"))
    depends_on("ucx@1.13:")
    depends_on("cuda@12:", when="+cuda")

    def setup_run_environment(self, env) -> None:
        env.prepend_path("PYTHONPATH", self.prefix.lib.smipc.python)

    def configure_args(self) -> list:
        spec = self.spec
        args = [f"--with-ompi={spec['openmpi'].prefix}", f"--with-ucx={spec['ucx'].prefix}"]
        if not spec.satisfies("ompi_source=none"):
            args.append(f"--with-ompi-source={spec.variants['ompi_source'].value}")
        if not spec.satisfies("+cuda"):
            return [*args, "--without-cuda"]
        args.append(f"--with-cuda={spec['cuda'].prefix}")
        if not spec.satisfies("cuda_arch=none"):
            args.append(f"--with-cuda-arch={','.join(spec.variants['cuda_arch'].value)}")
        return args
