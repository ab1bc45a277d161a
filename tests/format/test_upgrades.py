"""A version of the format that does not exist yet breaks nothing that was released."""

import json
import pickle
import struct

import pytest
from freeze import DATA, answers
from released import cases
from released.test_runs import resume

import ogive
from ogive._format import upgrades
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState


def up(kind, state):
    return SavedState({**state.fields, "added": kind}, state.arrays)


def raise_the_version(monkeypatch):
    """Every object then saves one more field, and cannot be restored without it."""
    monkeypatch.setattr(upgrades, "STEPS", [*upgrades.STEPS, up])
    for kind, cls in Persistent._classes.items():
        if kind in ("booster", "quantile_accumulator", "accumulator"):  # no other holds these
            monkeypatch.setattr(
                cls, "_export", lambda self, old=cls._export: up(self._kind, old(self))
            )
            monkeypatch.setattr(
                cls,
                "_restore",
                lambda state, old=cls._restore: state.fields["added"] and old(state),
            )


@pytest.fixture
def raised(monkeypatch):
    raise_the_version(monkeypatch)


def version_of(data):
    return struct.unpack_from("<I", data, 8)[0]


def test_old_files_are_upgraded_and_new_ones_refused(monkeypatch):
    version = upgrades.newest_version()
    with monkeypatch.context() as patch:
        raise_the_version(patch)
        for path in DATA.glob("format-*/*.ogive"):
            data = ogive.load(path).to_bytes()
            assert version_of(data) == version + 1
            recorded = json.loads(path.with_suffix(".json").read_text())
            found = json.loads(answers(ogive.from_bytes(data)))
            # An old backlog has gone into the summaries, whose answers then stay as they are.
            assert json.dumps({name: found[name] for name in recorded}) == json.dumps(recorded)
    with pytest.raises(ogive.CheckpointError, match="newer"):
        ogive.from_bytes(data)


@pytest.mark.parametrize("name", cases.RUNS)
def test_a_released_run_goes_on(raised, name, tmp_path):
    assert resume(name, tmp_path).n_rounds >= 8


@pytest.mark.parametrize("name", ["given-bins", "warm-start"])
def test_a_run_of_this_version_goes_on(name, tmp_path, monkeypatch):
    def stop(progress):
        if progress.round == 3:
            raise KeyboardInterrupt

    booster, batches, options, _ = cases.RUNS[name]()
    with pytest.raises(KeyboardInterrupt):
        booster.fit_stream(batches, checkpoint=tmp_path / "run", callback=stop, **options)
    raise_the_version(monkeypatch)
    booster, reports = cases.RUNS[name]()[0], []
    booster.fit_stream(batches, checkpoint=tmp_path / "run", callback=reports.append, **options)
    assert reports[0].round == 4


def test_a_released_message_is_read_and_json_keeps_its_own_version(raised):
    message, accumulator = (
        (cases.FROZEN / "summary.pb").read_bytes(),
        ogive.QuantileAccumulator(0, 0.01, 4),
    )
    accumulator.add_prebuilt_summary(0, message)
    accumulator.flush(0, 1)
    assert accumulator.get_buckets(1)[1][-1] == cases.X[cases.WEIGHTS > 0, 0].max()
    assert ogive.Bins([[1.0]]).to_json().startswith('{"format": 1,')


def test_released_pickles_open(raised):
    assert pickle.loads((cases.FROZEN / "pickles" / "booster.pickle").read_bytes()).n_rounds
