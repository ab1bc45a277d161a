"""Text, times and lakes through every command, against the library on the same table."""

import io
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import xgboost
from numpy.testing import assert_array_equal

import ogive


@pytest.fixture
def frame():
    random, size = np.random.default_rng(0), 600
    start = pd.Series(pd.to_datetime(random.integers(0, 10**9, size), unit="s"))
    return pd.DataFrame(
        {
            "fare": random.normal(size=size).round(2),
            "city": pd.Series(random.choice(["Zürich", 'a,"b"', "Oslo"], size)).mask(
                start.index < 9
            ),
            "start": start.mask(start.index % 50 == 0),
            "landed": start.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
            "took": pd.to_timedelta(random.integers(0, 10**6, size), "s"),
        }
    )


def write(frame, name):
    if name.endswith("jsonl"):
        frame.to_json(name, orient="records", lines=True, date_format="iso")
    else:
        getattr(frame, f"to_{name.split('.')[1]}")(
            name, **{"index": False} if "csv" in name else {}
        )


@pytest.mark.parametrize("name", ["in.csv", "in.parquet", "in.jsonl", "in.feather"])
def test_codes_and_predictions_are_the_librarys(shell, small_batches, frame, name):
    write(frame, name)
    notes = shell("sketch", name, "-o", "numeric").stderr
    assert ogive.load("numeric").columns == ["fare"] and notes.count("--all-columns adds it") == 4
    shell("sketch", name, "-o", "all", "--all-columns")
    bins = ogive.Sketch().update(frame).bins()
    assert ogive.load("all").bins() == bins == ogive.Bins.from_json(shell("bins", "all").stdout)
    shell("bucketize", name, "--bins", "all", "-o", "codes.parquet")
    assert_array_equal(pd.read_parquet("codes.parquet"), bins.transform(frame))

    shell("train", name, "--target", "fare", "--all-columns", "--n-trees", 3, "-o", "model")
    expected = ogive.Booster(n_trees=3).fit(frame.drop(columns="fare"), frame["fare"])
    found = pd.read_csv(io.StringIO(shell("predict", name, "--model", "model").stdout))
    np.testing.assert_allclose(found["prediction"], expected.predict(frame), atol=1e-12)


def test_an_update_learns_a_category_that_comes_late(shell):
    Path("1.csv").write_text("shop,note,y\n" + "a,,0\nb,,1\n" * 200)
    shell("train", "1.csv", "--update", "model", "--target", "y", "--all-columns", "--n-trees", 20)
    Path("2.csv").write_text("shop,note,y\n" + "c,sale,9\nb,,1\n" * 2000)
    assert shell("predict", "2.csv", "--model", "model").stdout.count("\n") == 4001
    shell("train", "1.csv", "2.csv", "--update", "model")
    model = ogive.load("model")
    assert model.bins.categories == [["a", "b", "c"], ["sale"]]
    assert model.predict_one(["c", "sale"]) > 4 > model.predict_one(["b", None])
    shell("train", "1.csv", "--update", "model", "--export-xgboost", "model.json")
    served = xgboost.Booster(model_file="model.json").inplace_predict(np.array([[2, 0]]))
    assert served == pytest.approx(model.predict_one(["c", "sale"]))


def test_show(shell):
    table = {
        "city": ["Oslo", "Oslo", "\x1b[2J", None],
        "day": np.array(["2024-03-04", "2024-03-05", "2024-03-09", "NaT"], "M8[D]"),
        "at": [datetime(2024, 3, 4, hour, 0, 1, 5, UTC) for hour in range(4)],
        "took": [timedelta(seconds=each) for each in (-1, 0, 61, 90_000)],
    }
    ogive.Sketch().update(pa.table(table), [3, 3, 2, 1]).save("s")
    rows = [row.split() for row in shell("show", "s", "-q", "0,1").stdout.splitlines()]
    assert rows[1] == ["city", "3", "1", "-", "-", "exact", "Oslo", "75%,", "\\x1b[2J", "25%"]
    assert rows[2][3:5] == ["2024-03-04", "2024-03-09"]
    assert rows[3][3:5] == ["2024-03-04T00:00:01Z", "2024-03-04T03:00:01Z"]
    assert rows[4][3:6] == ["-0:00:01", "1d", "1:00:00"]
    city, day, at, _ = json.loads(shell("show", "s", "--json", "--plot", "s.svg").stdout)["columns"]
    assert city["categories"] == [{"value": "Oslo", "weight": 6}, {"value": "\x1b[2J", "weight": 2}]
    assert (day["kind"], day["zoned"], at["zoned"]) == ("datetime", False, True)
    assert day["min"] == 19_786 * 86_400e6 and "Oslo" in Path("s.svg").read_text()
    ogive.Sketch().update(table["day"]).save("one")
    assert "2024-03-09" in shell("show", "one").stdout


def test_digits_as_categories(shell):
    Path("in.csv").write_text("zip,n\n02134,1\n2134,1\n02134,1\n")
    shell("sketch", "in.csv", "-o", "s", "--categorical", "zip", "--max-categories", 7)
    assert ogive.load("s")["zip"].categories()[0] == ["02134", "2134"]
    assert ogive.load("s").max_categories == 7
    pq.write_table(pa.table({"id": [2**60 + 1, 2**60, 2**60 + 1]}), "in.parquet")
    shell("sketch", "in.parquet", "-o", "s", "--categorical", "id")
    assert ogive.load("s").categories()[0] == [2**60 + 1, 2**60]


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ([5], "holds int64, not text"),
        ([["a"]], "holds list"),
        (["x" * 4097], "row 1, column 'c': a category of 4,097 bytes"),
    ],
)
def test_a_refusal_names_the_column_and_loses_nothing(shell, later, message):
    pq.write_table(pa.table({"c": ["a"]}), "1.parquet")
    pq.write_table(pa.table({"c": later}), "2.parquet")
    shell("sketch", "1.parquet", "-o", "s", "--all-columns")
    before = Path("s").read_bytes()
    line = shell.refuses("sketch", "1.parquet", "2.parquet", "-o", "s", "--resume")
    assert "2.parquet" in line and "'c'" in line and message in line
    assert Path("s").read_bytes() == before


@pytest.mark.parametrize("options", [{"columns": ["far"]}, {"columns": ["list"]}, {"by": "list"}])
def test_an_error_about_a_whole_column_holds_its_file(shell, options):
    far = pa.array([2**62], pa.timestamp("ms"))
    pq.write_table(pa.table({"far": far, "list": [[1]]}), "in.parquet")
    with pytest.raises(ogive.ReadError) as caught:
        ogive.sketch("in.parquet", **options)
    assert caught.value.file == "in.parquet" and caught.value.column in str(options)


def test_sketches_of_other_kinds_do_not_merge(shell):
    ogive.Sketch().update(pa.table({"c": ["a"]})).save("a")
    ogive.Sketch().update(pa.table({"c": [1]})).save("b")
    assert "column 'c' held text" in shell.refuses("merge", "a", "b", "-o", "c")


@pytest.fixture
def lake(shell):
    fields = pa.struct([("low", pa.int64()), ("high", pa.int64())])
    table = pa.table(
        {
            "size": pa.array([(1, 9), None, (3, None), (4, 5)], fields),
            "n": [1, 2, 3, 4],
            "year": [2023, 2023, 2024, 2024],
            "city": ["São Paulo", "a/b=c", None, "São Paulo"],
        }
    )
    keys = {"partitioning": ["year", "city"], "partitioning_flavor": "hive"}
    ds.write_dataset(table, "lake", format="parquet", **keys)


def test_keys_and_fields_are_columns(shell, lake):
    shell("sketch", "lake", "-o", "s")
    assert ogive.load("s").columns == ["n"]
    shell("sketch", "lake", "-o", "s", "--all-columns")
    sketch = ogive.load("s")
    assert sketch.columns == ["size.low", "size.high", "n", "year", "city"]
    assert sketch.missing.tolist() == [1, 2, 0, 0, 1] and sketch["year"].max == 2024
    assert sketch["city"].categories()[0] == ["São Paulo", "a/b=c"]
    for _ in range(2):
        shell("sketch", "lake/year=2024", "-o", "t", "--columns", "size,year", "--resume")
    assert ogive.load("t").min.tolist() == [3, 5, 2024]

    lines = shell("bucketize", "lake", "--bins", "s").stdout.replace('"', "").split()
    assert lines[0] == "size.low,size.high,n,year,city" and "2,0,3,1,0" in lines
    shell("bucketize", "lake", "--bins", "s", "-o", "codes/")
    codes = ds.dataset("codes", partitioning="hive").to_table().sort_by("n").to_pydict()
    assert codes["size.low"] == [0, 255, 1, 2] and codes["year"] == [2023, 2023, 2024, 2024]


def test_files_that_add_or_lack_a_column(shell):
    Path("1.csv").write_text("a,b\n1,2\n")
    Path("2.csv").write_text("a,c\n3,x\n")
    Path("3.csv").write_text("a,d\n4,7\n")
    files, options = ["1.csv", "2.csv", "3.csv"], ["--all-columns", "--allow-absent"]
    assert "--allow-absent" in shell.refuses("sketch", *files, "-o", "whole")
    shell("sketch", *files, "-o", "whole", *options)
    for count in (1, 2, 3):
        shell("sketch", *files[:count], "-o", "grown", "--resume", *options)
        shell("sketch", files[count - 1], "-o", count, "--all-columns")
    assert "--allow-absent" in shell.refuses("merge", 1, 2, 3, "-o", "merged")
    shell("merge", 1, 2, 3, "-o", "merged", "--allow-absent")
    for sketch in map(ogive.load, ["whole", "grown", "merged"]):
        assert (sketch.columns, sketch.missing.tolist()) == ([*"abcd"], [0, 2, 2, 2])
        assert sketch["c"].categories()[0] == ["x"]
    lines = shell("bucketize", *files, "--bins", "whole", "--allow-absent").stdout.split()
    assert lines[1:] == ["0,0,255,255", "1,255,0,255", "2,255,255,0"]


def test_a_column_that_was_passed_over_is_added_with_all_its_cells(shell):
    for day, text in enumerate(["a\n1\n", "a,b\n2,5\n", "a,b\n3,6\n"]):
        Path(f"{day}.csv").write_text(text)
        shell("sketch", f"{day}.csv", "-o", "s", "--resume", *["--allow-absent"] * (day == 2))
    assert (ogive.load("s").columns, ogive.load("s").count.tolist()) == (["a", "b"], [3, 2])


def test_a_column_that_begins_empty_keeps_its_kind_over_a_resume(shell):
    pq.write_table(pa.table({"day": pa.nulls(1, pa.date32())}), "1.parquet")
    Path("2.csv").write_text("day\n2024-03-04\n")
    shell("sketch", "1.parquet", "-o", "s", "--columns", "day")
    shell("sketch", "2.csv", "-o", "s", "--resume")
    assert ogive.load("s")["day"].max == np.datetime64("2024-03-04")


@pytest.mark.parametrize(("a", "b"), [("Oslo", "OSLO"), ("\u00e9", "e\u0301")])
def test_two_spellings_of_a_category_get_a_note(shell, a, b):
    Path("1.csv").write_text(f"c\n{a}\nRome\n", "utf-8")
    Path("2.csv").write_text(f"c\n{b}\n", "utf-8")
    assert shell("sketch", "1.csv", "-o", "s", "--all-columns").stderr == ""
    notes = shell("sketch", "1.csv", "2.csv", "-o", "s", "--all-columns").stderr
    assert f"has both {a!a} and {b!a}" in notes and len(ogive.load("s").categories()[0]) == 3


def test_numbered_categories_are_the_same_in_every_format(shell):
    frame = pd.DataFrame({"engines": [1, 2, 4] * 20, "y": [0, 9, 3] * 20})
    frame.to_csv("ints.csv", index=False)
    frame.astype(float).to_csv("floats.csv", index=False)
    frame.to_parquet("in.parquet")
    frame.to_parquet("lake", partition_cols=["engines"])
    expected = ogive.Booster(categorical="engines").fit(frame[["engines"]], frame["y"])
    for name in ("ints.csv", "floats.csv", "in.parquet", "lake"):
        shell("train", name, "--target", "y", "--categorical", "engines", "-o", "model")
        assert ogive.load("model").bins == expected.bins
        out = shell("predict", "floats.csv", "--model", "model").stdout.split()[1:]
        np.testing.assert_allclose([*map(float, out)], expected.predict(frame))
    model, keyed = ogive.Booster().fit_stream("lake", target="y"), pd.read_parquet("lake")
    np.testing.assert_allclose(model.predict(keyed), keyed["y"], atol=0.01)


def test_a_word_after_numbered_categories(shell, small_batches):
    Path("in.csv").write_text("zip\n" + "2134\n" * 3000 + "02134\n" + "2134\n" * 3000 + "K1A\n")
    result = shell.run("sketch", "in.csv", "-o", "s", "--categorical", "zip")
    assert "'02134' would lose a zero" in result.stderr and result.exit_code
    assert result.stderr.endswith("--categorical zip=text reads it as categories of text\n")
    shell("sketch", "in.csv", "-o", "s", "--categorical", "zip=text")
    assert ogive.load("s").categories()[0] == ["2134", "02134", "K1A"]


def test_true_and_false_in_a_folders_name(shell):
    for key in ("true", "False"):
        Path(f"lake/late={key}").mkdir(parents=True)
        Path(f"lake/late={key}/a.csv").write_text(f"x\n{len(key)}\n")
    late = ogive.sketch("lake")["late"]
    assert (late.kinds, late.min, late.max) == (["number"], 0, 1)


def test_python_takes_the_advice_to_keep_digits_as_text(shell):
    Path("in.csv").write_text("zip,y\n" + "7,1\n8,2\n" * 2)
    assert ogive.sketch("in.csv", categorical=["zip=text"])["zip"].categories()[0] == ["7", "8"]
    ogive.Booster(n_trees=1, categorical=["zip=text"]).fit_stream("in.csv", target="y").save("m")
    assert ogive.load("m").bins.categories == [["7", "8"]]


def test_a_word_among_dates_in_folders_names(shell):
    days = ["2024-01-01", "2024-01-02", "unknown"]
    for day in days:
        Path(f"lake/day={day}").mkdir(parents=True)
        Path(f"lake/day={day}/a.csv").write_text("x\n1\n")
    assert ogive.sketch("lake")["day"].categories()[0] == days
    assert ogive.sketch("lake", na=["unknown"])["day"].max == np.datetime64("2024-01-02")


def test_text_in_a_column_that_was_empty(shell):
    Path("1.csv").write_text("a,b\n1,\n")
    Path("2.csv").write_text("a,b\n2,hi\n")
    shell("sketch", "1.csv", "-o", "s")
    assert "--all-columns" in shell.refuses("sketch", "2.csv", "-o", "s", "--resume")
    shell("sketch", "2.csv", "-o", "s", "--resume", "--all-columns")
    assert ogive.load("s")["b"].categories()[0] == ["hi"]
