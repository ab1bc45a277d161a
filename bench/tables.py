"""Text columns and single rows, beside their peers. Usage: tables.py [text] [serving] [diamonds]"""

import bisect
import importlib.metadata
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xgboost
from boosters import lightgbm_settings, make_labels, xgboost_settings
from harness import best_time, make_table, print_table
from sklearn.preprocessing import OrdinalEncoder

import ogive

N_ROWS = 10_000_000
COLUMNS = {  # the distinct values, and how one is spelled
    "200 codes of 3 letters": (200, "{:03x}"),
    "1,000 names of 20 letters": (1000, "station number {:05}"),
    "1M identifiers, Zipf": (1_000_000, "{:012x}"),
}


def make_text(n_values: int, spelling: str) -> pl.Series:
    random = np.random.default_rng(0)
    draws = random.zipf(1.1, N_ROWS) if n_values > 1000 else random.integers(n_values, size=N_ROWS)
    return pl.Series("x", map(spelling.format, range(n_values))).gather(draws % n_values)


def with_ogive(column: object) -> object:
    return ogive.Sketch().update(column).bins().transform(column)


def with_polars(column: pl.Series) -> object:
    heaviest = column.value_counts().top_k(254, by="count")["x"]
    return column.cast(pl.Enum(heaviest), strict=False)


def text_rows() -> Iterator[list[str]]:
    for name, shape in COLUMNS.items():
        column = make_text(*shape)
        arrow, objects = column.to_arrow(), column.to_numpy()[:, None]
        ours, theirs = (best_time(partial(way, column)) for way in (with_ogive, with_polars))
        others = [best_time(partial(with_ogive, each)) for each in (arrow, objects)]
        encoder = best_time(partial(OrdinalEncoder(max_categories=255).fit_transform, objects))
        yield [
            name,
            *(f"{1e9 * each / N_ROWS:.1f}" for each in (ours, *others, theirs)),
            f"{theirs / ours:.1f}x",
            f"{1e9 * encoder / N_ROWS:.0f}",
            f"{encoder / ours:.0f}x; {encoder / others[1]:.1f}x",
        ]


def text() -> None:
    ours = ["ogive: Polars", "Arrow", "Python strings"]
    peers = ["Polars", "Over ogive", "`OrdinalEncoder`", "Over ogive: Polars; strings"]
    print_table(["Column", *ours, *peers], text_rows())


def microseconds(work: Callable[[], object]) -> float:
    return 1e6 * min(timeit.repeat(work, number=300, repeat=15)) / 300


def serving() -> None:
    X, names = make_table(50_000), [f"c{i}" for i in range(32)]
    y, frame = make_labels(X), pd.DataFrame(X, columns=names)
    bins, model = ogive.Sketch().update(frame).bins(), ogive.Booster("logistic").fit(frame, y)
    peer = lightgbm.train(lightgbm_settings("logistic", 1), lightgbm.Dataset(X, y), 100)
    edges, cells, table = [each.tolist() for each in bins.edges], X[0].tolist(), X[:1]
    rows = {"list": cells, "dict": dict(zip(names, cells, strict=True)), "NumPy row": X[0]}
    rows["pandas Series"] = frame.iloc[0]
    tables = {"NumPy": table, "pandas": frame[:1], "Arrow": pa.table(frame[:1])}
    tables["Polars"] = pl.from_arrow(tables["Arrow"])
    codes = microseconds(lambda: list(map(bisect.bisect_left, edges, cells)))
    scores = microseconds(partial(peer.predict, table, num_threads=1))
    print(f"bisect over a list: {codes:.2f} µs; LightGBM on a NumPy row: {scores:.1f} µs\n")

    def one_row(row: object) -> Iterator[str]:
        for method, theirs in ((bins.transform_one, codes), (model.predict_one, scores)):
            ours = microseconds(partial(method, row))
            yield from (f"{ours:.2f}", f"{theirs / ours:.1f}x")

    def one_table(table: object) -> Iterator[str]:
        for method in (bins.transform, model.predict):
            yield f"{microseconds(partial(method, table)):.0f}"

    header = ["Row", "`transform_one`, µs", "Faster than `bisect`", "`predict_one`, µs"]
    print_table([*header, "Than LightGBM"], ([name, *one_row(row)] for name, row in rows.items()))
    header = ["Table of one row", "`transform`, µs", "`predict`, µs"]
    print_table(header, ([name, *one_table(each)] for name, each in tables.items()))


def diamonds() -> None:
    path = importlib.metadata.distribution("plotnine").locate_file("plotnine/data/diamonds.csv")
    X = pd.read_csv(path)
    y, is_held = X.pop("price"), np.random.default_rng(0).random(len(X)) < 0.25
    numbers = X.select_dtypes("number")
    coded = X.astype(dict.fromkeys(X.columns.difference(numbers.columns), "category"))
    matrix = xgboost.DMatrix(coded[~is_held], y[~is_held], enable_categorical=True)
    data = lightgbm.Dataset(coded[~is_held], y[~is_held])
    ways = {
        "ogive, numbers alone": (ogive.Booster().fit(numbers[~is_held], y[~is_held]).predict, X),
        "ogive": (ogive.Booster().fit(X[~is_held], y[~is_held]).predict, X),
        "XGBoost": (
            xgboost.train(xgboost_settings("squared_error", 1), matrix, 100).inplace_predict,
            coded,
        ),
        "LightGBM": (
            lightgbm.train(lightgbm_settings("squared_error", 1), data, 100).predict,
            coded,
        ),
    }
    errors = {name: predict(table[is_held]) - y[is_held] for name, (predict, table) in ways.items()}
    rmse = [f"{np.sqrt(np.mean(each**2)):.0f}" for each in errors.values()]
    print_table(["", *errors], [["RMSE of the price", *rmse]])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (text, serving, diamonds)}
    for name in sys.argv[1:] or parts:
        parts[name]()
