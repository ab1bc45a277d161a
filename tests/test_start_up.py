"""What a fresh process imports: only what it runs, and whatever a saved object needs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive
from ogive._format import persistent

HEAVY = {
    *("dask", "fsspec", "google.protobuf", "matplotlib", "narwhals", "pandas", "rich", "scipy"),
    *("ogive._boosting", "ogive._tensorflow", "ogive.ops"),
    *("pyarrow.compute", "pyarrow.dataset", "pyarrow.parquet"),
}
COMMAND = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from ogive._cli import main
main()
"""


def fresh(program, *arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(ogive.__file__).parents[1])}
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.check_output(command, env=environment, text=True).split()


@pytest.mark.parametrize(
    ("suffix", "needed"),
    [("parquet", {"pyarrow.parquet"}), ("csv", {"pyarrow.compute"}), ("jsonl", set())],
)
def test_sketching_numbers_imports_no_heavy_module_but_its_reader(tmp_path, suffix, needed):
    path, output, values = tmp_path / f"in.{suffix}", tmp_path / "out", np.arange(20_000) / 2
    if suffix == "parquet":
        pq.write_table(pa.table({"x": values}), path)
    elif suffix == "csv":
        path.write_text("x\n" + "".join(f"{value}\n" for value in values))
    else:
        path.write_text("".join(f'{{"x": {value}}}\n' for value in values))
    ogive.Sketch().save(output)  # which the command opens, to see that it may replace it
    assert HEAVY.intersection(fresh(COMMAND, "sketch", path, "-o", output)) == needed
    assert ogive.load(output).count.tolist() == [len(values)]


def test_a_checkpoint_opens_before_its_class_is_imported(tmp_path):
    ogive.QuantileAccumulator(0, 0.1, 4).save(tmp_path / "saved")
    program = "import sys, ogive; print(type(ogive.load(sys.argv[1])).__name__)"
    assert fresh(program, tmp_path / "saved") == ["QuantileAccumulator"]


def test_a_checkpoint_imports_only_its_own_class(tmp_path):
    classes = [each for name in ogive.__all__ if hasattr(each := getattr(ogive, name), "_kind")]
    assert {each._kind: each.__name__ for each in classes} == persistent._NAMES
    ogive.Sketch().save(tmp_path / "saved")
    program = "import sys, ogive; ogive.load(sys.argv[1]); print('ogive._boosting' in sys.modules)"
    assert fresh(program, tmp_path / "saved") == ["False"]


def test_an_old_address_opens_before_anything_is_imported():
    program = r"import pickle; print(pickle.loads(b'cogive._bins\nBins\n.').__module__)"
    assert fresh(program) == [ogive.Bins.__module__]


def test_names_are_listed_before_they_are_imported():
    assert set(fresh("import ogive; print(*dir(ogive))")) >= set(ogive.__all__)
    assert not hasattr(ogive, "Sketches")


def test_the_users_function_may_import_pandas(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(
        "import pandas\n\n"
        "def error(y, predictions, weights):\n"
        "    return (pandas.Series(y) - predictions).abs().max()\n"
    )
    (tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{i},{i % 7}\n" for i in range(50)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    command = [sys.executable, "-m", "ogive", "train", "a.csv", "--target", "y"]
    for files in (["--update", "m.ogive"], ["b.csv", "--update", "m.ogive"]):
        (tmp_path / "b.csv").write_text("x,y\n1,1\n2,102\n")
        options = [*files, "--metrics", "own:error", "--allow-outliers"]
        subprocess.run([*command, *options], cwd=tmp_path, check=True)
    assert ogive.load(tmp_path / "m.ogive").history["batch_error"][-1] == pytest.approx(100, abs=1)
