"""Each way of getting smipc, from the start to the transfer tests and the removal."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

from runner import Context, Skip, check
from runner.case import Word

from .common import STATS, dependency_options, transfer

MAKE = ["make", "-s", f"-j{os.cpu_count()}"]
FAST = {"CFLAGS": "-O0", "CXXFLAGS": "-O0", "MAKEFLAGS": None}
SUITE = ["transfer/modes/host", "transfer/modes/device", "transfer/ucx/modes/host"]
SUITE += ["rma/windows/device"]
TOOLS = [f"smipc-{name}" for name in ("run", "exec", "info", "bench", "cc", "c++", "fort")]


def check_contents(context: Context, files: list[str]) -> None:
    """Every way of installing carries every part, wherever its libraries go."""
    texts = [*context.source.glob("docs/*.md"), *context.source.glob("examples/*.*")]
    parts = [
        *(f"bin/{tool}" for tool in TOOLS),
        *(f"share/man/man1/{tool}.1" for tool in TOOLS),
        *(f"mca_{framework}_smipc.so" for framework in ("pml", "coll", "osc")),
        *(f"include/{name}.h" for name in ("smipc", "smipc_stream", "smipc/mpi-ext")),
        *(f"share/doc/smipc/{path.relative_to(context.source)}" for path in texts),
        *(f"python/smipc/{path.name}" for path in context.source.glob("src/api/python/smipc/*.*")),
        "libsmipc_api.so",
        "libsmipc_preload.so",
        "libsmipc_select.so",
        "smipc_calls.so",
        "smipc-run-mps",
        "smipc-run-wait",
        "pkgconfig/smipc.pc",
    ]
    missing = [
        part
        for part in parts
        if not any(file.endswith((f"/{part}", f"/{part}.gz")) for file in files)
    ]
    check(not missing, f"{missing} were not installed")


def prepare(context: Context, *programs: str) -> list[str]:
    """Skips unless the case can run. Returns the options for configure."""
    for program in programs:
        context.need_program(program)
    return ["--with-cuda-arch=90", *dependency_options(context)]


def unpack_tarball(context: Context) -> Path:
    context.run([*MAKE, "-C", context.build, "dist"])
    shutil.unpack_archive(next(context.build.glob("smipc-*.tar.gz")), context.tmp)
    return next(context.tmp.glob("smipc-*"))


def suite(context: Context, smipc_run: Path, *options: str) -> list[Word]:
    runner = context.source / "test/run"
    return [runner, "--build", context.build, "--smipc-run", smipc_run, *options, *SUITE]


def install_and_remove(context: Context, source: Path, options: list[str], gpu: str) -> None:
    prefix, build = context.tmp / "prefix", context.tmp / "build"
    build.mkdir()
    context.run([source / "configure", "-q", f"--prefix={prefix}", *options], cwd=build, env=FAST)
    context.run([*MAKE, "install"], cwd=build, env=FAST)
    check_contents(context, [str(path) for path in prefix.rglob("*")])
    (prefix / "lib/smipc/python/smipc/__pycache__").mkdir()  # as the first import does

    # What is installed must need neither tree.
    for tree in (source, build):
        tree.rename(tree.with_name(f"{tree.name}-hidden"))
    context.run(suite(context, prefix / "bin/smipc-run", "--gpu", gpu), expect=["^[1-9].* passed"])
    for tree in (source, build):
        tree.with_name(f"{tree.name}-hidden").rename(tree)

    context.run([*MAKE, "uninstall"], cwd=build, env=FAST)
    left = [path for path in prefix.rglob("*") if not path.is_dir() or "smipc" in path.name]
    check(not left, f"make uninstall left {left}")


def git_clone(context: Context) -> None:
    options = prepare(context, "git", "libtoolize")
    if not (context.source / ".git").exists():
        raise Skip("the source is not a git checkout")
    clone = context.tmp / "clone"
    context.run(["git", "clone", "-q", context.source.as_uri(), clone])
    context.run([clone / "autogen.sh"], reject=["warning"])
    install_and_remove(context, clone, options, context.gpu)
    check(context.run(["git", "status", "--short"], cwd=clone).output == "", "files not ignored")


def host_only_tarball(context: Context) -> None:
    options = [*prepare(context), "--without-cuda", "--enable-werror"]
    install_and_remove(context, unpack_tarball(context), options, "none")
    context.run([*MAKE, "check", f"TESTFLAGS={SUITE[0]}"], cwd=context.tmp / "build", env=FAST)


def distcheck(context: Context) -> None:
    options = shlex.join(prepare(context, "git"))
    flags = [f"DISTCHECK_CONFIGURE_FLAGS={options}", f"TESTFLAGS={SUITE[0]}"]
    context.run([*MAKE, "-C", context.build, "distcheck", *flags], env=FAST)
    if (context.source / ".git").exists():
        tree = unpack_tarball(context)
        tracked = context.run(["git", "ls-files", ":!.ci", ":!.gitignore"], cwd=context.source)
        missing = [name for name in tracked.output.splitlines() if not (tree / name).exists()]
        check(not missing, f"the tarball lacks {missing}")


# Installs the package for real, but into overlays that only this script's processes see.
DEB_SCRIPT = """
mount -t tmpfs tmpfs layers
for folder in usr etc var; do
    mkdir layers/$folder layers/$folder.work
    mount -t overlay overlay /$folder \\
        -o lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work
done
dpkg --install smipc_*.deb
{suite}
smipc-info
dpkg --listfiles smipc > files
mpirun {exec_transfer} 2>&1 | grep "eager_messages [1-9]"
mpirun --mca pml smipc {transfer}
mpicc -o program {program} $(pkg-config --cflags --libs smipc)
mpirun --mca pml smipc -n 1 ./program | grep "sums 3c00 3f80"
smipc-cc -o detect {detect}
smipc-run -n 1 ./detect | grep "macro {cuda:d}, query ., bfloat16 2"
mpirun --mca pml smipc -n 1 /usr/bin/python3 -c "import smipc; smipc.BFLOAT16"
! mpirun --mca pml smipc --mca pml_smipc_lanes none-such {transfer} || exit 1
echo "not asked for: $(mpirun {transfer} 2>&1 | grep -c smipc:) lines"
dpkg --purge smipc
echo "left: $(find layers/usr layers/etc -mindepth 1 ! -type d -o -name '*smipc*' | xargs)"
"""


def debian(context: Context) -> None:
    options = prepare(context, "dpkg-buildpackage", "dh", "unshare")
    if os.geteuid() != 0 or context.run(["unshare", "--mount", "true"], status=None).status != 0:
        raise Skip("needs root, and a mount namespace")
    source = unpack_tarball(context)
    shutil.copytree(source / "contrib/debian", source / "debian")
    env = {"CONFIGURE_FLAGS": shlex.join(options), "DEB_BUILD_OPTIONS": "noopt terse"}
    context.run(["dpkg-buildpackage", "-b", "-uc"], cwd=source, env={**env, "MAKEFLAGS": None})
    shutil.rmtree(source)

    (context.tmp / "layers").mkdir()
    script = DEB_SCRIPT.format(
        suite=shlex.join(map(str, suite(context, Path("/usr/bin/smipc-run")))),
        program=shlex.quote(str(context.source / "test/api/user_program.c")),
        detect=shlex.quote(str(context.source / "test/install/project/detect.c")),
        cuda=context.setup.cuda,
        transfer=shlex.join(map(str, transfer(context))),
        exec_transfer=shlex.join(map(str, transfer(context, "smipc-exec"))),
    )
    result = context.run(
        ["unshare", "--mount", "sh", "-exc", script],
        mca=STATS,
        expect=["^[1-9].* passed", "^not asked for: 0 lines$", "^left: $"],
        reject=["supposed to get help"],
    )
    check(result.counter("eager_messages") > 0, "plain mpirun did not use smipc")
    check_contents(context, (context.tmp / "files").read_text().splitlines())


TESTS = [git_clone, host_only_tarball, distcheck, debian]
