"""The native pool. Its checks are in C, since it has no Python interface."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("pool") / "checks"
    sources = [f"-I{HERE.parents[1] / 'pyx'}", HERE / "pool_checks.c"]
    subprocess.run(["cc", "-O2", "-pthread", *sources, "-o", path], check=True)
    return path


@pytest.mark.parametrize(
    "check",
    [
        "each_task_once",
        "no_wakeup_is_lost",
        "concurrent_callers",
        "nested_jobs",
        "late_workers",
        "idle_workers_sleep",
        "threads_fail_to_start",
        "fork_in_mid_job",
    ],
)
def test_the_pool(program, check):
    result = subprocess.run([program, check], capture_output=True, text=True)
    assert (result.returncode, result.stderr, result.stdout) == (0, "", f"{check}\n")
