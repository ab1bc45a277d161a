"""The right to write an output: no other run has it, and it destroys nothing of another kind."""

import errno
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import filelock
import pyarrow as pa
import pyarrow.compute as pc

import ogive
from ogive._cli.json_lines import OUR_SPACING
from ogive._cli.writing import DASH, Format
from ogive._format.container import MAGIC
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.formats import open_source
from ogive._input.reading.locations import Location, unpacked

SKETCH, MODEL, BINS, TABLE = "a sketch", "a model", "a file of bins", "a table"
PICTURE, XGBOOST = "a picture", "a model for XGBoost"
ONNX, TREELITE = "an ONNX model from ogive", "a model for Treelite"
SQL, SQL_HEADING = "a query from ogive", "-- Bin codes, written by ogive"
HEAD_BYTES = 1 << 16
SIGNATURES = {"parquet": b"PAR1", "arrow": b"ARROW1", "arrows": b"\xff\xff\xff\xff"}
# Neither has a signature. One begins with a version and its producer; the other with three int32s
# of version, and the types of its thresholds and leaves.
EXPORT_STARTS = {
    ONNX: re.compile(rb"\x08.\x12\x05ogive", re.DOTALL),
    TREELITE: re.compile(rb"(.\0\0\0){3}[\2\3]{2}", re.DOTALL),
}


@contextmanager
def claim(
    output: Path | None, kind: str, inputs: Sequence[Location], force: bool
) -> Iterator[None]:
    """Refuse now what would fail, or do harm, after the work is done."""
    if output is None:
        yield
        return
    _check_parent(output)
    if output.exists():
        if not output.is_file():
            raise ValueError(f"{output}: not a regular file; choose another output")
        if any(output.samefile(path) for path in inputs if isinstance(path, Path) and path != DASH):
            raise ValueError(f"{output} is also an input; choose another output")
    with _locked(output):
        if not force and output.exists() and output.stat().st_size and not holds(output, kind):
            raise in_the_way(output, f"is not {kind}")
        yield


@contextmanager
def claim_folder(folder: Path) -> Iterator[None]:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is not a folder; choose another output")
    _check_parent(folder.resolve() if folder.exists() else folder)  # for the lock and the record
    with _locked(folder):
        yield


def _check_parent(output: Path) -> None:
    if not output.parent.is_dir():
        raise ValueError(f"{output}: there is no folder {output.parent}")
    if not os.access(output.parent, os.W_OK):
        raise ValueError(f"{output}: its folder is not writable")


def in_the_way(output: Path, reason: str) -> ValueError:
    return ValueError(
        f"{output} exists and {reason}; choose another output, or pass --force to replace it"
    )


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    """The kernel frees the lock of a killed process, and the next run removes its empty file."""
    target = Path(os.path.realpath(output))
    name = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    lock = filelock.FileLock(target.with_name(f".ogive-{name}.lock"), timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ValueError(
            f"{output} is being written by another run; wait, or choose another output"
        ) from None
    except OSError as error:  # some network file systems have no locks
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    try:
        yield
    finally:
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


def holds(path: Path, kind: str) -> bool:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if head.startswith(MAGIC):
        try:
            saved = ogive.load(path)
        except ogive.CheckpointError:  # damaged, and so to be made again
            return kind in (SKETCH, MODEL)
        if kind == MODEL:
            return isinstance(saved, ogive.Booster)
        return kind == SKETCH and isinstance(
            saved, ogive.Sketch | ogive.GroupedSketch | ogive.Window
        )
    if head.startswith((b"\x89PNG", b"%PDF")) or (head.startswith(b"<") and b"<svg" in head):
        return kind == PICTURE
    if head.startswith(SQL_HEADING.encode()):
        return kind == SQL
    for export, start in EXPORT_STARTS.items():
        if start.match(head):
            return kind == export
    form = Format.of(path.name) if kind == TABLE else None
    if head.lstrip().startswith(b"{") and not (form and form.name == "jsonl"):
        is_bins = b'"max_bins"' in head or b'"edges"' in head
        return is_bins if kind == BINS else kind == XGBOOST and b"learner" in head
    if form is None:
        return False
    if not form.is_text:
        return head.startswith(SIGNATURES[form.name])
    return form.codec is not None or b"\0" not in head


def spare_kept_rows(output: Path | None, force: bool) -> None:
    """A copy for serving must not replace a model that can go on learning."""
    if output is None or force or not output.exists() or not output.stat().st_size:
        return
    with suppress(ogive.CheckpointError):
        if "batch" in ogive.load(output).history:
            raise in_the_way(output, "is a model that has been updated, not a copy for serving")


def spare_data(output: Path | None, columns: Sequence[str], force: bool) -> None:
    """Refuse to replace a table that could be an input, as the first file of `-o *.csv` is."""
    if output is None or force or not output.exists():
        return
    with suppress(ValueError, OSError, pa.ArrowException):
        if not _is_data(output, columns):
            return
    raise in_the_way(output, "holds data, not an earlier result")


def _is_data(path: Path, columns: Sequence[str]) -> bool:
    """A result has predictions, or codes as `write_tables` writes them."""
    with unpacked(path) as stream:
        head = stream.read(HEAD_BYTES)
    form = Format.of(path.name)
    assert form is not None
    if form.name == "jsonl":
        return bool(head) and not OUR_SPACING.match(head)
    if not head or (form.is_text and len(head.splitlines()) < 2):
        return False
    source = open_source(path, Dialect())
    names = set(source.schema.names)
    if "prediction" in names.difference(columns) or not names.issuperset(columns):
        return False
    if not form.is_text:
        return any(source.type_of(name) not in ("uint8", "uint16") for name in columns)
    return not head.startswith(b'"') or not all(
        pc.all(pc.match_substring_regex(cells, r"^\d{1,5}$"), min_count=0).as_py()
        for batch in islice(source.batches(columns), 1)
        for cells in batch.cells.columns
    )
