"""Every kind of object in every kind of state, and what must still work on one that loads."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import scipy.sparse

import ogive
import ogive.ops
from ogive._boosting.model.export import to_xgboost

SHARES = np.linspace(0, 1, 11)


def make_rows(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows, n_columns))
    rows[:, 1::2] = rows[:, 1::2].round()
    rows[rng.random(rows.shape) < 0.05] = np.nan
    return rows


def of_kinds(rows, thing):
    """The rows, with the kinds of a sketch's or some bins' columns. Times are missing."""
    if (kinds := thing._schema.kinds) is None:
        return rows
    rows = rows.astype(object)
    for column, kind in enumerate(kinds):
        if kind == "text":
            rows[:, column] = np.resize([*"abcz"], len(rows))
        elif kind.is_time:
            rows[:, column] = None
    return rows


def make_specimens():
    """Return small objects by name."""
    few, many = make_rows(12, 3), make_rows(30_000, 3)
    frame, labels = pd.DataFrame(many[:200], columns=list("abc")), np.arange(200) % 3
    sparse = scipy.sparse.csr_array(few.round())
    folded = ogive.Sketch(0.1).update(many, np.arange(30_000) % 5)
    bins = ogive.Sketch().update(frame).bins(5)
    histogram = ogive.Histogram(bins, 3).update(bins.transform(frame), labels - 1.0, labels, labels)
    accumulator = ogive.QuantileAccumulator(0, 0.1, 4, name="price")
    accumulator.add_summary(0, many[:, 0])
    accumulator.flush(0, 1)
    accumulator.add_summary(1, many[:, 2])
    small = {"n_trees": 2, "max_depth": 3, "max_bins": 8}
    updated = ogive.Booster("softmax", replay=70, half_life=900, **small)
    for rows in (slice(0, 100), slice(100, 190), slice(190, 191)):  # the last row waits
        updated.update(frame[rows], labels[rows])
    untidy = pd.DataFrame({"x": many[:200, 0], "tag": [*"aaabbcdé"] * 25, "zone": labels * 2**61})
    untidy["at"], untidy["wait"] = (
        pd.to_datetime(labels, unit="D", utc=True),
        labels.astype("m8[s]"),
    )
    kinds = ogive.Sketch(categorical=["zone"], max_categories=4).update(untidy, labels + 0.5)
    learner = ogive.Booster(categorical=["zone"], replay=70, **small).update(untidy, labels)
    thin = scipy.sparse.csr_array(np.eye(40, 3) * [1, -2, 0.1])
    growth = {"max_leaves": 4, "min_child_rows": 2, "subsample": 0.8, "column_sample": 0.9}
    deciles = ogive.Booster(
        "quantile", quantile=0.9, monotone={"x": 1}, replay=70, **growth | small
    )
    medians = ogive.Booster(
        "absolute_error", seed=7, smoothing=3, random_cuts=0.5, **growth | small
    )
    medians.fit(untidy[["x", "tag"]], untidy["tag"].isin([*"ac"]) * 3 + labels)
    tailed = ogive.Sketch(0.1, tails=0.5).update(many[:, 0]).decay(0.3).update(1.5, 2)
    tags = untidy["tag"].mask(labels == 2)
    groups = ogive.GroupedSketch(0.1).update(np.arange(30_000) // 29_900 * 7, many)._flush()
    tuples = ogive.GroupedSketch(max_categories=2).update((tags, untidy["at"]), untidy, labels)
    window = ogive.Window(ogive.Sketch(), panes=4).update(frame[:5]).advance(2).update(frame[5:9])
    panes = ogive.Window(ogive.GroupedSketch(), panes=3).advance(7).update(tags[:9], few[:9, 0])
    timed = ogive.Window(ogive.GroupedSketch(), panes=3, step=np.timedelta64(1, "m"))
    # A leap on trial, with a reopened pane, and a late, an early and an untimed row
    minutes = np.array([5, 6, 50, 51, 50, 2, 9_000_000, "NaT"], "M8[m]")
    timed.update(tags[:8], few[:8, 0], times=minutes)
    close = 1 + np.arange(40.0)[:, None] % 4 * [1e-12, 1, 1]  # float32 cannot tell the first apart
    tied = ogive.Booster(bins=ogive.Sketch().update(close).bins(), **small)
    light = ogive.Booster(**small)  # no rows; its rare tags wait for a code
    for part in (slice(0, 150), slice(150, 153)):
        rare = untidy[["x", "tag"]].assign(who=[*"ab" * 75, *map(str, range(50))])
        light.update(rare[part], labels[part], np.full(200, 0.01)[part])
    watched = ogive.Booster(metrics=["mae"], **small)  # with a refusal, and a late column
    held = frame, 1.0 * (frame["a"] > 0)
    watched.fit(frame[["a", "b"]], held[1], validation=held)
    for sign in (-1, 1):
        watched.update(frame, sign * held[1], validation=held)
    holes = scipy.sparse.csr_array(many[:60].round())
    total = ogive.Accumulator(ogive.Sketch(), 4)
    for row, key in enumerate([0, 1, 3, "a", ("b", -1), None]):
        total.add(4, ogive.Sketch().update(untidy[["x", "tag"]][row : row + 2]), once=key)
    of_groups = ogive.Accumulator(ogive.GroupedSketch(0.1))
    of_groups.add(0, ogive.GroupedSketch().update(tags[:9], few[:9, 0]), once=2)
    of_groups.add(-1, ogive.GroupedSketch())
    coarse = ogive.Bins([0.5])
    of_histograms = ogive.Accumulator(ogive.Histogram(coarse))
    of_histograms.add(0, ogive.Histogram(coarse).update([0, 1], [1, -2], [1, 1]), once="a")
    folded.metadata = {"files": ["a.csv"]}
    return {
        "empty sketch": ogive.Sketch(),
        "exact sketch": ogive.Sketch(0).update(few[:, 0]) + ogive.Sketch(0).update(few[:, 1]),
        "folded sketch": folded,
        "dense backlog": ogive.Sketch(0.1).merge(folded).update(few.astype(np.float32)),
        "named backlog": ogive.Sketch().update(frame[:5]),
        "sparse backlog": ogive.Sketch().update(sparse),
        "absent backlog": ogive.Sketch(0.1).merge(folded).update(sparse, absent="missing"),
        "bins": bins,
        "wide bins": ogive.Bins([[], [-np.inf, 0, 1e-310, np.inf]], max_bins=300),
        "histogram": histogram,
        "empty accumulator": ogive.QuantileAccumulator(5, 0.01, 3, generate_quantiles=True),
        "accumulator": accumulator,
        "accumulator of sketches": total,
        "accumulator of groups": of_groups,
        "accumulator of histograms": of_histograms,
        "untrained booster": ogive.Booster(bins=bins, **small),
        "regressor": ogive.Booster(**small).fit(frame[:30], labels[:30]),
        "logistic": ogive.Booster("logistic", bins=bins, **small).fit(frame, labels % 2),
        "softmax": ogive.Booster("softmax", **small).fit(many[:30], labels[:30]),
        "updated": updated,
        "sketch of kinds": kinds,
        "bins of kinds": kinds.bins(4),
        "kept bins": _kept_bins(),
        "grouped bins": _grouped_bins(),
        "booster of kinds": learner,
        "quantile booster": deciles.update(untidy, many[:200, 2] > 0).update(untidy, labels),
        "booster of sets": medians,
        "sparse learner": ogive.Booster(replay=20, **small).update(thin, labels[:40]),
        "poisson": ogive.Booster("poisson", monotone={0: -1}, **small).fit(many[:30], labels[:30]),
        "huber": ogive.Booster("huber", **small).fit(many[:30], labels[:30]),
        "tweedie": ogive.Booster("tweedie", power=1.25, **small).fit(many[:30], labels[:30]),
        "booster of ties": tied.fit(close, np.arange(40) % 4),
        "booster of tied cuts": ogive.Booster(**small).fit(close, np.arange(40) % 4),
        "light learner": light,
        "watched booster": watched,
        "serving copy": deciles.for_serving(),
        "booster of sparse NaN": ogive.Booster(**small).fit(holes, labels[:60]),
        "provisional sketch": ogive.Sketch().update(few).update(frame[:0]),
        "decayed tails": tailed,
        "empty groups": ogive.GroupedSketch(tails=0.1),
        "groups": groups.decay(0.5).update(np.arange(70), many[:70]),
        "groups of kinds": tuples,
        "window": window.advance().update(frame[9:11]),
        "window of groups": panes.advance().update("z", 2.5),
        "window in event time": timed,
    }


def exercise(thing):
    """Queries must answer in order. A change may be refused, as when a sum would overflow."""
    data = thing.to_bytes()
    assert ogive.from_bytes(data).to_bytes() == data
    repr(thing)
    _EXERCISES[type(thing)](thing)
    ogive.from_bytes(thing.to_bytes())


def _refusable():
    return contextlib.suppress(ValueError)


def _exercise_sketch(sketch):
    def query():
        quantiles = sketch.quantile(SHARES)
        assert not (quantiles[1:] < quantiles[:-1]).any()
        ranks = sketch.rank(quantiles)
        assert np.array_equal(np.isnan(ranks), np.isnan(quantiles))
        assert not ((ranks < 0) | (ranks > 1)).any()
        assert np.all(sketch.count >= 0) and np.all(sketch.missing >= 0)
        assert np.isfinite([sketch.total_weight, sketch.error_bound]).all()
        _exercise_bins(sketch.bins(4))
        low, high = sketch.quantile_bounds(SHARES)
        assert not (low > high).any() and not (np.asarray(sketch.std, float) < 0).any()
        drift = ogive.compare(sketch, sketch)
        assert np.all(drift.low == (0 if sketch._state.n_rows else 1)) and not np.any(
            drift.high > 1
        )
        repr(sketch.describe())
        with _refusable():
            assert not (sketch[0].histogram(3)[0] < 0).any()

    query()
    with _refusable():
        sketch.update(of_kinds(make_rows(300, np.size(sketch.count)), sketch))
    with _refusable():
        sketch.merge(sketch)
    sketch.decay(0.3)
    query()


def _exercise_groups(groups):
    def query():
        quantiles, keys = groups.quantile(SHARES), groups.keys
        assert not (quantiles[1:] < quantiles[:-1]).any()
        assert len(keys) == len(groups.count) and all(key in groups for key in keys)
        assert np.isfinite([groups.total_weight, groups.error_bound]).all()
        repr(groups.describe([0.5])["count"])

    query()
    for key in groups.keys[:1]:
        exercise(groups[key])
        with _refusable(), contextlib.suppress(TypeError):  # a key of a time has lost its zone
            groups.update(key, of_kinds(make_rows(30, len(groups.kinds)), groups))
    with _refusable():
        groups.merge(groups)
    groups.decay(0.3)
    query()


def _exercise_window(window):
    for _ in range(2):
        with _refusable():
            merged = window.merged()
            _EXERCISES[type(merged)](merged)
            if window.end is not None:
                columns = merged._schema.n_columns
                keys = [None] * isinstance(merged, ogive.GroupedSketch)
                window.update(*keys, np.full((1, columns), np.nan), times=window.end)
            window.advance()


def _kept_bins():
    old = ogive.Sketch().update([["m", 1], ["n", 2]]).bins({0: 6, 1: 3})
    return ogive.Sketch().update([["a", 1], ["n", 5]]).bins(like=old)


def _grouped_bins():
    fine = ogive.Sketch(categorical=[0]).update([-2, -1, 0, 1]).bins()
    return ogive.Histogram(fine).update([0, 1, 2, 3], [9, 0, 8, 1], [1, 1, 1, 1]).best_bins(2)


def _exercise_bins(bins):
    rows = make_rows(40, len(bins.edges))
    numeric = np.array(bins.kinds) == "number"
    for values in (rows, rows.astype(np.float32)):
        expected = np.column_stack(list(map(np.searchsorted, bins.edges, values.T)))
        expected[np.isnan(values)] = bins.missing_code
        codes = bins.transform(of_kinds(values, bins))
        assert np.array_equal(codes[:, numeric], expected[:, numeric])
        assert codes.max() <= bins.max_bins
        assert bins.transform_one(of_kinds(values, bins)[0]) == codes[0].tolist()
    assert ogive.Bins.from_json(bins.to_json()) == bins


def _exercise_histogram(histogram):
    codes = histogram.bins.transform(make_rows(40, len(histogram.bins.edges)))
    with _refusable():
        histogram.update(codes, np.ones(40), np.ones(40)).merge(histogram)
    empty = histogram.count == 0
    assert not (histogram.gradient[empty].any() or histogram.hessian[empty].any())
    assert histogram.count.min() >= 0 and not (histogram - histogram).count.any()


def _exercise_parts(total):
    stamp = total.stamp_token
    merged = ogive.from_bytes(total.to_bytes())._parts.flush(stamp, 7)  # from any stamp
    with _refusable():
        total.add(stamp, merged, once=2)
    _EXERCISES[type(merged)](total._parts.flush(stamp, 7))


def _exercise_accumulator(accumulator):
    stamp, twin = accumulator.stamp_token, ogive.from_bytes(accumulator.to_bytes())
    twin.deserialize(*accumulator.serialize())
    summary = ogive.ops.quantile_accumulator_flush_summary(twin.resource_handle, stamp, 7)
    with _refusable():
        accumulator.add_summary(stamp, make_rows(300, 1))
    with _refusable():
        accumulator.add_prebuilt_summary(stamp, summary)
    ogive.ops.quantile_accumulator_flush(accumulator.resource_handle, stamp, 7)  # from any stamp
    ready, buckets = accumulator.get_buckets(7)
    assert ready and (buckets[1:] >= buckets[:-1]).all()


def _exercise_booster(booster):
    rows = make_rows(40, 3 if booster.bins is None else len(booster.bins.edges))
    rows = rows if booster.bins is None else of_kinds(rows, booster.bins)
    if booster.n_rounds:
        scores = booster.predict(rows, raw=True)
        assert len(scores) == 40
        assert np.array_equal(booster.predict_one(rows[0], raw=True), scores[0])
        with _refusable(), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            to_xgboost(booster._model, booster._settings.loss, with_names=True, binary=False)
        assert len(booster.importances) == rows.shape[1]
    booster.n_trees = min(booster.n_trees, 3)  # a million are valid, and no hang
    with _refusable():
        booster.update(rows, np.arange(40) % 2)
    with _refusable():
        booster.fit(rows, np.arange(40) % 2, warm_start=True)


_EXERCISES = {
    ogive.Sketch: _exercise_sketch,
    ogive.GroupedSketch: _exercise_groups,
    ogive.Window: _exercise_window,
    ogive.Bins: _exercise_bins,
    ogive.Histogram: _exercise_histogram,
    ogive.Accumulator: _exercise_parts,
    ogive.QuantileAccumulator: _exercise_accumulator,
    ogive.Booster: _exercise_booster,
}
