"""The memory of `ogive sketch -` along a pipe of events: python bench/live_pipe.py [EVENTS]

It needs Linux, for /proc. The run ends with SIGTERM, and its last save must hold the right rows.
"""

import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import print_table

import ogive

PER_SECOND, N_KEYS, WINDOW_SECONDS = 20_000, 1000, 60  # in the events' own time
STAMP = b"#" * 10
LINES = {"JSON Lines": '{{"at":{},"path":"/{}","ms":{:.3f}}}\n', "CSV": "{},/{},{:.3f}\n"}
WINDOW = ["--by", "path", "--window", f"{WINDOW_SECONDS}s", "--step", "1s", "--time", "at=s"]
RUNS = [("JSON Lines", WINDOW), ("CSV", WINDOW), ("JSON Lines", ["--columns", "ms"])]


def seconds_of(form: str) -> list[bytes]:
    """A few seconds of events, which are sent again and again with new times."""
    random, line = np.random.default_rng(0), LINES[form]
    keys, values = (
        random.integers(0, N_KEYS, (7, PER_SECOND)),
        random.lognormal(3, 1, (7, PER_SECOND)),
    )
    return [
        "".join(line.format(STAMP.decode(), *event) for event in zip(*each, strict=True)).encode()
        for each in zip(keys.tolist(), values.tolist(), strict=True)
    ]


def megabytes(process: subprocess.Popen[bytes], field: str) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(rf"{field}:[^0-9]*([0-9]+)", status)[0]) / 1000


def measure(form: str, options: list[str], n_seconds: int, output: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "ogive", "sketch", "-", "-o", str(output), *options]
    seconds, start, resident = seconds_of(form), time.perf_counter(), []
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        assert process.stdin is not None
        process.stdin.write(b"at,path,ms\n" * (form == "CSV"))
        for second in range(n_seconds):
            stamp = b"%d" % (1_700_000_000 + second)
            process.stdin.write(seconds[second % len(seconds)].replace(STAMP, stamp))
            resident.append(megabytes(process, "VmRSS"))
        process.stdin.flush()
        yield from (f"{np.median(fifth):.0f}" for fifth in np.array_split(resident, 5))
        yield f"{megabytes(process, 'VmHWM'):.0f}"
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 128 + signal.SIGTERM
    yield f"{n_seconds * PER_SECOND / (time.perf_counter() - start) / 1e6:.1f}"
    saved = ogive.load(output)
    if isinstance(saved, ogive.Window):
        saved, n_seconds = saved.merged(), min(n_seconds, WINDOW_SECONDS)
    assert saved.count.sum() == n_seconds * PER_SECOND


def main() -> None:
    n_events = int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**8
    n_seconds = n_events // PER_SECOND // 5 * 5
    marks = [f"MB to {n_seconds * PER_SECOND * part / 5e6:g}M" for part in range(1, 6)]
    with tempfile.TemporaryDirectory() as folder:
        rows = (
            [
                form,
                "1,000 keys in a window" if options is WINDOW else "One sketch",
                *measure(form, options, n_seconds, Path(folder, "live.ogive")),
            ]
            for form, options in RUNS
        )
        print_table(["Format", "Keeps", *marks, "Peak MB", "M events a second"], rows)


if __name__ == "__main__":
    main()
