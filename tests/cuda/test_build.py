"""When the build adds CUDA kernels, against stand-ins for nvcc and for PyTorch's version."""

import os
import subprocess
from pathlib import Path

import pytest

MODULES = Path(__file__).parents[2] / "cmake"
PROJECT = f"""
cmake_minimum_required(VERSION 3.24)
project(probe LANGUAGES NONE)
add_library(tfgrad INTERFACE)
set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
function(target_link_libraries)
endfunction()
function(target_link_options)
endfunction()
list(APPEND CMAKE_MODULE_PATH {MODULES})
include(Cuda)
"""


KNOWN = {
    "11.8": "sm_70",
    "12.4": "sm_50 sm_60 sm_61 sm_70 sm_72 sm_75 sm_80 sm_86 sm_87 sm_89 sm_90",
    "13.0": "sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_110 sm_103 sm_120 sm_121",
}


def configure(
    folder, mode, release="13.0", torch_cuda="'13.0'", compiles=True, wanted="9.0", gpus=""
):
    programs = {
        "nvcc": f'[ "$1" = --version ] && echo "release {release}," && exit\n'
        f'[ "$1" = --list-gpu-code ] && echo {KNOWN[release]} && exit\n'
        f"echo '#$ TOP={folder}'\n" + ("" if compiles else "echo unsupported GNU version; exit 1"),
        "nvidia-smi": f"echo {gpus}",
    }
    (folder / "bin").mkdir(parents=True)
    for name, script in programs.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    path = f"{folder}/bin:{os.environ['PATH']}"
    (folder / "libcudart_static.a").touch()
    (folder / "version.py").write_text(f"cuda: Optional[str] = {torch_cuda}\nhip = None\n")
    (folder / "CMakeLists.txt").write_text(PROJECT)
    done = subprocess.run(
        ["cmake", folder, f"-B{folder}/build", f"-DTORCH_ROOT={folder}", f"-DTFGRAD_CUDA={mode}"],
        env=os.environ | {"PATH": path, "CUDA_HOME": str(folder), "TORCH_CUDA_ARCH_LIST": wanted},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("machine", "architectures"),
    [
        ({"wanted": "8.0;9.0+PTX"}, "sm_80 sm_90 compute_90"),
        ({"wanted": "8.6 9.0a 12.0", "torch_cuda": "None"}, "sm_86 sm_90a sm_120"),
        ({"wanted": "Ada", "release": "12.4", "torch_cuda": "'12.8'"}, "sm_89 compute_89"),
        ({"wanted": "Pascal;Volta", "release": "12.4"}, "sm_70 compute_70"),
        ({"wanted": "Volta Blackwell"}, "sm_100 sm_103 sm_120 sm_121 compute_121"),
        ({"wanted": "Ampere+Tegra+PTX Hopper+PTX"}, "sm_87 compute_87 sm_90 compute_90"),
        ({"wanted": ""}, "sm_75 sm_80 sm_90 compute_90 sm_100 sm_120 compute_120"),
        ({"wanted": "", "release": "12.4"}, "sm_75 sm_80 sm_90 compute_90"),
        (
            {"wanted": "native", "release": "12.4", "gpus": "8.6 12.0"},
            "sm_86 compute_86 sm_90 compute_90",
        ),
    ],
    ids=str,
)
def test_a_fitting_toolkit_is_used(machine, architectures, tmp_path):
    status, log = configure(tmp_path, "auto", **machine)
    assert status == 0
    assert f"Building CUDA kernels for {architectures} --" in log


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"release": "11.8"}, "needs CUDA 12 or later"),
        ({"torch_cuda": "'12.8'"}, "is of CUDA 13.0, but PyTorch is built for CUDA 12.8"),
        ({"compiles": False}, "cannot compile for sm_90: unsupported GNU version"),
        ({"wanted": "Volta"}, "knows, which leaves out 7.0"),
        ({"wanted": "8.0;fast"}, "TORCH_CUDA_ARCH_LIST holds 'fast'"),
    ],
    ids=str,
)
def test_another_is_left_out_unless_cuda_was_demanded(machine, reason, tmp_path):
    status, log = configure(tmp_path / "auto", "auto", **machine)
    assert (status, reason in log, "Building without CUDA kernels" in log) == (0, True, True)
    status, log = configure(tmp_path / "demanded", "1", **machine)
    assert (status, reason in log) == (1, True)
