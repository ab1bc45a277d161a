"""The fuzzer's target for a pipe that lasts: bad lines among good ones, cut anywhere by saves."""

import itertools
from pathlib import Path
from unittest import mock

from faults import damage
from faults.readers import CELLS, as_csv, as_json_lines, invoke

import ogive
from ogive._cli.following import SKIPPED
from ogive._input.reading.live import LivePipe


def make_event(key, number):
    return {"key": key, "x": number / 4, "at": f"2024-05-01T10:{number:02}:00", "note": "né"}


def as_line(event, is_csv):
    return as_csv([event]).partition(b"\n")[2] if is_csv else as_json_lines([event])


class LiveLines:
    """Whatever lies between them, each good line is counted once."""

    def run(self, rng):
        """Return whether no line was skipped."""
        is_csv, n_good = rng.random() < 0.5, rng.randrange(5, 40)
        first = (as_csv if is_csv else as_json_lines)([make_event("good", n) for n in range(3)])
        lines = [as_line(make_event("good", number), is_csv) for number in range(3, n_good)]
        for _ in range(rng.choice([1, 1, 2, 5])):
            lines.insert(rng.randrange(len(lines) + 1), self.damaged(rng, is_csv))
        rest = b"".join(lines)
        cuts = sorted(rng.sample(range(1, len(rest)), rng.randrange(6)))
        chunks = [first, *(rest[a:b] for a, b in itertools.pairwise([0, *cuts, len(rest)]))]
        options = rng.choice([[], ["--all-columns"], ["--window", "1d", "--time", "at"]])

        status = self.follow(chunks, "--by", "key", *options)
        assert status in (0, SKIPPED)
        saved = ogive.load("live")
        if isinstance(saved, ogive.Window):
            saved = saved.merged()
        counted = saved["good"]["x"]
        n_open = sum(line.count(b'"') % 2 for line in rest.splitlines())
        if is_csv and n_open > 1:  # two open quotes can make one cell of the lines between them
            assert counted.count <= n_good
        else:
            assert (counted.count, counted.max) == (n_good, (n_good - 1) / 4)
        return status == 0

    @staticmethod
    def damaged(rng, is_csv):
        event = make_event("other", rng.randrange(60))
        if rng.random() < 0.5:
            cell = rng.choice(CELLS)
            event[rng.choice([*event, cell])] = rng.choice([cell, rng.choice(damage.VALUES)])
            return as_line(event, is_csv)
        return damage.damage_bytes(rng, as_line(event, is_csv)[:-1]) + b"\n"

    @staticmethod
    def follow(chunks, *options):
        """The pipe pauses after each chunk."""
        waiting = iter(chunks)
        Path("live").unlink(missing_ok=True)
        with mock.patch.object(LivePipe, "_poll", lambda *_: next(waiting, b"")):
            arguments = "sketch", "-", "-o", "live", "--checkpoint-seconds", "0", *options
            result = invoke(arguments, b"")
        assert result.exit_code != 1, (result.stderr, chunks)
        return result.exit_code
