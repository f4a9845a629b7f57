"""Every way to install, each into a new environment and used from outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.docs import ROOT, blocks

EXAMPLES = [code for code in blocks(ROOT / "README.md", "python") if "tensorflow" not in code]
USE = "\n".join([*EXAMPLES, "tg.show_config()", "print(tg.__file__)"])


class Environment:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "venv/bin/python"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        # What is built is not under test here, so it is built the quickest way.
        compiler = folder / "c++"
        compiler.write_text(f'#!/bin/sh\nexec {os.environ.get("CXX", "c++")} "$@" -O0\n')
        compiler.chmod(0o755)
        self.variables = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("TFGRAD", "PYTHON"))},
            "PATH": f"{folder / 'venv/bin'}{os.pathsep}{os.defpath}",
            "CXX": str(compiler),
            "TFGRAD_CUDA": "0",
        }

    def run(self, *arguments, succeeds=True, **variables):
        done = subprocess.run(
            [self.python, *arguments],
            cwd=self.folder,
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout

    def install(self, *arguments, **options):
        return self.run("-m", "pip", "install", *arguments, **options)

    def installed_package(self, native=True):
        output = self.run("-c", USE)
        assert (" native " in output) == native
        assert output.count("runs without its compiled kernels") == (not native)
        return Path(output.splitlines()[-1]).parent


@pytest.fixture(scope="module")
def with_torch(tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("environment"))
    environment.install(f"torch=={torch.__version__.split('+')[0]}", "build")
    return environment


@pytest.fixture
def environment(with_torch):
    with_torch.run("-c", "import tfgrad_torch", succeeds=False)
    yield with_torch
    with_torch.run("-m", "pip", "uninstall", "--yes", "tfgrad_torch", "cmake", "ninja")


@pytest.fixture
def checkout(tmp_path):
    """The working tree's tracked files, as a repository of their own."""
    files = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *command], cwd=tmp_path, check=True)
    return tmp_path


@pytest.mark.parametrize("source", ["{}", "git+file://{}"])
def test_with_build_isolation(environment, checkout, source):
    environment.install(source.format(checkout))
    package = environment.installed_package()
    assert package.is_relative_to(environment.folder)
    assert (package / "py.typed").exists()


def test_without_build_isolation(environment, checkout):
    environment.install("setuptools>=77", "cmake", "ninja")
    environment.install("--no-build-isolation", checkout)
    assert environment.installed_package().is_relative_to(environment.folder)


def test_editable(environment, checkout):
    environment.install("--editable", checkout)
    assert environment.installed_package() == checkout / "tfgrad_torch"


def test_from_an_sdist_and_then_its_wheel(environment, checkout):
    dist = checkout / "dist"
    environment.install("setuptools>=77")
    environment.run("-m", "build", "--sdist", "--no-isolation", "--skip-dependency-check", checkout)
    environment.run("-m", "pip", "wheel", "--no-deps", "-w", dist, *dist.glob("*.tar.gz"))
    (wheel,) = dist.glob("tfgrad_torch-*-py3-none-*.whl")
    environment.install(wheel, CXX="no-such-compiler")
    assert environment.installed_package().is_relative_to(environment.folder)


@pytest.mark.parametrize("cause", ["no compiler", "TFGRAD_NATIVE=0"])
def test_pure_python(environment, checkout, cause):
    hidden = {"PATH": str(environment.python.parent), "CXX": ""}
    variables = hidden if cause == "no compiler" else {"TFGRAD_NATIVE": "0"}
    environment.install(checkout, **variables)
    package = environment.installed_package(native=False)
    (metadata,) = package.parent.glob("tfgrad_torch-*.dist-info/WHEEL")
    assert "Tag: py3-none-any" in metadata.read_text()


@pytest.mark.parametrize(
    "variables", [{"CXX": "false"}, {"CXX": "no-such-compiler", "TFGRAD_NATIVE": "1"}], ids=str
)
def test_a_failing_compiler_is_an_error(environment, checkout, variables):
    output = " ".join(environment.install(checkout, succeeds=False, **variables).split())
    assert "Install g++ 10 or later" in output and "With TFGRAD_NATIVE=0" in output
