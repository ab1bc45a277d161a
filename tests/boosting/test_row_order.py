"""With the same bins, no byte of a model depends on how its rows come, or on the machine."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import ogive
from ogive._kernels.base import simd

OBJECTIVES = ["squared_error", "absolute_error", "quantile", "poisson", "logistic", "softmax"]
WEIGHTS = {
    "none": lambda random, n: None,
    "normalised": lambda random, n: random.dirichlet(np.ones(n)),  # their sum is about 2 ** 0
    "wild": lambda random, n: 10 ** random.uniform(-12, 12, n) * (random.random(n) < 0.9),
}
# Rows are not sampled here: `subsample` and `replay` draw them by position.
SETTINGS = [
    {},
    {"max_leaves": 12, "max_depth": 9, "l1": 0.01, "monotone": {0: 1}, "min_child_rows": 3},
    {"column_sample": 0.6, "random_cuts": 0.5, "smoothing": 3},
]


def make_rows(random, n_rows, layout, objective):
    X = random.normal(size=(n_rows, 5)) * [1, 1, 1e-3, 1e9, 1]
    X[:, 4] = random.integers(0, 30, n_rows)
    signal = X[:, 0] + np.sin(X[:, 4]) * X[:, 1] + random.normal(size=n_rows)
    classes = np.digitize(signal, [-1, 0, 2])
    labels = {"poisson": np.exp(signal / 2), "logistic": classes / 3, "softmax": classes}
    X[random.random(X.shape) < 0.05] = np.nan
    if layout == "sparse":
        X = scipy.sparse.csr_array(np.where(random.random(X.shape) < 0.04, X, 0))
    elif layout == "frame":
        X = pd.DataFrame(X, columns=[*"abcde"])
        X["e"] = X.e.map("kind {:.0f}".format, na_action="ignore")
    return X, labels.get(objective, signal * 10 ** random.uniform(-3, 3, n_rows))


def take(rows, places):
    return [each if each is None else getattr(each, "iloc", each)[places] for each in rows]


def ways_to_train(random, rows, objective, **settings):
    """Yield the model's bytes, for the rows as they are and then in other orders and parts."""
    n_rows, before = len(rows[1]), simd.kernel_tier()
    held = np.arange(0, n_rows, 3)
    if objective == "quantile":
        settings["quantile"] = 0.3

    def booster(n_threads):
        return ogive.Booster(objective, n_trees=3, n_threads=n_threads, **settings)

    yield booster(1).fit(*rows, validation=take(rows, held)).to_bytes()
    try:
        for tier, n_threads in zip(simd.available_tiers(), (3, 2, 5), strict=False):
            simd.use_tier(tier)
            shuffled = take(rows, random.permutation(n_rows))
            validation = take(rows, random.permutation(held))
            yield booster(n_threads).fit(*shuffled, validation=validation).to_bytes()
    finally:
        simd.use_tier(before)
    parts = np.split(random.permutation(n_rows), [1, 9, n_rows // 3])
    batches = [take(rows, part) for part in parts]
    yield booster(2).fit_stream(lambda: batches, validation=take(rows, held)).to_bytes()


@pytest.mark.parametrize("layout", ["array", "frame", "sparse"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_small_tables(objective, weights, layout):
    seed = [OBJECTIVES.index(objective), [*WEIGHTS].index(weights), len(layout)]
    random = np.random.default_rng(seed)
    X, y = make_rows(random, 2500, layout, objective)
    rows, bins = (X, y, WEIGHTS[weights](random, 2500)), ogive.Sketch().update(X).bins()
    settings = SETTINGS[sum(seed) % len(SETTINGS)]
    if objective == "softmax":
        settings = settings | {"monotone": None}
    (model,) = {*ways_to_train(random, rows, objective, bins=bins, **settings)}
    assert sum(ogive.from_bytes(model).importances.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("objective", "layout"),
    [("squared_error", "array"), ("softmax", "array"), ("quantile", "sparse")],
)
def test_tables_that_threads_share(objective, layout):
    random = np.random.default_rng(0)
    X, y = make_rows(random, 150_000, layout, objective)
    rows, bins = (X, y, WEIGHTS["wild"](random, len(y))), ogive.Sketch().update(X).bins()
    assert len({*ways_to_train(random, rows, objective, bins=bins)}) == 1


def test_values_that_float32_cannot_tell_from_a_given_edge():
    """The model notes these for its export, whichever batch they come in."""
    random = np.random.default_rng(0)
    X = np.append([0.1, 0.1 + 1e-12], random.choice([0.0, 0.3, 1.0], 60))[:, None]
    rows, bins = (X, X[:, 0], random.random(len(X))), ogive.Bins([0.1, 0.3])
    (model,) = {*ways_to_train(random, rows, "squared_error", bins=bins)}
    in_turn = [take(rows, part) for part in ([0], [1], slice(2, None))]
    streamed = ogive.Booster(n_trees=3, bins=bins).fit_stream(
        lambda: in_turn, validation=take(rows, slice(0, None, 3))
    )
    assert streamed.to_bytes() == model
    assert streamed._model.ties.tolist() == [[1, 1], [1, 0]]


def test_a_warm_start():
    random, found = np.random.default_rng(0), set()
    rows = (*make_rows(random, 3000, "frame", "poisson"), WEIGHTS["wild"](random, 3000))
    bins = ogive.Sketch().update(rows[0]).bins()
    for _ in range(2):
        model = ogive.Booster("poisson", n_trees=2, bins=bins)
        for start in (0, 1500):
            model.fit(*take(rows, start + random.permutation(1500)), warm_start=True)
        found.add(model.to_bytes())
    assert len(found) == 1
