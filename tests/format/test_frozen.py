import pytest
from faults.specimens import exercise
from freeze import DATA, answers

import ogive
from ogive._format.persistent import Persistent
from ogive._format.upgrades import newest_version


@pytest.mark.parametrize("path", sorted(DATA.glob("format-*/*.ogive")), ids=lambda path: path.stem)
def test_a_released_checkpoint_answers_as_it_did(path):
    thing = ogive.load(path)
    assert answers(thing) == path.with_suffix(".json").read_text()
    exercise(thing)


@pytest.mark.parametrize("version", range(1, newest_version() + 1))
def test_every_kind_is_frozen(version):
    kinds = {type(ogive.load(path)) for path in DATA.glob(f"format-{version}/*.ogive")}
    since = {ogive.GroupedSketch: 2, ogive.Window: 2, ogive.Accumulator: 3}
    later = {kind for kind, first in since.items() if first > version}
    assert kinds == set(Persistent._classes.values()) - later
