import threading

import pytest

from ogive._base.notes import note
from ogive._input.reading.ahead import one_ahead


def test_an_abandoned_reader_waits_for_no_thread():
    """The collector may close it where a wait never ends, as in a thread that is starting."""
    is_busy, may_end, has_ended = threading.Event(), threading.Event(), threading.Event()

    def items():
        yield 1
        is_busy.set()
        may_end.wait(20)
        has_ended.set()

    reader = one_ahead(items())
    assert next(reader) == 1
    assert is_busy.wait(20)
    reader.close()
    assert not has_ended.is_set()
    may_end.set()
    assert has_ended.wait(20)


def test_notes_and_errors_come_in_their_turn(recwarn):
    has_noted = threading.Event()

    def items():
        yield 1
        note("further down")
        has_noted.set()
        raise ValueError("last")

    reader = one_ahead(items())
    assert next(reader) == 1
    assert has_noted.wait(20)
    assert not recwarn
    with pytest.raises(ValueError, match="last"):
        next(reader)
    assert [str(each.message) for each in recwarn] == ["further down"]
