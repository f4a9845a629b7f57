"""Builds the native library by calling CMake, which owns the sources and the flags.

With no C++ compiler the package is pure Python, and runs on the portable kernels.
"""

import importlib.util
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, OptionError

ROOT = Path(__file__).resolve().parent


def builds_library() -> bool:
    choice = os.environ.get("TFGRAD_NATIVE") or "auto"
    if choice not in ("auto", "0", "1"):
        raise OptionError(f"TFGRAD_NATIVE is {choice!r}, but must be auto, 0 or 1.")
    if choice != "auto":
        return choice == "1"
    # CXX may hold flags too. The kernels use GCC's extensions, which MSVC lacks.
    named = os.environ.get("CXX", "").strip()
    compilers = [named, named.split()[0]] if named else ["c++", "g++", "clang++"]
    return sys.platform != "win32" and any(map(shutil.which, compilers))


def find_torch() -> Path | None:
    """A torch >= 2.11 to build against. Any will do, since the library uses the stable ABI.

    Build isolation hides the installed one from `import`, so look in site-packages too. That
    spares a second download of several gigabytes.
    """
    spec = importlib.util.find_spec("torch")
    candidates = [Path(spec.origin).parent] if spec and spec.origin else []
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    for root in (*candidates, *(Path(folder) / "torch" for folder in folders)):
        header = root / "include/torch/csrc/stable/version.h"
        if header.exists() and "TORCH_VERSION_2_11_0" in header.read_text():
            return root
    return None


class CMakeBuild(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        torch_root, cmake = find_torch(), shutil.which("cmake")
        if torch_root is None:
            raise CompileError("tfgrad_torch builds against torch: `pip install 'torch>=2.11'`.")
        if cmake is None:
            raise CompileError("tfgrad_torch builds with CMake: `pip install cmake ninja`.")
        kept = os.environ.get("TFGRAD_BUILD_DIR")
        build = Path(kept or self.build_temp).resolve()
        configure = [cmake, "-S", str(ROOT), "-B", str(build), f"-DTORCH_ROOT={torch_root}"]
        configure.append(f"-DTFGRAD_CUDA={os.environ.get('TFGRAD_CUDA', 'auto')}")
        # An earlier isolated build's cache points at tools that are gone.
        configure += [] if kept else ["--fresh"]
        configure += ["-GNinja"] if shutil.which("ninja") else []
        jobs = os.environ.get("MAX_JOBS") or str(os.cpu_count() or 1)
        for command in (configure, [cmake, "--build", str(build), "-t", "tfgrad", "-j", jobs]):
            if subprocess.run(command, check=False).returncode != 0:
                raise CompileError(
                    "tfgrad_torch's native build failed; the reason is above. With "
                    "TFGRAD_NATIVE=0 it installs without its kernels, and runs more slowly."
                )
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(build / "libtfgrad.so", target)


class AnyPythonWheel(bdist_wheel):
    """The library does not use Python's C API, so one wheel serves every Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


if builds_library():
    setup(
        ext_modules=[Extension("tfgrad_torch.libtfgrad", sources=[])],
        cmdclass={"build_ext": CMakeBuild, "bdist_wheel": AnyPythonWheel},
        setup_requires=["cmake>=3.24", "ninja", *([] if find_torch() else ["torch>=2.11"])],
    )
else:
    setup()
