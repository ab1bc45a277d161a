"""Times TensorFlow in another interpreter, since version 1.15 needs Python 3.7.

A benchmark calls `time_tensorflow`, which runs this file in that interpreter.
"""

import inspect
import subprocess
import sys
import tempfile
import textwrap
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np


def time_tensorflow(python: str, prepare: Callable, repeats: int = 3, **arrays: object) -> float:
    """Return the best of `repeats` timings, in seconds, of what `prepare(**arrays)` returns.

    `prepare` travels as source, so it imports what it needs itself. It builds the op, and returns
    a function of no arguments that runs it. One untimed call comes first.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "arrays.npz", **arrays)
        (folder / "prepare.py").write_text(textwrap.dedent(inspect.getsource(prepare)))
        command = [python, __file__, name, prepare.__name__, str(repeats)]
        child = subprocess.run(command, capture_output=True, text=True)
    if child.returncode:
        raise RuntimeError(f"TensorFlow failed in {python}:\n{child.stderr[-3000:]}")
    return float(child.stdout.split()[-1])


def _time_here(folder: str, function: str, repeats: str) -> None:
    namespace = {"np": np}
    # Annotations are left unevaluated: Python 3.7 cannot read today's.
    exec("from __future__ import annotations\n" + Path(folder, "prepare.py").read_text(), namespace)
    run = namespace[function](**np.load(Path(folder, "arrays.npz")))
    run()
    print(min(timeit.repeat(run, number=1, repeat=int(repeats))))


if __name__ == "__main__":
    _time_here(*sys.argv[1:])
