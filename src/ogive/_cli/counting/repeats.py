"""The lines that a pipe gives again when it is restarted, which `--resume` must pass over."""

import zlib
from collections import deque
from functools import partial

from ogive._base.errors import ReadError
from ogive._base.notes import note, plural
from ogive._cli.counting.entry import Entry
from ogive._input.reading.live import HEAD_BYTES, LivePipe
from ogive._input.reading.text import MAX_LINE

_N_LAST_LINES = 10
_SEARCHED_BYTES = 1 << 28  # which wait on disk meanwhile


def replayed(pipe: LivePipe, counted: list[Entry]) -> Entry | None:
    """The live stream that this one gives again from its start, as `tail -n +1 -f` does."""
    streams = [entry for entry in counted if entry.is_live_pipe and entry.rows]
    head = pipe.read_head(min(max((entry.size for entry in streams), default=0), HEAD_BYTES))
    for entry in sorted(streams, key=lambda entry: -entry.size):
        if entry.head == f"{zlib.crc32(head[: entry.size]):08x}":
            note(f"{pipe} begins with {plural(entry.rows, 'counted row')}, which it passes over")
            pipe.n_counted = entry.position
            pipe.repeats = entry.size, int(entry.digest or "0", 16)
            return entry
    return None


def last_lines(tail: bytes) -> list[int]:
    """The checksums of a stream's last lines. None, if they recur and so mark no place in it."""
    lines = tail.split(b"\n")[:-1]
    if not lines or lines.count(lines[-1]) > 1:
        return []
    return [*map(zlib.crc32, lines[-_N_LAST_LINES:])]


def pass_overlap(pipe: LivePipe, last: list[int]) -> None:
    """Pass over all up to the `last` lines that were counted, if the pipe's backlog has them.

    Plain `tail -f` begins with some of them, and a log that was rotated has them further down.
    """
    recent: deque[int] = deque(maxlen=_N_LAST_LINES)
    n_bytes, has_open_quote = 0, False
    with pipe.open() as stream:
        for number, line in enumerate(iter(partial(stream.readline, MAX_LINE), b""), 1):
            if (n_bytes := n_bytes + len(line)) > _SEARCHED_BYTES:
                return
            has_open_quote |= bool(pipe.n_above and line.count(b'"') % 2)
            if number <= pipe.n_above:
                continue
            recent.append(zlib.crc32(line.removesuffix(b"\n")))
            if recent[-1] == last[-1] and [*recent] == last[-len(recent) :]:
                if has_open_quote:  # so lines are not rows
                    problem = f"its first {number:,} lines were counted before"
                    raise ReadError(problem, "pass on only its new rows", file=pipe)
                lines = plural(number - pipe.n_above, "counted line")
                note(f"{pipe} begins with {lines}, which it passes over")
                pipe.n_counted = number
                return
