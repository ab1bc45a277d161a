"""The fuzzer's targets that read users' files, and the command's own records.

They write in the current folder. Each `run` returns whether the damaged input was accepted.
"""

import csv
import datetime
import decimal
import io
import json
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner
from faults import damage
from faults.specimens import exercise, make_specimens

import ogive
from ogive._base.notes import printable
from ogive._cli.commands import ogive as command
from ogive._cli.learning.progress import Progress
from ogive._input.reading.time_notation import DIRECTIVES, ISO, read_times

N_ROWS = 40
EPOCH, MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
CELLS = ["", " ", "NA", "-", "true", "1e999", "-0", "1,5", "1.234,5", "0x1f", "007", "9" * 400]
CELLS += [
    "inf",
    "1e-999",
    "\u0663",
    "\u22121",
    "5%",
    '"',
    "'",
    "\0",
    "\r",
    "\n",
    "#",
    "\ufeff",
    "é",
]
CELLS += ["2024-02-30", "0000-00-00", "9999-12-31 23:59:59-23:59", "03/04/2024", "3 Mar 24 1:05 pm"]
CELLS += ["24:00", "-1 days +23:59:59", "P999999999999999999W", "PT1.5S", "%", "x", "size.low", "="]
CELLS += ["Total", "\x1b[2J", "%ff", "%00", "__HIVE_DEFAULT_PARTITION__", str(2**63), "\u0130"]
READING = [
    *(["--all-columns"] for _ in range(6)),
    *(["--" + name] for name in ("allow-absent", "no-header", "header", "keep-blank-rows")),
    *(["--" + name, "1"] for name in ("skip", "skip-footer", "na", "not-na")),
    *(["--encoding", name] for name in ("utf-16", "cp1252", "shift_jis")),
    *(["--format", name] for name in ("csv", "jsonl", "arrow", "parquet")),
    *(["--date-format", form] for form in ("%d/%m/%Y", "at=iso", "y=%Y", "tag=%d %b %y")),
    ["--decimal", ",", "--thousands", "."],
    ["--delimiter", ";"],
]
SKETCHING = [[], [], [], ["--by", "tag,at"], ["--weight", "y"], ["--categorical", "x,y"]]
TRAINING = "--target", "y", "--n-trees", "1", "--max-depth", "2"
# Words of Python, NumPy and Arrow, which tell a user nothing unless a file is named before them.
FOREIGN = re.compile(
    "codec can't|invalid literal|could not convert|Failed to parse|Unsupported cast|no kernel|"
    "out of memory|malloc|unpack \\(|argument|zero-size|Invalid |embedded null|Could not|sequence"
)
EXPLAINED = re.compile("cannot be read: |is not JSON: |not TOML in UTF-8: |was altered")


def invoke(arguments, stdin=None):
    return CliRunner().invoke(command, arguments, stdin, catch_exceptions=False)


def run_command(*arguments, stdin=None):
    """Return the output, or None after one line of error."""
    result = invoke(arguments, stdin)
    if not result.exit_code:
        return result.stdout_bytes
    check_error(result)
    return None


def check_error(result):
    """Return the one line of error, which must be printable and in ogive's own words."""
    line = result.stderr.removesuffix("\n").rpartition("\n")[2]
    assert line.startswith("Error: ") and printable(line) == line, result.stderr
    assert EXPLAINED.search(line) or not FOREIGN.search(line), line
    return line


def emptied(name):
    shutil.rmtree(name, ignore_errors=True)
    Path(name).mkdir()
    return Path(name)


def make_records(first=0):
    return [
        {
            "x": row * 7 % 11 / 4,
            "y": row % 2,
            "tag": ["a", "b, c", "é", None][row % 4],
            "at": EPOCH + datetime.timedelta(19_000 + row, 61 * row),
            "wait": datetime.timedelta(row % 3, 90 * row),
            "size": {"low": row, "unit": {"name": "cm"}},
        }
        for row in range(first, first + N_ROWS)
    ]


def as_csv(records, **style):
    writer = csv.writer(text := io.StringIO(), **style)
    writer.writerows([[*records[0]], *(each.values() for each in records)])
    return text.getvalue().encode(errors="surrogatepass")


def as_json_lines(records):
    return "".join(json.dumps(each, default=str) + "\n" for each in records).encode()


def as_typed(rng, suffix):
    table = pa.Table.from_pylist(make_records())
    tags, odd = table["tag"], np.resize(rng.choices(damage.INTEGERS, k=2), N_ROWS)
    columns = [tags.dictionary_encode(), tags.cast(pa.large_string()), tags.cast(pa.binary())]
    columns += [pa.array(odd).view(each) for each in (pa.timestamp("s", "UTC"), pa.duration("s"))]
    columns += [pa.array(odd).view(each) for each in (pa.date64(), pa.uint64(), pa.time64("us"))]
    columns += [pa.nulls(N_ROWS), pa.array([[1]] * N_ROWS), pa.array(odd > 0), table["size"]]
    columns += [pa.array([decimal.Decimal("1.25")] * N_ROWS), pa.array(np.ones(N_ROWS, "f2"))]
    columns += [pa.array(np.resize(rng.choices(CELLS, k=2), N_ROWS).tolist())]
    place = rng.randrange(table.num_columns)
    table = table.set_column(place, table.column_names[place], rng.choice(columns))
    sink = io.BytesIO()
    if suffix == "parquet":
        try:
            pq.write_table(table, sink, 25, compression="none", store_schema=rng.random() < 0.5)
        except pa.ArrowInvalid:  # Parquet has no seconds, and these overflow as milliseconds
            return as_typed(rng, suffix)
    else:
        begin = pa.ipc.new_file if suffix == "arrow" else pa.ipc.new_stream
        with begin(sink, table.schema) as writer:
            writer.write_table(table, 25)
    return sink.getvalue()


class Tables:
    """Files of every format, packed or not, under partitions or on stdin, into every command."""

    def __init__(self):
        Path("good.jsonl").write_bytes(as_json_lines(make_records(100)))
        assert run_command("sketch", "good.jsonl", "--all-columns", "-o", "sketch")
        assert run_command("train", "good.jsonl", "--all-columns", *TRAINING, "-o", "model")

    def run(self, rng):
        suffix = rng.choice(["csv", "csv", "jsonl", "jsonl", "parquet", "arrow", "arrows"])
        data, folder = self.damaged(rng, suffix), emptied("case")
        if rng.random() < 0.3:
            names = [f"{rng.choice(['key', 'x', 'at', *CELLS])}={rng.choice(CELLS)}", "day=\udcff"]
            folder /= rng.choices(names, [9, 1])[0].replace("\0", "")[:100]
            folder.mkdir(parents=True)
        path = folder / f"rows.{rng.choices([suffix, 'data'], [9, 1])[0]}"
        if rng.random() < 0.1:
            path = path.with_name(path.name + rng.choice([".gz", ".bz2", ".zst", ".lz4"]))
        with pa.output_stream(path.open("wb"), self.codec(path)) as stream:
            stream.write(data)
        if self.codec(path) and rng.random() < 0.5:
            path.write_bytes(damage.damage_bytes(rng, path.read_bytes()))
        options = [word for each in rng.sample(READING, rng.choice([0, 1, 2])) for word in each]
        if rng.random() < 0.5:
            return self.sketch(rng, path, data, options)
        files = rng.choice([[str(path)], [str(path)], ["-"], ["good.jsonl", str(path)]])
        shutil.copy("model", "case/model")
        shutil.copy("sketch", "case/sketch")
        form = "--output-format", rng.choice(["csv", "jsonl", "parquet", "arrows"])
        name, *others = rng.choice(
            [
                ["bucketize", "--bins", "sketch", *form],
                ["predict", "--model", "model", "--keep", "tag,at", *form],
                ["train", "-o", "case/new", *TRAINING, *rng.choice([[], ["--objective=softmax"]])],
                ["train", "--update", "case/model"],
                ["sketch", "--resume", "-o", "case/sketch"],
                ["compare", *["sketch"] * (len(files) == 1)],
            ]
        )
        if name in ("bucketize", "predict"):
            options = [word for word in options if word != "--all-columns"]
        return run_command(name, *others, *files, *options, stdin=data) is not None

    @staticmethod
    def codec(path):
        return {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}.get(path.suffix)

    @staticmethod
    def damaged(rng, suffix):
        records = make_records()
        for _ in range(rng.choice([0, 1, 1, 3])):
            name, cell = rng.choice([*records[0], rng.choice(CELLS)]), rng.choice(CELLS)
            cell = rng.choice([cell, cell, rng.choice(damage.VALUES), {cell: 1}])
            for record in rng.sample(records, rng.choice([1, 1, N_ROWS])):
                record[name] = cell
        if suffix == "csv":
            data = as_csv(records, delimiter=rng.choice(",,,;\t|"), quoting=rng.randrange(2))
        elif suffix == "jsonl":
            data = as_json_lines(records)
        else:
            data = as_typed(rng, suffix)
        for _ in range(rng.choice([0, 0, 1, 1, 3])):
            data = damage.damage_bytes(rng, data, in_place=suffix not in ("csv", "jsonl"))
        return data

    @staticmethod
    def sketch(rng, path, data, options):
        """A pipe must give what a file does, and JSON what Python's parser finds in it."""
        options = [*options, *rng.choice(SKETCHING)]
        if not run_command("sketch", str(path), *options, "-o", "case/one"):
            return False
        assert run_command("show", "case/one", *rng.choice([[], ["--json"]]))
        sketch = ogive.load("case/one")
        if path.name == "rows.data" and path.parent.name == "case":
            assert run_command("sketch", "-", *options, "-o", "case/two", stdin=data)
            assert run_command("show", "case/one") == run_command("show", "case/two")
        if path.name == "rows.jsonl" and options in ([], ["--all-columns"]):
            lines = [json.loads(line) for line in data.split(b"\n") if line.strip()]
            assert (sketch.count + sketch.missing == len(lines)).all()
            cells = [line.get("x") for line in lines]
            if all(type(cell) is float and cell == cell for cell in cells):
                assert sketch["x"].quantile([0, 1]).tolist() == [min(cells), max(cells)]
        return True


class Times:
    """Whatever both ogive and Python read as a time, they must read alike."""

    FORMATS = "%d/%m/%Y", "%b %d, %y %I:%M %p", "%Y-%j %H:%M:%S.%f%z", "%Y%m%d", "%a %d %B %Y %H"

    def run(self, rng):
        form = rng.choice([ISO, ISO, rng.choice(self.FORMATS), self.invented(rng)])
        cells = [self.spelled(rng, form) for _ in range(30)]
        try:
            micros, kinds = read_times(pa.array([text for text, _ in cells]), form)
        except ValueError as error:
            assert str(error).startswith("the date format"), error
            return False
        for (text, truth), found, kind in zip(cells, micros.tolist(), kinds, strict=True):
            if truth is not None:
                assert kind and found == truth, (text, form)
            elif kind and (form in self.FORMATS or form == ISO):
                assert self.by_python(text, form) in (None, found), (text, form)
        table = as_csv([{"at": text} for text, _ in cells[: rng.choice([1, 3, 30])]])
        options = rng.choice([[], [f"--date-format=at={form}"]])
        return bool(run_command("sketch", "-", "--all-columns", *options, "-o", "-", stdin=table))

    @staticmethod
    def invented(rng):
        parts = [*(f"%{letter}" for letter in [*DIRECTIVES, *"FTRDq"]), *"-/ .%(\\[é\t", "%-d"]
        return "".join(["%Y", *rng.choices(parts, k=rng.randrange(5))])

    def spelled(self, rng, form):
        """Some text, and its microseconds if they are known."""
        span = rng.randrange(-(10**16), 10**17) // 10 ** rng.randrange(9) * MICROSECOND
        zone = datetime.timezone(datetime.timedelta(minutes=rng.randint(-1439, 1439)))
        moment, truth = (EPOCH + span).replace(tzinfo=rng.choice([zone, None])), None
        if form != ISO:
            text = moment.strftime(form)
        elif rng.random() < 0.3:
            text = rng.choice([str(span), f"P{span.days}DT{span.seconds}.{span.microseconds:06}S"])
            truth = span // MICROSECOND
        else:
            truth = self.by_python(text := moment.isoformat(rng.choice("T ")), form)
        if rng.random() < 0.3:
            start = rng.randrange(len(text) + 1)
            patch = rng.choice([*"0123456789" * 4, *"-+:., TZ", "9" * 17, *CELLS])
            return text[:start] + patch + text[start + rng.randrange(3) :], None
        return text, truth

    @staticmethod
    def by_python(text, form):
        try:
            if form != ISO:
                moment = datetime.datetime.strptime(text, form)
            elif re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", text):  # Python takes any sign for the T
                moment = datetime.datetime.fromisoformat(text)
            else:
                return None
        except ValueError:
            return None
        span = moment.replace(tzinfo=None) - EPOCH - (moment.utcoffset() or datetime.timedelta())
        return span // MICROSECOND


class Records:
    """What the command wrote for itself: bins, counted files, stopped runs, a folder's record."""

    def __init__(self):
        bins = (each for each in make_specimens().values() if isinstance(each, ogive.Bins))
        self.bins = [json.loads(each.to_json()) for each in bins]
        for day in (1, 2):
            Path(f"lake/day={day}").mkdir(parents=True)
            Path(f"lake/day={day}/rows.csv").write_bytes(as_csv(make_records(100 * day)))
        shutil.copy("lake/day=1/rows.csv", "lake/day=1/copy.csv")
        first = "lake/day=1/rows.csv", "--all-columns", "--na", "?", "--exclude", "size"
        classes = "--target", "tag", "--objective", "softmax", "--drop-missing-target"
        assert run_command("sketch", *first, "--weight", "x", "-o", "sketch")
        assert run_command("sketch", *first, "--by", "y", "-o", "groups")
        assert run_command("train", *first, *classes, "--n-trees", "1", "--update", "model")
        assert run_command("train", *first, *TRAINING, "-o", "plain", "--export-serving", "serving")
        assert run_command("bucketize", "lake", "--bins", "sketch", "-o", "codes/")
        self.record = Path(".codes.ogive").read_bytes()
        self.update = "train", "lake/day=2", "--update", "model", "-o", "case/new"
        self.stopped = self.stopped_update()

    def stopped_update(self):
        saved, save = [], Progress.save

        def keep(progress, *state):
            save(progress, *state)
            saved.append(progress.path.read_bytes())

        emptied("case")
        Path("lake/day=2/more.csv").write_bytes(as_csv(make_records(300)))
        with mock.patch.object(Progress, "save", keep):
            assert run_command(*self.update, "--checkpoint-seconds", "0")
        return saved[0]

    def run(self, rng):
        emptied("case")
        return rng.choices([self.read_bins, self.go_on, self.mirror], [2, 6, 1])[0](rng)

    def read_bins(self, rng):
        text = json.dumps(damage.damage_json(rng, rng.choice(self.bins))).encode()
        try:
            bins = ogive.Bins.from_json(rng.choice([text, text, damage.damage_bytes(rng, text)]))
        except ValueError:
            return False
        exercise(bins)
        return True

    def go_on(self, rng):
        name = rng.choice(["sketch", "sketch", "groups", "model", "model", "serving", "stopped"])
        saved = ogive.from_bytes(self.stopped) if name == "stopped" else ogive.load(name)
        key = rng.choice(list(saved.metadata))
        saved.metadata[key] = damage.damage_json(rng, saved.metadata[key])
        saved.save("case/new.updating" if name == "stopped" else "case/old")
        if name == "stopped":
            commands = [self.update]
        elif isinstance(saved, ogive.Booster):
            commands = [
                ["train", "lake", "--update", "case/old", "--export-serving", "case/new"],
                ["predict", "lake", "--model", "case/old"],
            ]
        else:
            commands = [
                *[["sketch", "lake", "--resume", "-o", "case/old"]] * 3,
                [
                    "merge",
                    "case/old",
                    name,
                    "-o",
                    "case/new",
                    *rng.choice([[], ["--gone", "keep"]]),
                ],
                ["bucketize", "lake", "--bins", "case/old"],
                ["compare", "case/old", "lake"],
                ["bins", "case/old"],
            ]
        return run_command(*rng.choice(commands)) is not None

    def mirror(self, rng):
        """Whatever its record says, a run that succeeds leaves every file right."""
        header, *lines = self.record.splitlines(keepends=True)
        place = rng.randrange(len(lines))
        lines[place] = (
            json.dumps(damage.damage_json(rng, json.loads(lines[place]))).encode() + b"\n"
        )
        text = rng.choices([b"".join(lines), damage.damage_bytes(rng, b"".join(lines))], [4, 1])[0]
        shutil.copytree("codes", "case/codes")
        Path("case/.codes.ogive").write_bytes(header + text)
        if not run_command("bucketize", "lake", "--bins", "sketch", "-o", "case/codes", "--resume"):
            return False
        for path in Path("codes").rglob("*.csv"):
            assert Path("case", path).read_bytes() == path.read_bytes()
        return True
