"""What a run keeps of its plan when a command comes again, and what is refused."""

import dataclasses
import itertools
import shutil
from pathlib import Path

import pytest

from jaxtd import JaxtdError, load_config
from jaxtd.config import ensembles, loading, settings
from jaxtd.config.architecture import Layout, Preprocessing
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Member, Record
from jaxtd.training import resume
from jaxtd.training.plan import default_run, make_plan
from tests.making import FIXTURES

RECIPE = "from jaxtd import *\nget_config = lambda: Config(data=DataConfig(adapt=True), optim=OptimConfig({}))"


def begun(config, **from_the_data):
    final = dataclasses.replace(config, data=dataclasses.replace(config.data, **from_the_data))
    run = Run("run")
    run.path.mkdir()
    run.write_record(Record(final, ("a", "b"), given=settings.stated(config), preset=config.preset.builtin))
    return run


def test_a_preset_that_changes_in_a_later_release_does_not_change_the_run(monkeypatch):
    preset = Path("inner.py").absolute()
    for module in (loading, resume):
        monkeypatch.setattr(module, "presets", lambda: {"inner": preset})
    preset.write_text(RECIPE.format("lr=0.5"))
    run = begun(load_config("inner", {"model.hidden": 9}), fps=7)
    preset.write_text(RECIPE.format("lr=0.25, warmup=3"))
    kept = resume.kept_settings(run.record(), load_config("inner", {"model.hidden": 9}))
    assert kept == {"data.fps": 7, "optim.lr": 0.5, "optim.warmup": 20}


@pytest.mark.parametrize(
    ("preset", "flags", "message"),
    [
        ("segment", {"optim.lr": 0.25}, "optim.lr was 0.5, and is now 0.25"),
        ("segment", {}, "optim.lr was 0.5, and is now 0.004"),
        ("segment", {"optim.lr": 0.5, "data.fps": 8}, "data.fps was 7.0, and is now 8.0"),
        ("events", {"optim.lr": 0.5}, "model.cell was tcn, and is now gru"),
    ],
)
def test_a_changed_command_is_refused_by_name(preset, flags, message):
    run = begun(load_config("segment", {"optim.lr": 0.5}), fps=7)
    resume.check_settings(run, load_config("segment", {"optim.lr": 0.5}), None)
    with pytest.raises(JaxtdError, match=message):
        resume.check_settings(run, load_config(preset, flags), None)


def test_an_edit_of_the_users_own_file_is_refused_by_name():
    Path("mine.py").write_text(RECIPE.format("lr=0.5"))
    run = begun(load_config("mine.py"), fps=7)
    assert resume.kept_settings(run.record(), load_config("mine.py")) == {"data.fps": 7}
    Path("mine.py").write_text(RECIPE.format("lr=0.5, warmup=3"))
    with pytest.raises(JaxtdError, match=r"optim\.warmup was 20, and is now 3"):
        resume.check_settings(run, load_config("mine.py"), None)


def test_the_machines_settings_follow_the_command():
    run = begun(load_config("motion"), workers=3, cache="off")
    assert resume.kept_settings(run.record(), load_config("motion")) == {}


def released(name, preset):
    """A stored run under runs/, and the settings of the command that began it."""
    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    run = Run(shutil.copytree(name, f"runs/{preset}-0"))
    pairs = itertools.pairwise(run.record().command)
    return run, {word[2:]: value for word, value in pairs if word[2:] in settings.FIELDS}


def is_found(run, preset, flags):
    return default_run(make_plan(load_config(preset, flags))).path == run.path


@pytest.mark.parametrize(("name", "preset"), [("tracks", "tracks"), ("ensemble", "vgg_gru")])
def test_a_run_of_format_2_is_found_by_its_command_and_by_no_other(name, preset):
    run, flags = released(name, preset)
    assert is_found(run, preset, flags)
    assert not is_found(run, preset, flags | {"model.temperature": 2})
    del flags["model.hidden"]
    assert not is_found(run, preset, flags)


def test_an_ensemble_is_not_resumed_as_its_first_model():
    first = load_config("motion")
    run = begun(first)
    whole = ensembles.joined([first, load_config("motion", {"model.cell": "lstm"})])
    member = Member(Preprocessing(), Layout(), {}, 0)
    run.write_record(dataclasses.replace(run.record(), config=whole, members=(member, member)))
    with pytest.raises(JaxtdError, match=r"model\.ensemble was"):
        resume.check_settings(run, first, None)


def test_a_record_comes_back_as_it_was_stored():
    config = load_config("events", {"task.decoding": '{"b": [0.5, 3]}', "model.ensemble": "data.size=8x16; optim.lr=1"})
    run = begun(config)
    assert run.record() == dataclasses.replace(
        Record(config, ("a", "b")), given=settings.stated(config), preset="events"
    )
