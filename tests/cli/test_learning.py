import io
import shlex
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost

import ogive
from ogive._boosting.growing.grower import Grower
from ogive._boosting.settings import Tuning

QUICK = "--n-trees", 12, "--learning-rate", 0.5, "--max-depth", 3
LOGISTIC = "--objective", "logistic"


@pytest.fixture
def frame(shell, small_batches):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 2)).round(2), columns=["a", "b"])
    frame["y"] = 3 * frame.a + (frame.b > 0)
    frame["w"] = random.integers(0, 4, 600)
    frame["size"] = np.select([frame.a < -0.5, frame.a < 0.5], ["small", "medium"], "large")
    frame["sign"] = np.where(frame.b > 0, 1, -1)
    frame["id"] = [f"r{row}" for row in range(600)]
    frame.to_csv("in.csv", index=False)
    return frame


def train(shell, target, *options):
    return shell.run(
        "train", "in.csv", "--target", target, "--columns", "a,b", "-o", "m", *QUICK, *options
    )


def predict(shell, *options):
    return pd.read_csv(io.StringIO(shell("predict", "in.csv", "--model", "m", *options).stdout))


def test_regression_agrees_with_the_library_and_with_xgboost(shell, frame):
    result = train(shell, "y", "--weight", "w", "--export-xgboost", "m.json")
    assert result.stdout.startswith("m: 12 rounds on 600 rows")
    X = frame[["a", "b"]]
    model = ogive.Booster(n_trees=12, learning_rate=0.5, max_depth=3).fit(X, frame.y, frame.w)
    frame[["id", "b", "a"]].to_csv("in.csv", index=False)
    predicted = predict(shell, "--keep", "id")
    assert predicted.columns.tolist() == ["id", "prediction"]
    assert predicted.id.tolist() == frame.id.tolist()
    np.testing.assert_allclose(predicted.prediction, model.predict(X), atol=1e-6)
    exported = xgboost.Booster(model_file="m.json").predict(xgboost.DMatrix(X))
    np.testing.assert_allclose(exported, model.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("target", "objective", "classes"),
    [("size", "softmax", ["large", "medium", "small"]), ("sign", "logistic", [1])],
)
def test_classes_come_back_as_they_were_written(shell, frame, target, objective, classes):
    assert train(shell, target, "--objective", objective).exit_code == 0
    predicted, raw = predict(shell), predict(shell, "--raw")
    assert predicted.columns.tolist() == ["prediction", *(f"probability_{c}" for c in classes)]
    assert raw.columns.tolist() == ["prediction", *(f"score_{each}" for each in classes)]
    assert predicted.prediction.tolist() == raw.prediction.tolist() == frame[target].tolist()
    for each in classes:
        assert ((predicted[f"probability_{each}"] > 0.5) == (frame[target] == each)).all()


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--objective quantile --quantile 0.8", {"objective": "quantile", "quantile": 0.8}),
        ("--objective absolute_error", {"objective": "absolute_error"}),
        ("--objective poisson", {"objective": "poisson"}),
        ("--objective logistic", {"objective": "logistic"}),
        ("--monotone a=-1,b=+1", {"monotone": {"a": -1, "b": 1}}),
    ],
)
def test_objectives_and_constraints_are_the_librarys(shell, frame, options, settings):
    frame.assign(share=(y := (frame.y.rank() // 60) / 16)).to_csv("in.csv", index=False)
    assert train(shell, "share", *options.split()).exit_code == 0
    X = frame[["a", "b"]]
    model = ogive.Booster(n_trees=12, learning_rate=0.5, max_depth=3, **settings).fit(X, y)
    found = predict(shell, "--n-rounds", 5).iloc[:, -1]
    np.testing.assert_allclose(found, model.predict(X, n_rounds=5), atol=1e-9)
    frame.assign(share=y / 2)[::-1].to_csv("more.csv", index=False)
    shell("train", "more.csv", "--update", "m", *options.split())
    model.update(X[::-1], y[::-1] / 2)
    np.testing.assert_allclose(predict(shell).iloc[:, -1], model.predict(X), atol=1e-9)
    for other in (["--monotone", "a=1"], ["--quantile", 0.1]):
        assert "--update cannot change" in shell.refuses("train", "in.csv", "--update", "m", *other)


def test_every_feature_at_once_is_the_librarys(shell, frame):
    shape = {"max_leaves": 5, "min_child_rows": 9, "subsample": 0.8, "column_sample": 0.7}
    shape |= {"random_cuts": 0.5, "smoothing": 8.0}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in shape.items()]
    options += ["--objective=absolute_error", "--monotone=b=1", "--categorical=w", "--replay=600"]
    X, y = frame[["b", "w", "size"]], frame.y + frame.w % 2
    X.assign(y=y).to_csv("in.csv", index=False)
    shell("train", "in.csv", "--target=y", "--columns=b,w,size", "-o", "m", *QUICK, *options)
    shape |= {"n_trees": 12, "learning_rate": 0.5, "max_depth": 3, "replay": 600}
    model = ogive.Booster("absolute_error", monotone={"b": 1}, categorical=["w"], **shape).fit(X, y)
    assert model.importances["w"] > 0 and model.importances["size"] > 0
    np.testing.assert_allclose(predict(shell).prediction, model.predict(X), atol=1e-9)
    X.assign(y=y + 1)[::-1].to_csv("more.csv", index=False)
    shell("train", "more.csv", "--update", "m")
    model.update(X[::-1], y[::-1] + 1)
    np.testing.assert_allclose(predict(shell).prediction, model.predict(X), atol=1e-9)


def test_rows_without_a_target(shell, frame):
    frame.loc[[400, 500], ["y", "w"]] = np.nan
    frame.to_csv("in.csv", index=False)
    assert "row 402, column 'y'" in train(shell, "y").stderr
    result = train(shell, "y", "--drop-missing-target", "--weight", "w")
    assert "on 598 rows" in result.stdout
    assert "Left out 2 rows" in result.stderr
    assert len(predict(shell)) == 600


def test_an_interrupted_run_resumes_to_the_same_model(shell, frame, monkeypatch):
    train(shell, "size", "--objective", "softmax")
    whole = Path("m").read_bytes()
    Path("m").unlink()
    grow, calls = Grower.grow, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 16:
            raise KeyboardInterrupt
        return grow(*arguments)

    monkeypatch.setattr(Grower, "grow", interrupted)
    assert train(shell, "size", "--objective", "softmax").exit_code == 130
    assert not Path("m").exists()
    assert "--resume" in train(shell, "size", "--objective", "softmax").stderr
    train(shell, "size", "--objective", "softmax", "--resume")
    assert len(calls) == 3 * 12 + 1
    assert Path("m").read_bytes() == whole
    assert not Path("m.partial").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target size", "--objective softmax"),
        ("--target size --objective logistic", "more than 2"),
        ("--target why", "no column 'why'"),
        ("--target y --columns a,y", "includes the target"),
        ("--target y --weight sign", "the weight is -1"),
        ("--target y --max-depth 0", "max_depth"),
        ("--target y --objective quantile", "needs a quantile"),
        ("--target y --objective poisson", "row 4, column 'y': --objective poisson takes"),
        ("--target y --monotone a", "give NAME=1 or NAME=-1, not 'a'"),
        ("--target y --monotone a=1,a=-1", "both directions"),
        ("--target y --monotone c=1", "there is no column 'c'"),
    ],
)
def test_a_mistake_is_one_line(shell, frame, options, cause):
    assert cause in shell.refuses("train", "in.csv", "-o", "m", *options.split())
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize("field", fields(Tuning), ids=lambda field: field.name)
def test_every_setting_is_an_option(shell, frame, field):
    value = 0.25 if "float" in str(field.type) else 7
    assert train(shell, "y", "--" + field.name.replace("_", "-"), value).exit_code == 0
    assert getattr(ogive.load("m"), field.name) == value


def test_a_name_that_xgboost_cannot_take_is_refused_before_training(shell, frame, monkeypatch):
    frame.rename(columns={"b": "b[0]", "w": "w < 1, or so"}).to_csv("in.csv", index=False)
    arguments = "train", "in.csv", "--target", "y", "-o", "m", "--export-xgboost", "m.json", *QUICK
    with monkeypatch.context() as patch:
        patch.delattr(ogive.Booster, "fit_stream")
        cause, _, advice = shell.refuses(*arguments).partition(", or pass ")
        assert "--" not in shell.refuses(*arguments, "--columns", "b[0]")
    assert "'[' in the name of column 'b[0]'" in cause
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
    shell(*arguments, *shlex.split(advice))
    assert xgboost.Booster(model_file="m.json").feature_names == ["a", "sign"]


def test_predict_needs_a_model_and_its_columns(shell, frame):
    shell("sketch", "in.csv", "-o", "s")
    assert "holds a Sketch, not a Booster" in shell.refuses("predict", "in.csv", "--model", "s")
    train(shell, "y")
    frame[["a"]].to_csv("in.csv", index=False)
    assert "no column 'b'" in shell.refuses("predict", "in.csv", "--model", "m")


def test_a_pandas_index_is_not_a_feature(shell, frame):
    frame[["a", "b", "y"]].sort_values("y").to_parquet("in.parquet")
    result = shell("train", "in.parquet", "--target", "y", "-o", "m", *QUICK)
    assert "Skipped column '__index_level_0__': a pandas index" in result.stderr
    assert ogive.load("m").columns == ["a", "b"]


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("", "column1"),
        ('""', "column1"),
        ("Unnamed: 0", "Unnamed: 0"),
        ("Unnamed: 0.1", "Unnamed: 0.1"),
        ("...1", "...1"),
    ],
)
def test_an_unnamed_index_is_not_a_feature(shell, frame, header, name):
    Path("in.csv").write_text(header + frame[["a", "b", "y"]].to_csv())
    arguments = "train", "in.csv", "--target", "y", "-o", "m", *QUICK
    assert f"Skipped column {name!r}: a" in shell(*arguments).stderr
    assert ogive.load("m").columns == ["a", "b"]
    shell(*arguments, "--columns", f"{name},a")
    assert ogive.load("m").columns == [name, "a"]


def test_a_resumed_run_keeps_the_columns_it_began_with(shell, frame, monkeypatch):
    Path("in.csv").write_text(frame[["a", "y"]].to_csv().replace("\n", ",\n"))
    arguments = "train", "in.csv", "--target", "y", "-o", "m", *QUICK
    grow, calls = Grower.grow, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return grow(*arguments)

    monkeypatch.setattr(Grower, "grow", interrupted)
    assert shell.run(*arguments, "--columns", "column1,a,column4").exit_code == 130
    shell(*arguments, "--resume")
    assert len(calls) == 12 + 1
    assert ogive.load("m").columns == ["column1", "a", "column4"]
    assert len(predict(shell)) == 600


@pytest.mark.parametrize(
    ("classes", "objective"),
    [
        (["None", "Mild", "Severe"], "softmax"),
        (["None", "Mild"], "logistic"),
        (["NA", "EU", "AS"], "logistic"),
        (["None", "1", "2"], "softmax"),
    ],
)
def test_a_class_that_reads_as_missing_is_named_and_can_be_kept(shell, classes, objective):
    rows = [f"{row % len(classes)},NA,{classes[row % len(classes)]}\n" for row in range(60)]
    Path("in.csv").write_text("a,b,y\n" + "".join(rows))
    for more in ([], ["--drop-missing-target"]):
        said = train(shell, "y", "--objective", objective, *more).stderr
        advice = said.partition(f"{classes[0]!r} is read as missing, but ")[2]
        options = advice.partition(" keeps it")[0].split()
        assert options[:2] == ["--not-na", classes[0]]
        assert "on 60 rows" in train(shell, "y", "--objective", objective, *more, *options).stdout
        lines = shell("predict", "in.csv", "--model", "m").stdout.splitlines()
        assert [line.split(",")[0] for line in lines[1 : 1 + len(classes)]] == classes


@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int32(), pa.string())])
def test_typed_text_is_names_even_if_it_reads_as_numbers(shell, kind):
    names = ["02134", "1.10", "1.1"] * 20
    pq.write_table(pa.table({"a": [0, 1, 2] * 20, "y": pa.array(names, kind)}), "in.parquet")
    shell("train", "in.parquet", "--target", "y", "--objective", "softmax", "-o", "m", *QUICK)
    shell("predict", "in.parquet", "--model", "m", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["prediction"].to_pylist() == names


def test_typed_text_of_digits_sorts_as_numbers(shell):
    pq.write_table(pa.table({"a": [0, 1] * 30, "y": ["10", "9"] * 30}), "in.parquet")
    shell("train", "in.parquet", "--target", "y", *LOGISTIC, "-o", "m", *QUICK)
    shell("predict", "in.parquet", "--model", "m", "-o", "out.parquet")
    assert (pq.read_table("out.parquet")["probability_10"].to_numpy()[::2] > 0.5).all()


def test_words_for_missing_pass_to_predict_and_bucketize(shell):
    Path("in.csv").write_text("a,b,y\n" + "-999,0,9\n1,0,1\n2,0,9\n" * 10)
    train(shell, "y", "--na", -999, "--export-serving", "serving")
    shell("train", "in.csv", "--target", "y", "--update", "serving", "-o", "updated")
    shell("sketch", "in.csv", "--columns", "a", "--na", -999, "-o", "s")
    Path("new.csv").write_text("a,b\n-999,0\n,0\n?,0\n1,0\n")
    for command in (
        *(("predict", "--model", name) for name in ("m", "serving", "updated")),
        ("bucketize", "--bins", "s"),
    ):
        _, sentinel, empty, word, one = shell(*command, "new.csv", "--na", "?").stdout.split()
        assert sentinel == empty == word != one
    advice = shell("bins", "s", "-o", "b.json").stderr.partition("hold ")[2].partition(";")[0]
    codes = shell("bucketize", "in.csv", "--bins", "b.json", *advice.split()).stdout
    assert codes.split()[1] == "255,0,9"


def test_a_serving_copy_reads_a_decimal_comma(shell):
    Path("in.csv").write_text("a;y\n" + "1.000,5;0\n2.001,5;1\n" * 10)
    notation = "--thousands", ".", "--decimal", ","
    shell("train", "in.csv", "--target", "y", *notation, "-o", "m", "--export-serving", "serving")
    own, served = (shell("predict", "in.csv", "--model", m, *notation) for m in ("m", "serving"))
    assert own.stdout == served.stdout and len({*served.stdout.split()}) == 3


def test_a_point_that_marked_thousands_still_does(shell):
    Path("in.csv").write_text("a;b\n1.000;1\n2.000;1\n")
    notation = "--decimal", ",", "--thousands", "."
    shell("sketch", "in.csv", "-o", "s", *notation)
    for options, codes in [((), "0 1"), (notation, "0 1"), (("--decimal", "."), "0 0")]:
        result = shell("bucketize", "in.csv", "--bins", "s", *options)
        assert (result.stderr, [row[0] for row in result.stdout.split()[1:]]) == ("", codes.split())


@pytest.mark.parametrize("kind", ["string_view", "float16", "decimal32", "decimal256"])
def test_rows_of_any_type_can_be_left_out(shell, kind):
    if not hasattr(pa, kind):
        pytest.skip("this PyArrow lacks the type")
    cells = pa.array(["1", "2", "3", None]).cast(pa.float32() if kind == "float16" else pa.string())
    try:
        cells = cells.cast(getattr(pa, kind)(*([5, 2] if "decimal" in kind else [])))
        pq.write_table(pa.table({"a": cells, "y": cells, "w": cells}), "in.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip("this PyArrow cannot write the type")
    options = "--target", "y", "--weight", "w", "--drop-missing-target"
    assert "on 3 rows" in shell("train", "in.parquet", "-o", "m", *options).stdout


def test_two_chances_are_classes_and_say_so(shell, frame):
    frame.assign(y=np.where(frame.a > 0, 0.7, 0.2)).to_csv("in.csv", index=False)
    assert "0.2 and 0.7, so they are read as two classes" in train(shell, "y", *LOGISTIC).stderr


def test_a_model_of_0_and_1_goes_on_with_chances(shell, frame):
    X, chances = frame[["a", "b"]], 1 / (1 + np.exp(-frame.a)).round(2)
    X.assign(y=(frame.a > 0) * 1).to_parquet("hard.parquet")
    X.assign(y=chances)[::-1].to_parquet("soft.parquet")
    shell("train", "hard.parquet", "--target", "y", "--update", "m", *LOGISTIC, *QUICK)
    expected = ogive.load("m").update(X[::-1], chances[::-1])
    shell("train", "soft.parquet", "--update", "m")
    np.testing.assert_allclose(ogive.load("m").predict(X), expected.predict(X))


def test_a_constraint_names_the_class_that_it_applies_to(shell, frame):
    frame.assign(y=np.where(frame.a > 0, "ok", "late")).to_csv("in.csv", index=False)
    assert "the chance of 'ok'" in train(shell, "y", *LOGISTIC, "--monotone", "a=1").stderr


@pytest.mark.parametrize("cell", [[1], {"low": 1}])
def test_a_nested_target_is_refused(shell, frame, cell):
    frame.assign(y=[cell] * len(frame)).to_parquet("in.parquet")
    line = shell.refuses("train", "in.parquet", "--target=y", "--objective=softmax", "-o", "m")
    assert "'y' holds lists or objects" in line


def test_a_target_out_of_range_is_placed(shell, frame):
    frame.assign(y=np.where(frame.index == 7, -2, 1)).to_csv("in.csv", index=False)
    line = shell.refuses("train", "in.csv", "--target", "y", "--objective", "poisson", "-o", "m")
    assert all(part in line for part in ("in.csv", "'y'", "from 0 to inf, not -2"))


def test_a_word_for_missing_that_the_model_knows_is_a_category(shell):
    frame = pd.DataFrame({"region": ["NA", "EU", "None", None, " US"] * 20, "id": 1})
    model = ogive.Booster().fit(frame, [1, 5, 20, 12, 9] * 20)
    model.save("m")
    frame[:4].to_csv("in.csv", index=False)
    np.testing.assert_allclose(predict(shell).prediction, [1, 5, 20, 12], atol=0.1)
    np.testing.assert_allclose(predict(shell, "--na", "NA").prediction, [12, 5, 20, 12], atol=0.1)
    assert "knows ' US'" in shell("predict", "in.csv", "--model", "m").stderr
    frame.to_parquet("in.parquet")
    frame.to_json("in.jsonl", orient="records", lines=True)
    for untrimmed in ("in.parquet", "in.jsonl"):
        result = shell("predict", untrimmed, "--model", "m")
        assert "knows" not in result.stderr
        assert float(result.stdout.split()[-1]) == pytest.approx(9, abs=0.1)


def test_such_a_word_stays_missing_in_the_other_columns(shell):
    frame = pd.DataFrame({"region": ["NA", "EU"] * 60, "kind": ["a", "b", None] * 40})
    y = 10 * (frame.region == "NA") + 100 * frame.kind.isna()
    model = ogive.Booster().update(frame, y)
    model.save("m")
    frame.assign(y=y + 1).to_csv("in.csv", index=False, na_rep="NA")
    np.testing.assert_allclose(predict(shell).prediction, model.predict(frame))

    Path("bins.json").write_text(model.bins.to_json())
    shell("bucketize", "in.csv", "--bins", "bins.json", "-o", "codes.csv")
    codes = pd.read_csv("codes.csv")[["region", "kind"]]
    np.testing.assert_array_equal(codes, model.bins.transform(frame))

    shell("train", "in.csv", "--target", "y", "--update", "m")
    expected = model.update(frame, y + 1).predict(frame)
    np.testing.assert_allclose(ogive.load("m").predict(frame), expected)
