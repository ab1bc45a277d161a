import copy
import pickle
import struct
import zlib

import numpy as np
import pytest
from crafting import sealed
from freeze import DATA

import ogive
from ogive import Bins, CheckpointError, Histogram, Sketch
from ogive._format import container

THINGS = {
    "new sketch": Sketch,
    "sketch": lambda: Sketch().update([[1, 2], [3, np.nan]]).merge(Sketch().update([[5, 6]])),
    "sketch with a backlog": lambda: Sketch().update([1, 2], [3, 4]),
    "bins": lambda: Bins([[1, 2], []], columns=["é", "b"]),
    "histogram": lambda: Histogram(Bins([[1]]), 2).update([0, 2], [1, 2], [3, 4], [1, 0]),
}


@pytest.fixture(params=THINGS)
def thing(request):
    made = THINGS[request.param]()
    made.metadata["files"] = ["ä.csv", {"rows": 3}]
    return made


def test_round_trips(thing, tmp_path):
    thing.save(tmp_path / "state")
    twins = [ogive.load(tmp_path / "state"), pickle.loads(pickle.dumps(thing)), copy.copy(thing)]
    for twin in twins:
        assert (type(twin), twin.metadata) == (type(thing), thing.metadata)
        assert twin.to_bytes() == thing.to_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_damage_is_named(thing):
    data = thing.to_bytes()
    for offset in range(len(data)):
        with pytest.raises(CheckpointError, match="truncated"):
            ogive.from_bytes(data[:offset])
        with pytest.raises(CheckpointError, match="altered"):
            ogive.from_bytes(data[:offset] + bytes([data[offset] ^ 4]) + data[offset + 1 :])
    with pytest.raises(CheckpointError, match="altered"):
        ogive.from_bytes(data + b"\0")


def test_newer_and_foreign_files(thing):
    prelude = bytearray(thing.to_bytes()[:28])
    prelude[8] += 1
    with pytest.raises(CheckpointError, match="newer"):
        ogive.from_bytes(prelude + struct.pack("<I", zlib.crc32(prelude)))
    with pytest.raises(CheckpointError, match="not an ogive checkpoint"):
        ogive.from_bytes(pickle.dumps(thing))


def test_a_checkpoint_from_before_any_data_resumes():
    resumed = ogive.from_bytes(Sketch(0.01).to_bytes()).update([[1, 2]])
    assert resumed.to_bytes() == Sketch(0.01).update([[1, 2]]).to_bytes()


def test_a_failed_save_keeps_the_old_file(tmp_path):
    sketch, path = Sketch(), tmp_path / "state"
    sketch.save(path)
    sketch.metadata["bad"] = object()
    with pytest.raises(TypeError, match="metadata"):
        sketch.save(path)
    assert ogive.load(path).metadata == {}
    with pytest.raises(FileNotFoundError, match="nowhere/state"):
        Sketch().save(tmp_path / "nowhere" / "state")


def test_saving_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    Sketch(0.5).save(link)
    assert link.is_symlink()
    assert (ogive.load(target).epsilon, target.stat().st_mode & 0o777) == (0.5, 0o600)


def test_a_sparse_cell_stored_twice_is_refused():
    record = container.decode((DATA / "format-2/sparse-backlog.ogive").read_bytes())[-1]
    record.arrays["backlog_columns"][:] = 0
    with pytest.raises(CheckpointError, match="repeat"):
        ogive.from_bytes(sealed("sketch", record))


def test_a_pickle_is_named_as_one():
    with pytest.raises(ogive.CheckpointError, match="may be a pickle"):
        ogive.from_bytes(pickle.dumps(ogive.Sketch()))
