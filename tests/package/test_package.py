"""What scripts/package made, used as a stranger would: from elsewhere, with gcc, and with no toolkit on the path."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HERE = Path(__file__).parent
PATH = os.pathsep.join([*(os.path.dirname(shutil.which(tool)) for tool in ("g++", "cmake")), "/usr/bin", "/bin"])


@pytest.fixture
def run(tmp_path):
    def run(*words, status=0, **settings):
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("WEFT", "PYTHON"))}
        environment |= {"WEFT_CACHE_DIR": str(tmp_path / "cache"), "CUDA_HOME": "/nowhere", "PATH": PATH}
        done = subprocess.run(
            list(map(str, words)), cwd=tmp_path, env=environment | settings, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return (done.stderr if status else done.stdout).strip()

    return run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    subprocess.run(["tar", "-xf", next(ROOT.glob("dist/*.tar.gz")), "--strip-components=1"], cwd=folder, check=True)
    return folder


@pytest.fixture
def build_example(run, tmp_path):
    def build(name, prefix):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name)
        run("cmake", "-S", name, "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", CC="gcc", CXX="g++")
        run("cmake", "--build", "out")

    return build


@pytest.fixture
def flags(run, prefix):
    def flags(library):
        found = run("pkg-config", "--cflags", "--libs", library, PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
        return [*found.split(), f"-Wl,-rpath,{prefix}/lib"]

    return flags


def test_the_c_example_after_cmake_install(run, build_example, tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "installed")
    build_example("embed_c", tmp_path / "installed")
    assert run("out/prepare") == "4 6 3 1.5"
    assert run("out/deploy") == "4 5 3.75"
    assert "libweft.so" not in run("ldd", "out/deploy")


def test_the_calculator(run, build_example, prefix):
    build_example("calculator", prefix)
    assert run("out/calculator", "sqrt(x * x + y * y) - 1", "x=3,5", "y=4,12") == "4 12 from 1 kernel(s)"
    assert run("out/calculator", "cumsum(x * y) / sum(y)", "x=1,2,3", "y=1,1,2").startswith("0.25 0.75 2.25 from")
    assert run("out/calculator", "(x + ", "x=1", status=1) == "expected a number, a column or a call at column 6"


def test_pkg_config_strict_c_and_dlpack(run, flags):
    strict = ["gcc", "-std=c23", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    run(*strict, ROOT / "examples/embed_c/prepare.c", *flags("weft"), "-o", "prepare")
    run(*strict, ROOT / "examples/embed_c/deploy.c", *flags("weft-runtime"), "-o", "deploy")
    run(*strict, "-std=c99", HERE / "dlpack_user.c", *flags("weft"), "-o", "user")  # The headers suit older hosts.
    assert [run("./prepare"), run("./deploy"), run("./user")] == ["4 6 3 1.5", "4 5 3.75", "4 9"]


def test_a_host_with_another_llvm(run, flags):
    if run("llvm-config", "--version").startswith("22."):
        pytest.skip("the system's default LLVM is Weft's own version")
    llvm = [f"-I{run('llvm-config', '--includedir')}", *run("llvm-config", "--ldflags", "--libs").split()]
    for libraries in (llvm + flags("weft"), flags("weft") + llvm):
        run("g++", "-std=c++23", HERE / "other_llvm.cpp", *libraries, "-o", "host")
        assert run("./host", WEFT_CACHE_DIR="/proc/none") == "42"


def test_the_libraries_stand_alone(run, prefix):
    assert (prefix / "lib/libweft-runtime.so").stat().st_size < 2_000_000
    assert b"llvm" not in (prefix / "lib/libweft-runtime.so").read_bytes().lower()
    for library in prefix.glob("lib/*.so"):
        needed = set(re.findall(r"NEEDED.*\[(.+?)\.so", run("readelf", "-d", library)))
        assert needed <= {"libstdc++", "libm", "libgcc_s", "libc", "ld-linux-x86-64"}
        names = run("nm", "-D", "--defined-only", "--just-symbols", library).split()
        assert [name for name in names if not re.match(r"weft_|_Z(NK?|T[ISV]N)4weft", name)] == []
    with tarfile.open(next(ROOT.glob("dist/*.tar.gz"))) as archive:
        texts = [archive.extractfile(m).read() for m in archive if m.name.endswith((".pc", ".cmake"))]
    assert texts and not any(bytes(ROOT) in text for text in texts)
    assert "matches" in run(prefix / "bin/weft", "run", ROOT / "examples/softmax.mlir", "--check")


def test_the_wheel_in_a_clean_environment(run, tmp_path):
    run(sys.executable, "-m", "venv", "clean")
    run("clean/bin/python", "-m", "pip", "install", "--quiet", next(ROOT.glob("dist/*.whl")))
    script = "import numpy, weft; print(weft.cumsum(numpy.arange(4)), weft.__file__)"
    sums, file = run("clean/bin/python", "-c", script).rsplit(" ", 1)
    package = Path(file).parent
    assert sums == "[0 1 3 6]" and package.is_relative_to(tmp_path)
    assert (package / "py.typed").exists() and "class Report" in (package / "_core.pyi").read_text()
    entries = "import importlib.metadata as m; print(m.entry_points(group='torch_dynamo_backends')['weft'].value)"
    assert run("clean/bin/python", "-c", entries) == "weft.torch:backend" and (package / "torch/__init__.py").exists()
    assert "matches" in run("clean/bin/weft", "run", ROOT / "examples/gelu.mlir", "--check")
    assert "cannot read" in run("clean/bin/weft", "run", "missing.mlir", status=2)
    run("clean/bin/weft", "compile", ROOT / "examples/gelu.mlir", "--target", "sm_90", "-o", "gelu.plan")
    assert b".entry weft_gelu" in (tmp_path / "gelu.plan").read_bytes()
