"""Runs a scenario in its own process, where it may crash, hang, fork or take signals."""

import os
import resource
import subprocess
import sys

import psutil


def run_python(*arguments, timeout=300):
    """Run Python with this process's import path, expect success, and return what it printed."""
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout


def run_isolated(scenario, *arguments):
    """Call a function of `faults.scenarios` there. The arguments must be literals."""
    run_python(
        "-c",
        "import faulthandler; from faults import scenarios\n"
        "faulthandler.dump_traceback_later(240, exit=True)\n"  # a deadlock shows its stacks
        f"scenarios.{scenario.__name__}(*{arguments!r})",
    )


def cap_memory(extra_bytes):
    """Make a larger allocation fail, even one whose pages are never touched."""
    used = psutil.Process().memory_info()
    # Where it can, this leaves out the addresses that malloc only reserves for each thread.
    kind = resource.RLIMIT_DATA if hasattr(used, "data") else resource.RLIMIT_AS
    limit = getattr(used, "data", used.vms) + extra_bytes
    resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))
