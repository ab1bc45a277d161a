"""`ogive merge`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ogive._base.notes import note, plural
from ogive._cli.counting.entry import Entry
from ogive._cli.counting.ledger import KEY, Ledger
from ogive._cli.options import spelled
from ogive._cli.saved import AnySketch, load_sketch
from ogive._cli.writing import partial_path
from ogive._sketch.groups.grouped import GroupedSketch


def merge_sketches(
    paths: Sequence[Path], output: Path, gone: str | None, allow_absent: bool
) -> str:
    named: set[Path] = set()
    for path in paths:
        if path.resolve() in named:
            raise ValueError(f"{path} is named twice, and would count its rows a second time")
        named.add(path.resolve())
    if (partial := partial_path(output, resume=True)).exists():  # --resume would undo the merge
        raise ValueError(f"{partial} holds an unfinished run; finish it first, or delete it")
    total = load_sketch(paths[0])
    found = [Ledger.of(total)]
    for path in paths[1:]:
        sketch = load_sketch(path)
        found.append(other := Ledger.of(sketch))
        ours, theirs = _grouping(total), _grouping(sketch)
        if type(sketch) is not type(total) or (found[0] and other and ours != theirs):
            raise ValueError(f"{path} has {theirs}, but the first sketch has {ours}")
        if found[0] and other and other.weight != found[0].weight:
            theirs, ours = spelled("weight", other.weight), spelled("weight", found[0].weight)
            raise ValueError(f"{path} has {theirs}, but the first sketch has {ours}")
        differ = total.columns and sketch.columns and {*total.columns} != {*sketch.columns}
        if differ and allow_absent:
            _widen(total, sketch)
            _widen(sketch, total)
        try:
            total.merge(sketch)  # type: ignore[arg-type]
        except (ValueError, TypeError) as error:
            remedy = "; --allow-absent counts their cells as missing"
            raise ValueError(
                f"{path}: {error}{remedy * bool(differ and not allow_absent)}"
            ) from None
    ledgers = {path: each for path, each in zip(paths, found, strict=True) if each is not None}
    _check_files(ledgers, gone)
    if len(ledgers) < len(paths):
        total.metadata.pop(KEY, None)  # a record with holes would let --resume count a file twice
    else:
        ledger = ledgers[paths[0]]
        ledger.files = [entry for each in ledgers.values() for entry in each.files]
        ledger.columns = total.columns or ledger.columns  # a sketch without rows yields its own
        unused = [each.unused for each in ledgers.values()]
        names = {name for each in unused for name in each or ()}.difference(ledger.columns)
        ledger.unused = None if None in unused else sorted(names)
        ledger.skipped = sorted(
            names & {name for each in ledgers.values() for name in each.skipped}
        )
        ledger.n_bad_rows = sum(each.n_bad_rows for each in ledgers.values())
        ledger.n_bad_cells = sum(each.n_bad_cells for each in ledgers.values())
        ledger.is_unfinished = any(each.is_unfinished for each in ledgers.values())
        choices = {each.gone for each in ledgers.values()} - {None}
        ledger.gone = gone or (choices.pop() if len(choices) == 1 else None)
        ledger.attach(total)
    total.save(output)
    return f"{output}: merged from {plural(len(paths), 'file')}"


def _check_files(ledgers: dict[Path, Ledger], gone: str | None) -> None:
    """Refuse sketches that share a content, or that saw two contents at one path."""
    contents: dict[object, list[tuple[Path, Entry]]] = defaultdict(list)
    origins: dict[str, Path] = {}
    for path, ledger in ledgers.items():
        if unfinished := [entry.place for entry in ledger.files if not entry.done]:
            note(f"Warning: {path} is from a stopped run, and lacks rows of {unfinished[0]}")
        entries = [entry for entry in ledger.files if entry.has_rows]
        keys = [(entry.size, entry.ends, entry.context(ledger.needed)) for entry in entries]
        for entry, key in zip(entries, keys, strict=True):
            start = f"{path} would count {entry.place} a second time"
            for first, other in contents[key]:
                is_alike = {*ledger.needed} == {*ledgers[first].needed}  # or their hashes differ
                if other.digest == entry.digest or not (is_alike and other.digest and entry.digest):
                    raise ValueError(f"{start}: {first} has the same content, as {other.place}")
            source = entry.table or entry.origin or entry.head  # the last is a live pipe's
            if source and origins.setdefault(source, path) != path and not gone:
                raise ValueError(
                    f"{start}: {origins[source]} has another version of it; "
                    "if their rows are different ones, pass --gone keep"
                )
        for entry, key in zip(entries, keys, strict=True):
            contents[key].append((path, entry))


def _widen(sketch: AnySketch, other: AnySketch) -> None:
    own = {*(sketch.columns or ())}
    if absent := [name for name in other.columns or () if name not in own]:
        sketch._widened(absent)


def _grouping(sketch: AnySketch) -> str:
    if not isinstance(sketch, GroupedSketch):
        return "no --by"
    ledger = Ledger.of(sketch)
    return "keys" if ledger is None else f"--by {','.join(sorted(ledger.by))!r}"
