"""What has been released stays. Add to these pins; never remove from them, and never remake the fixtures."""

import importlib
import inspect
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxtd
from jaxtd.cli import COMMANDS, main
from jaxtd.cli.arguments import Parser
from jaxtd.config import settings
from jaxtd.data import splits
from jaxtd.inference.stream import Stream
from jaxtd.runs import metrics
from jaxtd.runs.directory import Run
from jaxtd.training.plan import make_plan
from tests.making import FIXTURES, STORED_TASKS, losses, predicted, stored_task, summary_of

STORED = FIXTURES / "format1"


def interface():
    calls = {
        name: getattr(jaxtd, name) for name in ("fit", "evaluate", "load_config", "read_clip", "watch", "Predictor")
    }
    calls |= {name: getattr(jaxtd.Predictor, name) for name in ("predict", "timeline", "events", "embed", "stream")}
    calls["push"] = Stream.push
    flags = {}
    for command in COMMANDS:
        parser = Parser(command, "")
        importlib.import_module(f"jaxtd.cli.{command.replace('import', 'import_keras')}").declare(parser)
        flags[command] = " ".join(flag for action in parser._actions for flag in action.option_strings)
    return {
        "names": " ".join(jaxtd.__all__),
        "arguments": {name: " ".join(inspect.signature(call).parameters) for name, call in calls.items()},
        "settings": set(settings.FIELDS),
        "flags": flags,
    }


def keys(value, above=""):
    """Every key's path, looking into the first item of each list, and not into the keys that data names."""
    if isinstance(value, list):
        return keys(value[0], above) if value else set()
    named_by_data = ("classes", "listed", "sizes", "precision", "recall", "probabilities", "variables", "packages")
    if not isinstance(value, dict) or above.rstrip(".").endswith(named_by_data):
        return set()
    return {path for key, inner in value.items() for path in {above + key, *keys(inner, f"{above}{key}.")}}


def printed_keys(run, videos, read):
    commands = {
        "eval": [run, "--trust-code"],
        "predict": [run, videos / "darker/1.mp4", "--trust-code", "--window", 2],
        "inspect": [videos],
        "prepare": ["--data.path", videos, "--data.size", 16],
        "doctor": [],
        "report": [run, "--out", "page.html"],
    }
    found = {}
    for command, arguments in commands.items():
        assert main([command, *map(str, arguments), "--json"]) == 0
        found[command] = " ".join(sorted(keys(json.loads(read().splitlines()[0]))))
    return found


@pytest.mark.parametrize("release", ["format1", "tasks1"])
def test_no_name_has_gone(release):
    pinned, now = json.loads((FIXTURES / release / "interface.json").read_text()), interface()
    assert set(pinned["names"].split()) <= set(now["names"].split())
    assert all(hasattr(jaxtd, name) for name in jaxtd.__all__)
    assert pinned["defaults"].keys() <= now["settings"]
    for name, arguments in pinned["arguments"].items():
        assert now["arguments"][name].split()[: len(arguments.split())] == arguments.split()
    for command, flags in pinned["flags"].items():
        assert set(flags.split()) <= set(now["flags"][command].split())


def test_no_json_key_has_gone(trained, videos, capsys):
    pinned = json.loads((STORED / "interface.json").read_text())["printed"]
    now = printed_keys(trained, videos, lambda: capsys.readouterr().out)
    for command, paths in pinned.items():
        assert set(paths.split()) <= set(now[command].split()), command
    for name in ("config.json", "summary.json"):
        assert keys(json.loads((STORED / "run" / name).read_text())) <= keys(json.loads((trained / name).read_text()))
    assert set().union(*metrics.read(Run(STORED / "run"))) <= set().union(*metrics.read(Run(trained)))


def test_a_run_of_format_1_evaluates_reports_and_resumes():
    run, expected = Path(shutil.copytree(STORED / "run", "run")), json.loads((STORED / "expected.json").read_text())
    assert jaxtd.evaluate(run).loss == pytest.approx(summary_of(run)["val"]["loss"], rel=1e-4)
    assert main(["report", "run"]) == 0
    jaxtd.fit(jaxtd.load_config("vgg_gru", expected["settings"] | {"train.steps": 5}), run)
    assert losses(run) == pytest.approx(expected["losses"], rel=1e-3)


def test_a_split_seed_keeps_its_meaning():
    expected = json.loads((STORED / "expected.json").read_text())
    assert splits.stratified_parts("ab" * 10, range(20), [0.8, 0.2], 0) == expected["split"]


@pytest.mark.parametrize("name", STORED_TASKS)
def test_a_stored_run_of_each_task_predicts_reports_and_resumes(name):
    run = Path(shutil.copytree(FIXTURES / "tasks1" / name, "run"))
    expected, (config, data) = json.loads((run / "expected.json").read_text()), stored_task(name, steps=4)
    slack = 10 if name == "flow" else 1  # OpenCV rounds differently on other CPUs
    assert predicted(run, data[0][0]) == pytest.approx(expected["predicted"], abs=1e-4 * slack)
    assert main(["report", "run"]) == 0
    before = keys(summary_of(run))
    assert before <= keys(jaxtd.fit(config, run, data))
    assert losses(run) == pytest.approx(expected["losses"], rel=1e-3 * slack)


@pytest.fixture
def released(capsys):
    """The project in tests/fixtures/presets1, in a new place; and a way to run commands in it."""
    shutil.copytree(FIXTURES / "presets1", ".", dirs_exist_ok=True)

    def command(words):
        capsys.readouterr()
        assert main([*words.split(), "--json"]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return json.loads(Path("expected.json").read_text()), command


@pytest.mark.parametrize("preset", ["motion", pytest.param("events", marks=pytest.mark.thorough)])
def test_a_run_on_earlier_defaults_predicts_as_it_did_and_its_command_resumes_it(preset, released):
    expected, command = released[0][preset], released[1]
    run = expected["run"]
    for line, before in zip(command(f"predict {run} videos/1.mp4"), expected["predicted"], strict=True):
        assert line["probabilities"] == pytest.approx(before["probabilities"], abs=1e-3)
    scores, before = (
        command(f"eval {run} --data.path {'events' if preset == 'events' else 'clips'}.csv")[0],
        expected["eval"][0],
    )
    assert scores["loss"] == pytest.approx(before["loss"], rel=1e-2) and scores.get("event_f1") == before.get(
        "event_f1"
    )
    for steps in (4, 5)[preset == "motion" :]:  # once it has been written anew, too
        assert Path(command(f"{expected['command']} --train.steps {steps}")[0]["workdir"]) == Path(run).absolute()
    assert losses(run)[:4] == pytest.approx(expected["losses"][:4], rel=1e-2)


@pytest.mark.parametrize("key", settings.STORED)
def test_what_only_stored_runs_need_cannot_be_given(key):
    with pytest.raises(jaxtd.JaxtdError, match=f"no setting {key}"):
        jaxtd.load_config("motion", {key: settings.DEFAULTS[key]})


def test_a_new_run_from_one_on_earlier_defaults_has_todays(released):
    data = make_plan(jaxtd.load_config("motion"), "clips.csv", init=released[0]["motion"]["run"]).config.data
    assert (data.resize, data.min_fps) == ("stretch", 2)


@pytest.mark.thorough
def test_a_sweep_on_earlier_defaults_keeps_its_score_and_gives_them_to_more_seeds(released):
    expected, command = released[0]["sweep"], released[1]
    (result,) = command(f"{expected['command']} --train.steps 3 --seeds 2")[0]["results"]
    assert result["seeds"][0] == expected["score"]
    assert {
        (data.flip, data.resize, data.cover) for data in (Run(run).record().config.data for run in result["runs"])
    } == {(True, "crop", False)}


def test_an_exported_folder_is_rebuilt_from_its_weights(released):
    expected, command = released[0]["events"], released[1]
    command("export exported rebuilt")
    command(f"export {expected['run']} direct")
    frames = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 8, 3), np.uint8)
    rebuilt, direct = (
        jax.export.deserialize(bytearray(Path(n, "model.jax").read_bytes())) for n in ("rebuilt", "direct")
    )
    np.testing.assert_array_equal(rebuilt.call(frames), direct.call(frames))
    assert (
        json.loads(Path("rebuilt/model.json").read_text())["task"]
        == json.loads(Path("exported/model.json").read_text())["task"]
    )
