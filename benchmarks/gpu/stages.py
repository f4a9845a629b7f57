"""The commands of the stages, each run with a time limit and a log."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")
OP_TABLE = ("tests/ops/test_values.py", "tests/ops/test_kernels.py", "tests/ops/test_modes.py")
KERNEL_PATHS = ("tests/cuda/test_paths.py", "tests/cuda/test_bad_ids.py")


@dataclass
class Outcome:
    name: str
    passed: bool
    summary: str


def find_tool(name: str) -> str | None:
    """Also where pip and the CUDA toolkit put their programs, which need not be on PATH."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders = (os.environ.get("PATH", ""), Path(sys.executable).parent, toolkit / "bin")
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


class Runner:
    def __init__(self, logs: Path, library: Path, rehearses: bool) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self.logs, self.library, self.rehearses = logs, library, rehearses
        self.device = "cpu" if rehearses else "cuda"

    def build(self, folder: Path, seconds: float) -> Outcome:
        cmake, ninja, torch = (
            find_tool("cmake"),
            find_tool("ninja"),
            importlib.util.find_spec("torch"),
        )
        if cmake is None or torch is None or torch.origin is None:
            return Outcome("build", False, f"{'torch' if cmake else 'cmake'} was not found")
        configure = [cmake, f"-S{ROOT}", f"-B{folder}", "-DTFGRAD_CUDA=1"]
        configure.append(f"-DTORCH_ROOT={Path(torch.origin).parent}")
        if ninja is not None and not (folder / "CMakeCache.txt").exists():
            configure += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
        configured = self.run("configure", configure, seconds)
        compile_all = [cmake, "--build", str(folder), "-t", "tfgrad", f"-j{os.cpu_count() or 1}"]
        return self.run("build", compile_all, seconds) if configured.passed else configured

    def probe(self, seconds: float) -> Outcome:
        command = [sys.executable, "-m", "benchmarks.gpu.measure", self.device, "--probe"]
        return self.run("machine", command, seconds)

    def test(self, tool: str | None, seconds: float) -> Outcome:
        """The op table and the CUDA tests; or, under a tool of compute-sanitizer, the latter."""
        selection = "emulated and segment_min and not int" if self.rehearses else "cuda"
        files = KERNEL_PATHS if tool else (*OP_TABLE, "tests/cuda")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-k", selection, *files]
        # Whatever plugins the machine has could only slow the run down, or break it.
        settings = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OMP_NUM_THREADS": "1"}
        if tool is None:
            return self.run("tests", command, seconds, settings)
        sanitizer = find_tool("compute-sanitizer")
        if sanitizer is None:
            return Outcome(tool, False, "compute-sanitizer was not found")
        options = [f"--tool={tool}", "--error-exitcode=1", "--kernel-name", "kns=tfgrad"]
        if tool == "memcheck":
            # PyTorch's pool would hide an overrun inside one of its blocks.
            settings["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        return self.run(tool, [sanitizer, *options, *command], seconds, settings)

    def bench(self, results: Path, cases: str, seconds: float) -> Outcome:
        command = [sys.executable, "-m", "benchmarks.gpu.measure", self.device]
        return self.run(
            "benchmark", [*command, f"--results={results}", f"--cases={cases}"], seconds
        )

    def run(
        self,
        name: str,
        command: Sequence[str],
        seconds: float,
        settings: Mapping[str, str] | None = None,
    ) -> Outcome:
        print(f"{name}: {' '.join(command)}", flush=True)
        environment = {**os.environ, "TFGRAD_LIBRARY": str(self.library), **(settings or {})}
        log, start = self.logs / f"{name}.log", time.monotonic()
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=environment,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                status = process.wait(seconds)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
        lines = log.read_text(errors="replace").strip().splitlines() or [""]
        if status != 0:
            print(f"--- the end of {log}", *lines[-25:], sep="\n", flush=True)
        summary = "out of time" if status is None else lines[-1].strip("= ")[:100]
        return Outcome(name, status == 0, f"{summary} ({time.monotonic() - start:.0f} s)")
