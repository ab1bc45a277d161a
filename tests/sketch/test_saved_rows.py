"""No file of a sketch holds a row, nor anything that tells which values shared one."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from freeze import DATA

import ogive
from ogive import GroupedSketch, Sketch, Window
from ogive._format import container
from ogive.sklearn import QuantileBinner

KINDS = "sketch", "sparse", "single rows", "groups", "window", "window of groups", "binner"


def fed(kind, batches, weights=None, epsilon=0.001):
    """Row i of all batches together has the key i % 3."""
    thing = GroupedSketch(epsilon) if "groups" in kind else Sketch(epsilon)
    thing = Window(thing) if "window" in kind else QuantileBinner() if kind == "binner" else thing
    stop = 0
    for batch in batches:
        rows = np.arange(stop, stop := stop + len(batch))
        own = None if weights is None else weights[rows]
        if kind == "binner":
            thing.partial_fit(batch, sample_weight=own)
        elif kind == "single rows" and len(batch) < 1000:
            for place, row in enumerate(batch):
                thing.update(
                    dict(zip("abcd", row, strict=True)), own if own is None else own[place]
                )
        else:
            table = scipy.sparse.csr_array(batch) if kind == "sparse" else batch
            thing.update(*[rows % 3] * ("groups" in kind), table, own)
    return thing


def files_of(thing):
    return [pickle.dumps(thing), *([thing.to_bytes()] if hasattr(thing, "to_bytes") else [])]


def count_neighbours(data, rows):
    """How often two cells of a row lie side by side in the bytes, as float64 or float32."""
    pairs = np.lib.stride_tricks.sliding_window_view(rows, 2, axis=1).reshape(-1, 2)
    pairs = pairs[~np.isnan(pairs).any(axis=1) & (pairs != pairs.round()).all(axis=1)]
    return sum(pair.tobytes() in data for dtype in "df" for pair in pairs.astype(dtype))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("sizes", [[500], [300, 1], [20_000, 1], [20_000, 100, 100]], ids=str)
def test_the_bytes_hold_no_row(kind, is_weighted, sizes):
    random = np.random.default_rng(0)
    batches = [random.normal(size=(size, 4)) for size in sizes]
    weights = random.exponential(size=sum(sizes)) if is_weighted else None
    for data in files_of(fed(kind, batches, weights)):
        assert not count_neighbours(data, np.concatenate(batches)[-200:])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_an_exact_sketch_saves_the_same_bytes_whichever_values_shared_a_row(kind, is_weighted):
    """So nothing in the file can put a row together. Only rows of one key and weight swap cells."""
    random = np.random.default_rng(1)
    rows = random.normal(size=(300, 4))
    weights = np.tile([1.0, 2.0, 0.5], 100) if is_weighted else None
    mixed = random.permuted(rows.reshape(100, 3, 4), axis=0).reshape(rows.shape)
    assert (mixed == rows).all(axis=1).sum() < 3
    first, second = (fed(kind, np.split(each, [200, 299]), weights) for each in (rows, mixed))
    assert files_of(first) == files_of(second)


def test_categories_are_saved_apart_from_their_rows():
    random = np.random.default_rng(2)
    frame = pd.DataFrame({name: [f"{name}{i}" for i in range(200)] for name in "ab"})
    frame["x"] = random.normal(size=200)
    mixed = frame.apply(lambda column: random.permutation(column.to_numpy()))
    assert Sketch().update(frame).to_bytes() == Sketch().update(mixed).to_bytes()


@pytest.mark.parametrize("kind", ["sketch", "sparse", "groups", "window"])
def test_one_more_row_hides_in_the_gaps_of_a_pruned_sketch(kind):
    random = np.random.default_rng(3)
    first, n_found = random.normal(size=(30_000, 4)), 0
    for row in random.normal(size=(20, 1, 4)):
        data = fed(kind, [first, row], epsilon=0.01).to_bytes()
        n_found += sum(cell.tobytes() in data for cell in row[0])
    assert n_found <= 8  # of 80


OLD = [*DATA.glob("format-[12]/*.ogive"), *DATA.glob("release-*/*/*.ogive*")]


def test_an_old_file_that_is_saved_again_holds_no_row():
    n_found = 0
    for path in sorted(OLD):
        if path.read_bytes()[:8] != container.MAGIC:
            continue
        _, kind, _, record = container.decode(old := path.read_bytes())
        if kind not in ("sketch", "grouped_sketch", "window"):
            continue
        waiting = [each for name, each in record.arrays.items() if name.endswith("backlog_values")]
        new = ogive.load(path).to_bytes()
        assert not any("backlog" in name for name in container.decode(new)[-1].arrays)
        for rows in waiting:
            if rows.ndim == 2 and rows.shape[1] > 1:
                n_found += count_neighbours(old, rows[:50].astype(float))
                assert not count_neighbours(new, rows[:50].astype(float))
    assert n_found > 100
