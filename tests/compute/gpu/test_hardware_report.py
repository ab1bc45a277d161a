"""The report's scripts, whose GPU steps run here on the stand-in, with short tables."""

import importlib
import sys
from pathlib import Path

import pytest
from compute.gpu.host_kernels import EXPRESSIONS


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "bench")
    return importlib.import_module


def test_it_goes_on_past_a_failure_and_names_what_it_skipped(script, tmp_path):
    report, file = script("hardware_report"), tmp_path / "new" / "report.md"

    def step(name, code, seconds=60, lacks=None):
        return report.Step(name, [sys.executable, "-c", code], seconds, lacks)

    hangs = "import os, time; os.fork(); time.sleep(600)"
    steps = [step("b", hangs, 0.5), step("a", "1 / 0"), step("c", "", lacks="no card")]
    # The last one runs in the time that the others have left.
    assert not report.write_report(iter([*steps, step("d", "print(6 * 7)", 0)]), file)
    text = file.read_text()
    for part in ("failed: exit code 1", "ZeroDivisionError", "failed: stopped after 0.5 s"):
        assert part in text
    assert "Steps: 1 passed, 2 failed, 1 skipped." in text
    assert "| c | 0 | skipped: no card |" in text and text.endswith("## d\n\n    42\n")
    assert report.write_report(iter(steps[2:]), file)


def test_the_sanitizer_would_see_every_kernel(script, cupy):
    kernels = script("gpu_kernels")
    with kernels.timed_launches() as launches:
        kernels.launch_all()

    def variants(expressions):
        """Each kernel, with and without shared memory."""
        return {(each.partition("<")[0], each.endswith("false>")) for each in expressions}

    assert variants(each[0] for each in launches) == variants(EXPRESSIONS)


def test_the_table_of_kernels(script, cupy, capsys):
    script("gpu_kernels").time_all(9000, 2)
    assert "| `bucketize<float, unsigned char, true>` | 1 |" in capsys.readouterr().out


def test_the_checks_pass(script, cupy):
    for name, checks in script("gpu_checks").check_all(26_000):
        assert all(checks.values()), (name, checks)
