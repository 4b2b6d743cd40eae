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
    variant(
        "ompi_tarball",
        default="none",
        values=str,
        description="Source tarball of such an Open MPI, to make the headers from instead",
    )
    variant("python", default=False, description="Add mpi4py, which the Python module needs")

    depends_on("bash", type=("build", "run"))
    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake@1.16:", type="build")
    depends_on("libtool", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.9:", type="test")
    depends_on("python@3.9:", type="run", when="+python")
    depends_on("py-mpi4py@3.1:", type="run", when="+python")
    depends_on("openmpi@4.1:5.0", type=("build", "link", "run"))
    depends_on("ucx@1.13:")
    depends_on("cuda@12:", when="+cuda")

    sanity_check_is_file = [
        "bin/smipc-cc",
        "bin/smipc-run",
        "include/smipc.h",
        "include/smipc_stream.h",
        "lib/libsmipc_api.so",
        "lib/openmpi/mca_coll_smipc.so",
        "lib/openmpi/mca_osc_smipc.so",
        "lib/openmpi/mca_pml_smipc.so",
        "lib/pkgconfig/smipc.pc",
        "lib/smipc/python/smipc/__init__.py",
    ]

    def setup_run_environment(self, env) -> None:
        env.prepend_path("PYTHONPATH", self.prefix.lib.smipc.python)

    @property
    def ompi_source(self) -> str:
        """The tree that holds Open MPI's internal headers, or "none" if they are installed."""
        if self.spec.variants["ompi_tarball"].value != "none":
            return join_path(self.stage.path, "ompi-headers")
        return self.spec.variants["ompi_source"].value

    @run_before("configure")
    def make_ompi_headers(self) -> None:
        tarball = self.spec.variants["ompi_tarball"].value
        if tarball != "none":
            command = Executable(join_path(self.stage.source_path, "contrib", "ompi-headers"))
            command(f"--with-ompi={self.spec['openmpi'].prefix}", tarball, self.ompi_source)

    def configure_args(self) -> list:
        spec = self.spec
        args = [f"--with-ompi={spec['openmpi'].prefix}", f"--with-ucx={spec['ucx'].prefix}"]
        if self.ompi_source != "none":
            args.append(f"--with-ompi-source={self.ompi_source}")
        if not spec.satisfies("+cuda"):
            return [*args, "--without-cuda"]
        args.append(f"--with-cuda={spec['cuda'].prefix}")
        if not spec.satisfies("cuda_arch=none"):
            args.append(f"--with-cuda-arch={','.join(spec.variants['cuda_arch'].value)}")
        return args
