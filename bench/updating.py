"""Keeping a model current. Usage: updating.py [targets] [real] [perpetual] [unseen] [long]

Every way starts from 100 trees on the first batch, and predicts each batch before learning it.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from boosters import Predictor, lightgbm_settings, mean_loss, xgboost_settings
from harness import print_table
from numpy.typing import NDArray
from perpetual import PerpetualBooster
from real_streams import REAL
from streams import TARGETS, UNSEEN, Batch, Stream, made_up

import ogive

Way = Callable[[str, list[Batch]], Iterator[Predictor]]  # yields after each batch
ADDED_TREES = 10
WINDOW_ROWS = 50_000


def so_far(batches: list[Batch], count: int) -> Batch:
    X, y = zip(*batches[:count], strict=True)
    return np.concatenate(X) if isinstance(X[0], np.ndarray) else pd.concat(X), np.concatenate(y)


def retrain(objective: str, batches: list[Batch], window: int = 0) -> Iterator[Predictor]:
    for count in range(1, len(batches) + 1):
        X, y = so_far(batches, count)
        yield new_booster(objective, batches).fit(X[-window:], y[-window:]).predict


def frozen(objective: str, batches: list[Batch]) -> Iterator[Predictor]:
    yield from [new_booster(objective, batches).fit(*batches[0]).predict] * len(batches)


def new_booster(objective: str, batches: list[Batch], **settings: Any) -> ogive.Booster:
    n_classes = int(max(y.max() for _, y in batches)) + 1 if objective == "softmax" else None
    return ogive.Booster(objective, n_classes=n_classes, **settings)


def with_update(replay: int | None = None) -> Way:
    def way(objective: str, batches: list[Batch]) -> Iterator[Predictor]:
        model = new_booster(objective, batches, replay=replay).fit(*batches[0])
        yield model.predict
        for batch in batches[1:]:
            yield model.update(*batch).predict

    return way


def with_warm_start(objective: str, batches: list[Batch]) -> Iterator[Predictor]:
    model = new_booster(objective, batches).fit(*batches[0])
    model.n_trees = ADDED_TREES
    yield model.predict
    for batch in batches[1:]:
        yield model.fit(*batch, warm_start=True).predict


def with_perpetual(objective: str, batches: list[Batch]) -> Iterator[Predictor]:
    """Its continual mode, which its manual says to give all rows so far each time."""
    first = pd.DataFrame(batches[0][0])
    text = [place for place, dtype in enumerate(first.dtypes) if dtype == "category"]
    names = {"squared_error": "SquaredLoss", "absolute_error": "AbsoluteLoss"}
    model = PerpetualBooster(
        objective=(names | {"poisson": "PoissonLoss"}).get(objective, "LogLoss"),
        categorical_features=text or None,
        reset=False,
    )

    def as_numbers(X: Any) -> NDArray[np.float64]:
        columns = [each for _, each in pd.DataFrame(X).items()]
        for place in text:
            columns[place] = (codes := columns[place].cat.codes).where(codes >= 0) + 1
        return np.column_stack(columns).astype(np.float64)

    def predict(X: Any) -> NDArray[Any]:
        if objective in ("logistic", "softmax"):
            chances = model.predict_proba(as_numbers(X))
            return chances[:, 1] if objective == "logistic" else chances
        scores = model.predict(as_numbers(X))
        return np.exp(scores) if objective == "poisson" else scores

    for count in range(1, len(batches) + 1):
        X, y = so_far(batches, count)
        model.fit(as_numbers(X), y.astype(np.float64))
        yield predict


def with_xgboost(n_rounds: int, **later: Any) -> Way:
    def way(objective: str, batches: list[Batch]) -> Iterator[Predictor]:
        settings = xgboost_settings(objective, 1) | {"verbosity": 0}
        model = xgboost.train(settings, xgboost.DMatrix(*batches[0]), 100)
        yield model.inplace_predict
        for batch in batches[1:]:
            model = xgboost.train(
                settings | later, xgboost.DMatrix(*batch), n_rounds, xgb_model=model
            )
            yield model.inplace_predict

    return way


def with_lightgbm(refits: bool) -> Way:
    def way(objective: str, batches: list[Batch]) -> Iterator[Predictor]:
        settings = lightgbm_settings(objective, 1)
        model = lightgbm.train(settings, lightgbm.Dataset(*batches[0]), 100)
        yield model.predict
        for batch in batches[1:]:
            if refits:
                model = model.refit(*batch)
            else:
                model = lightgbm.train(
                    settings, lightgbm.Dataset(*batch), ADDED_TREES, init_model=model
                )
            yield model.predict

    return way


OURS = {"**`update`**": with_update(), "`update`, `replay=16384`": with_update(16_384)}
OTHERS: dict[str, Way] = {
    f"Retraining on the last {WINDOW_ROWS:,} rows": lambda *stream: retrain(*stream, WINDOW_ROWS),
    "`fit(warm_start=True)`": with_warm_start,
    "XGBoost, continued": with_xgboost(ADDED_TREES),
    "XGBoost `refresh`": with_xgboost(100, process_type="update", updater="refresh"),
    "LightGBM `init_model`": with_lightgbm(refits=False),
    "LightGBM `refit`": with_lightgbm(refits=True),
}


def follow(way: Way, objective: str, batches: list[Batch]) -> tuple[float, float]:
    """The mean loss of the rows from the third batch on, and the seconds after the first batch."""
    models, total, seconds = way(objective, batches[:-1]), 0.0, 0.0
    next(models)
    for X, y in batches[2:]:
        start = time.perf_counter()
        predict = next(models)
        seconds += time.perf_counter() - start
        total += len(y) * mean_loss(objective, y, predict(X).astype(np.float64))
    return total / sum(len(y) for _, y in batches[2:]), seconds


def compare(stream: Stream, ways: dict[str, Way]) -> list[str]:
    """The two losses that define a share; then for each way, its share and its time."""
    objective, batches = stream[0], stream[1]()
    (worst, _), (best, whole) = (follow(way, objective, batches) for way in (frozen, retrain))
    results = [follow(way, objective, batches) for way in ways.values()]
    cells = [
        f"{(worst - loss) / (worst - best):.0%} in {time / whole:.1%}" for loss, time in results
    ]
    return [f"{worst:.4g}", f"{best:.4g} in {whole:.1f} s", *cells]


def targets() -> None:
    ways = OURS | OTHERS
    columns = [compare(stream, ways) for stream in TARGETS.values()]
    rows = zip(["Frozen: loss", "Retraining: loss", *ways], *columns, strict=True)
    print_table(["Way", *TARGETS], rows)


def real(others: dict[str, Way] = OURS) -> None:
    """Each cell is a loss, its seconds, and its share of retraining's gain."""
    ways = {"Retraining": retrain, **others}
    tables = {name: read() for name, read in REAL.items()}
    for start, cut in {"From nothing": (24, 0), "After `fit`": (12, 0.6)}.items():
        rows, shares = [], []
        for name, table in tables.items():
            stream = table.objective, table.batches(*cut)
            worst, results = follow(frozen, *stream)[0], [follow(w, *stream) for w in ways.values()]
            cells = [f"{loss:.4g} in {seconds:.1f} s" for loss, seconds in results]
            if (gain := worst - results[0][0]) > 0:  # or there is nothing to have a share of
                shares.append(own := [(worst - loss) / gain for loss, _ in results[1:]])
                cells[1:] = [f"{a}, {b:.0%}" for a, b in zip(cells[1:], own, strict=True)]
            rows.append([name, f"{worst:.4g}", *cells])
        medians = [f"{each:.0%}" for each in np.median(shares, axis=0)]
        print_table([start, "Frozen", *ways], [*rows, ["Median", "", "", *medians]])


def perpetual() -> None:
    real({"Perpetual": with_perpetual})


def unseen() -> None:
    ways = {"`update`": with_update()}
    rows = ([name, *compare(stream, ways)] for name, stream in UNSEEN.items())
    print_table(["Stream", "Frozen: loss", "Retraining: loss", *ways], rows)


def long_stream() -> Iterator[list[str]]:
    """2,000 batches of 1 to 10,000 rows, but for one of a million in every 500."""
    random, model = np.random.default_rng(0), ogive.Booster("logistic")
    test = made_up(1, 200_000, seed=10**6)[0]
    for number in range(1, 2001):
        is_probe = number % 250 == 0
        n_rows = (
            10**6 if number % 500 == 400 else 1000 if is_probe else int(10 ** random.uniform(0, 4))
        )
        batch, start = made_up(1, n_rows, seed=number)[0], time.perf_counter()
        model.update(*batch)
        if is_probe:
            seconds, data = time.perf_counter() - start, model.to_bytes()
            tracemalloc.start()
            ogive.from_bytes(data).update(*batch)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            loss = mean_loss("logistic", test[1], model.predict(test[0]))
            figures = f"{1000 * seconds:.0f}", f"{peak / 1e6:.1f}", f"{len(data) / 1e6:.2f}"
            yield [f"{number:,}", str(model.n_rounds), *figures, f"{loss:.4f}"]


def long() -> None:
    header = ["Updates", "Trees", "ms for 1,000 rows", "Peak MB", "File, MB", "Test loss"]
    print_table(header, long_stream())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (targets, real, perpetual, unseen, long)}
    for name in sys.argv[1:] or parts:
        parts[name]()
