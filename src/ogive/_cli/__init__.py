"""The `ogive` command."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.util import find_spec

from ogive._base.deferred import DeferredModule
from ogive._cli.without_pandas import refuse_pandas

EXTRA = ("click", "filelock", "matplotlib", "pyarrow", "rich")
# Slow to import, and needed only for some files.
DEFERRED = ("narwhals", "pyarrow.compute", "pyarrow.parquet")


def main() -> None:
    """Run the command, or say what to install."""
    if not all(find_spec(package) for package in EXTRA):
        sys.exit("The ogive command needs its extra: pip install 'ogive[cli]'")
    with _quick_imports():
        from ogive._cli.commands import ogive

    if sys.stdout is None:
        sys.exit("Error: stdout is closed")
    try:
        with _buffered_stdout():
            ogive(prog_name="ogive")
    except OSError as error:  # while printing --help or --version
        sys.exit(f"Error: {error.strerror}")


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Start with as little work as can be. Modules imported here keep the deferred stand-ins."""
    # No command multiplies matrices, and OpenBLAS's idle threads would spin on the other cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    deferred = {name: DeferredModule(name, name) for name in DEFERRED if name not in sys.modules}
    sys.modules.update(deferred)
    refuse_pandas()
    gc.disable()
    try:
        yield
    finally:
        for name, stand_in in deferred.items():
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
        gc.freeze()  # modules last as long as the process, so no collection need visit them
        gc.enable()


@contextmanager
def _buffered_stdout() -> Iterator[None]:
    """Under PYTHONUNBUFFERED, Python's own stdout drops the rest of a short write in silence."""
    own = sys.__stdout__
    if own is None or own is not sys.stdout:
        yield
        return
    own.flush()
    stdout = open(own.fileno(), "w", -1, own.encoding, own.errors, closefd=False)  # noqa: SIM115
    try:
        with redirect_stdout(stdout):
            yield
    finally:
        with suppress(OSError):  # every write is flushed, so this failure has been reported
            stdout.close()
