import errno
import os

import pytest
from faults import damage, scenarios
from faults.isolation import run_isolated, run_python
from faults.specimens import make_specimens

import ogive
from ogive._format.persistent import Persistent


def test_the_fuzzer_knows_every_kind_and_the_layout():
    specimens = make_specimens().values()
    assert set(map(type, specimens)) == set(Persistent._classes.values())
    for thing in specimens:
        assert damage.pack(*damage.unpack(thing.to_bytes())) == thing.to_bytes()


def test_some_booster_has_each_field_that_others_lack():
    models = [getattr(thing, "_model", None) for thing in make_specimens().values()]
    models = [model for model in models if model is not None]
    memories = [model.memory for model in models if model.memory is not None]
    for flags in (
        [model.spread is None for model in models],
        [model.weight_scale == 1 for model in models],
        [model.had_sparse_nan for model in models],
        [len(model.tied_cuts) > 0 for model in models],
        [len(memory.candidates) > 0 for memory in memories],
        [memory.kept.n_rows > 0 for memory in memories],
    ):
        assert any(flags) and not all(flags)


@pytest.mark.parametrize(
    ("target", "n_cases"),
    [
        ("checkpoints", 2000),
        ("messages", 2000),
        ("tables", 150),
        ("json", 1000),
        ("times", 50),
        ("records", 150),
        ("pipes", 60),
        ("limits", 150),
    ],
)
def test_damaged_input_is_refused_or_usable(target, n_cases):
    report = run_python("-m", "faults.fuzz", target, "--cases", str(n_cases))
    accepted, refused, _ = map(int, report.split()[::2])
    assert min(accepted, refused) > n_cases / 10


def test_nothing_leaks(monkeypatch):
    # AddressSanitizer would otherwise hold on to freed memory, and to each allocation's stack.
    options = ":quarantine_size_mb=0:malloc_context_size=0"
    monkeypatch.setenv("ASAN_OPTIONS", os.getenv("ASAN_OPTIONS", "") + options)
    report = run_python("-m", "faults.leaks", "--updates", "2000", "--creations", "500")
    assert report.count("blocks") == 18


def test_a_hundred_kills_leave_the_old_state_or_the_new(tmp_path):
    run_isolated(scenarios.kill_while_saving, str(tmp_path), 100)


def test_a_full_disk_leaves_the_old_file(tmp_path):
    run_isolated(scenarios.fill_the_disk, str(tmp_path))


def test_a_disk_found_full_only_when_flushing_leaves_the_old_file(tmp_path, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "state"
    ogive.Sketch().update([1.0]).save(path)
    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(OSError, match=r"No space left.*state"):
        ogive.Sketch().update([2.0]).save(path)
    assert (os.listdir(tmp_path), ogive.load(path).max) == (["state"], 1)


def test_a_read_only_folder_leaves_the_old_file():
    run_isolated(scenarios.save_into_a_read_only_folder)


def test_eight_threads_lose_no_row_of_a_sketch(tmp_path):
    run_isolated(scenarios.share_a_sketch, str(tmp_path))


@pytest.mark.parametrize(
    "scenario",
    [
        scenarios.share_a_histogram_and_an_accumulator,
        scenarios.share_single_rows_groups_and_a_window,
        scenarios.share_a_booster,
        scenarios.merge_both_ways,
        scenarios.fork_during_threaded_work,
    ],
)
def test_threads(scenario):
    run_isolated(scenario)


@pytest.mark.parametrize("use", ["predict", "keys", "import"])
def test_a_child_forked_during_a_first_use_keeps_working(use):
    run_isolated(scenarios.fork_during_a_first_use, use)


@pytest.mark.parametrize("n_threads", [1, 4])
def test_control_c_leaves_a_valid_object(n_threads):
    run_isolated(scenarios.press_control_c, n_threads)


def test_ties_without_given_bins_are_refused():
    header, arrays = damage.unpack(make_specimens()["booster of ties"].to_bytes())
    header["fields"]["bins_given"] = False
    with pytest.raises(ogive.CheckpointError, match="only for bins that were given"):
        ogive.from_bytes(damage.pack(header, arrays))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("hessian", -1e308, "too far below 0"), ("memory.kept_own_weights", 5e-324, "out of range")],
)
def test_numbers_that_would_overflow_in_an_update_are_refused(name, value, cause):
    header, arrays = damage.unpack(make_specimens()["updated"].to_bytes())
    arrays[name] = arrays[name].copy()
    arrays[name][0] = value
    with pytest.raises(ogive.CheckpointError, match=cause):
        ogive.from_bytes(damage.pack(header, arrays))
