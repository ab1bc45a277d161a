"""Checks and times ogive on this machine's GPU and cores: python bench/hardware_report.py FILE

Each step is a process with a time limit, so one that fails, crashes or hangs stops no other.
The report is Markdown. The exit code is 1 if a step failed; a skipped one is only named.
"""

import os
import platform
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections import Counter
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PYTHON = sys.executable
WHEELS_TOOLKIT = Path(sysconfig.get_path("platlib"), "nvidia", "cu13")
PACKAGES = "ogive", "numpy", "cupy", "xgboost", "torch"  # by how their names begin
MOST_LINES = 200  # of a step's output
HAS_GPU = "import cupy; cupy.cuda.Device().synchronize()"
HAS_TORCH = "import torch, ml_dtypes, sklearn; assert torch.cuda.is_available(), 'it has no CUDA'"
HAS_XGBOOST = "import xgboost; assert xgboost.build_info()['USE_CUDA'], 'it has no CUDA'"


class Step(NamedTuple):
    name: str
    command: list[str]
    seconds: float  # its share of eight minutes
    lacks: str | None = None  # why it cannot run here


class Outcome(NamedTuple):
    verdict: str
    output: str = ""
    seconds: float = 0


def list_steps() -> Iterator[Step]:
    no_driver = None if shutil.which("nvidia-smi") else "there is no nvidia-smi"
    no_gpu = probe(HAS_GPU, "CuPy reaches no GPU")
    if no_gpu and no_driver:
        no_gpu = no_driver = "this machine has no NVIDIA driver"
    no_lscpu = None if shutil.which("lscpu") else "there is no lscpu"
    no_pytest = None if find_spec("pytest") else "there is no pytest"
    toolkits = os.environ.get("CUDA_PATH", "/usr/local/cuda"), WHEELS_TOOLKIT
    path = os.pathsep.join([*os.get_exec_path(), *(f"{each}/bin" for each in toolkits)])
    sanitizer = shutil.which("compute-sanitizer", path=path)
    no_sanitizer = None if sanitizer else "there is no compute-sanitizer: install the CUDA Toolkit"

    yield Step("The processor", ["lscpu"], 2, no_lscpu)
    yield Step("The GPU and its driver", ["nvidia-smi"], 5, no_driver)
    yield Step("Results against the CPU's", [PYTHON, "bench/gpu_checks.py"], 50, no_gpu)
    pytest = [PYTHON, "-m", "pytest", "-q", "--tb=line", "-rfEs"]  # which names skipped tests
    tests = [*pytest, "tests/compute/gpu", "--ignore=tests/compute/gpu/test_compilation.py"]
    if find_spec("xdist"):  # most of the time goes to compiling kernels, ours and CuPy's
        tests += ["--numprocesses=logical", "--maxprocesses=4"]
    yield Step("GPU tests", tests, 130, no_gpu or no_pytest)
    no_torch = no_gpu or no_pytest or probe(HAS_TORCH, "PyTorch's tests cannot run on the GPU")
    tests = [*pytest, "tests/interop/tensors.py", "-k", "through_dlpack or sixteen_bits"]
    yield Step("PyTorch's CUDA tensors", tests, 20, no_torch)
    for tool in ("memcheck", "racecheck", "initcheck", "synccheck"):
        command = [str(sanitizer), "--tool", tool, "--error-exitcode", "1", "--print-limit", "10"]
        command += ["--report-api-errors", "no"]  # CuPy raises those that it does not expect
        command += [PYTHON, "bench/gpu_kernels.py", "--once"]
        yield Step(f"compute-sanitizer, {tool}", command, 30, no_gpu or no_sanitizer)
    yield Step("Each kernel against a copy", [PYTHON, "bench/gpu_kernels.py"], 30, no_gpu)
    no_peer = no_gpu or probe(HAS_XGBOOST, "XGBoost cannot run on the GPU")
    yield Step("Beside CuPy and XGBoost", [PYTHON, "bench/gpu.py", "30000000"], 45, no_peer)
    yield Step("Threads, from one to all cores", [PYTHON, "bench/thread_scaling.py"], 78)


def probe(code: str, complaint: str) -> str | None:
    outcome = run(Step("", [PYTHON, "-c", code], 20))
    cause = [outcome.verdict, *outcome.output.splitlines()][-1]
    return None if outcome.verdict == "passed" else f"{complaint} ({cause})"


def run(step: Step) -> Outcome:
    if step.lacks:
        return Outcome(f"skipped: {step.lacks}")
    start = time.monotonic()
    with subprocess.Popen(
        step.command,
        cwd=ROOT,
        env=os.environ | {"OGIVE_TEST_GPU": "1", "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        process_group=0,
    ) as process:
        try:
            output = process.communicate(timeout=step.seconds)[0]
            verdict = f"failed: exit code {process.returncode}" if process.returncode else "passed"
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
            os.killpg(process.pid, signal.SIGKILL)  # with the processes that it started
            if isinstance(error, KeyboardInterrupt):
                raise
            output, verdict = (
                process.communicate()[0],
                f"failed: stopped after {step.seconds:.1f} s",
            )
    return Outcome(verdict, output.strip(), time.monotonic() - start)


def describe_machine() -> str:
    versions = {
        f"{each.name} {each.version}"
        for each in metadata.distributions()
        if each.name.startswith(PACKAGES)
    }
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{time.strftime('%Y-%m-%d')}, {platform.platform()}, {memory:.0f} GiB, "
        f"Python {platform.python_version()}, {', '.join(sorted(versions))}.\n"
        f"In the minute before, which may include the build, {os.getloadavg()[0]:.1f} of "
        f"{os.cpu_count()} cores were busy. Other work spoils the times below."
    )


def render(machine: str, outcomes: dict[str, Outcome]) -> str:
    verdicts = Counter(each.verdict.partition(":")[0] for each in outcomes.values())
    tally = ", ".join(f"{verdicts[name]} {name}" for name in ("passed", "failed", "skipped"))
    lines = ["# Hardware report", "", f"Steps: {tally}.", "", machine]
    lines += ["", "| Step | Seconds | Outcome |", "|---|---|---|"]
    for name, outcome in outcomes.items():
        lines.append(f"| {name} | {outcome.seconds:.0f} | {outcome.verdict.replace('|', '/')} |")
    for name, outcome in outcomes.items():
        if output := outcome.output.splitlines()[-MOST_LINES:]:
            lines += ["", f"## {name}", "", *(f"    {line}".rstrip() for line in output)]
    return "\n".join([*lines, ""])


def write_report(steps: Iterator[Step], file: Path) -> bool:
    """Return whether no step failed. The file is whole after each step.

    A step may also use the time that earlier ones have left.
    """
    machine, outcomes, spare = describe_machine(), {}, 0.0
    file.parent.mkdir(parents=True, exist_ok=True)
    for step in steps:
        print(f"{step.name}: ", end="", flush=True)
        outcomes[step.name] = outcome = run(step._replace(seconds=step.seconds + spare))
        spare = max(spare + step.seconds - outcome.seconds, 0)
        print(outcome.verdict)
        file.write_text(render(machine, outcomes), "utf-8")
    print(f"The report is in {file}")
    return not any(each.verdict.startswith("failed") for each in outcomes.values())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(not write_report(list_steps(), Path(sys.argv[1])))
