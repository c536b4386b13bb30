"""No command replaces one of its inputs, or without --overwrite a file that jaxtd did not write."""

import importlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

import jaxtd
from jaxtd.cli import COMMANDS
from jaxtd.cli.arguments import Parser
from jaxtd.config import settings
from jaxtd.runs.directory import Run
from tests.making import FIXTURES, JAXTD, TINY, fading, tiny, write_video

RESULTS = ["events.csv", "predictions.csv", "problems.csv", "report.html", "labels.jpg"]
RUN = ["run/config.json", "run/events.csv", "run/predictions.csv", "run/checkpoints/2/progress.json"]
DATA = ["list.csv", "videos/0.mp4"]
OTHER_DATA = ["other/0.mp4", "other/0.csv"]
EVENTS = "--task.per_frame true --train.steps 2"


class Use(NamedTuple):
    line: str
    inputs: list[str]


USES = {
    "train": [
        Use(
            f"--config mine.py --init run --trust-code --data.path list.csv --data.test_path other {EVENTS}",
            ["mine.py", *RUN, *DATA, *OTHER_DATA],
        ),
        Use("--data.path list.csv", DATA),
    ],
    "sweep": [Use(f"--config mine.py --data.path list.csv {EVENTS}", ["mine.py", *DATA])],
    "eval": [Use("run --trust-code", RUN + DATA), Use("run --trust-code --data.path other", OTHER_DATA)],
    "predict": [Use("run new --trust-code", [*RUN, "list.csv", "new/a.mp4"])],
    "bouts": [
        Use("list.csv --recordings sheet.csv", [*DATA, "sheet.csv"]),
        Use("other", OTHER_DATA),
        Use("run", ["run/events.csv"]),
    ],
    "review": [Use("run new --trust-code", [*RUN, *DATA, "new/a.mp4"])],
    "embed": [Use("run new --trust-code", [*RUN, "new/a.mp4"])],
    "example": [Use("", [])],
    "inspect": [Use("list.csv --config mine.py", ["mine.py", *DATA]), Use("other", OTHER_DATA)],
    "report": [Use("run --recordings sheet.csv", [*RUN, "list.csv", "sheet.csv"])],
    "import": [Use("model.h5 --architecture model.json", ["model.h5", "model.json"])],
    "export": [Use("run --trust-code", RUN)],
}
# For each output flag: values for it, each with the files that the command would then write.
FOLDERS = {
    ("train", "--workdir"): {"out": [f"out/{name}" for name in RESULTS]},
    ("sweep", "--workdir"): {"out": ["out/predictions.csv", "out/report.html"]},
    ("import", "--workdir"): {"out": ["out/problems.csv"]},
    ("predict", "--heatmap"): {"out": ["out/a.mp4@000000-000003.png"]},
    ("predict", "--video"): {"out.mp4": ["out.mp4"], "out": ["out/a.mp4"]},
    ("example", "folder"): {"out": ["out/labels.csv"]},
    ("report", "--out"): {"out.html": ["out.html"]},
    ("export", "out"): {"out.onnx": ["out.onnx"], "out": ["out/model.json", "out/model.safetensors"]},
}
# What the arguments that are no paths show in --help. A new kind must be added here, or declared as a path.
NO_PATHS = {"N", "M", "S", "SECONDS", "NAME", "KEY=A,B", "I/N", "A,B", "X[,Y,Z]", "-- COMMAND", "COLUMN"}
ONLY_READ = {"TRUTH", "[PREDICTED]"}  # the lists of `score`, which writes nothing


def parser_of(name):
    parser = Parser(name, "")
    importlib.import_module(f"jaxtd.cli.{'import_keras' if name == 'import' else name}").declare(parser)
    return parser


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def stored_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for number in range(5):
        write_video(folder / f"videos/{number}.mp4", fading(number))
    rows = [f"videos/{number}.mp4,a,0.2,0.6,{'train' if number else 'val'}\n" for number in range(5)]
    (folder / "list.csv").write_text("path,label,start,end,split\n" + "".join(rows))
    (folder / "sheet.csv").write_text("path,treatment\nvideos/0.mp4,saline\n")
    write_video(folder / "other/0.mp4", fading(6))
    (folder / "other/0.csv").write_text("label,start,end\na,0.2,0.6\n")
    write_video(folder / "new/a.mp4", fading(7))
    shutil.copy(TINY, folder / "mine.py")
    shutil.copy(FIXTURES / "keras/nested3.weights.h5", folder / "model.h5")
    shutil.copy(FIXTURES / "keras/nested3.json", folder / "model.json")
    jaxtd.fit(tiny({"task.per_frame": True, "train.steps": 2}), folder / "run", folder / "list.csv")
    return folder.rename(f"{folder}-moved")  # so that a copy's run reads the copy's data


@pytest.fixture
def project(stored_project):
    shutil.copytree(stored_project, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_path_is_declared_as_an_input_or_an_output(name):
    parser = parser_of(name)
    known = NO_PATHS if parser.outputs else NO_PATHS | ONLY_READ
    for action in parser._actions:
        if action.nargs != 0 and not action.choices and action.dest not in settings.FIELDS:
            assert action.dest in parser.inputs | parser.outputs or action.metavar in known, action.dest
            assert action.dest in parser.inputs | parser.outputs or action.type is not Path, action.dest
    assert bool(parser.outputs) == (name in USES) == ("--overwrite" in parser._option_string_actions)
    used = [parser.parse_args([*shlex.split(use.line), *required_outputs(parser)]) for use in USES.get(name, [])]
    for dest in parser.inputs if used else []:
        assert any(getattr(arguments, dest) for arguments in used), f"no use of {name} gives {dest}"


def required_outputs(parser):
    flags = [parser.outputs[a.dest].flag for a in parser._actions if a.required and a.dest in parser.outputs]
    return [word for flag in flags for word in aimed(flag, "out")]


def aimed(flag, value):
    return [flag, value] if flag.startswith("--") else [value]


@pytest.mark.parametrize(
    ("name", "output"),
    [
        pytest.param(name, output, id=f"{name} {output.flag}")
        for name in COMMANDS
        for output in parser_of(name).outputs.values()
    ],
)
def test_no_output_replaces_an_input_or_a_strangers_file(project, call, name, output):
    plain = f"out{output.suffixes[0] if output.suffixes else '.png'}"
    places = {plain: [plain]} if output.is_file else FOLDERS[name, output.flag]
    before = contents()

    def refusal(use, value, *more):
        return call(name, *shlex.split(use.line), *aimed(output.flag, value), *more, code=2)

    for use in USES[name]:
        for path in use.inputs:
            refusal(use, path)
            refusal(use, f"videos/../{path}", "--overwrite")
        for value, written in places.items():
            for target in map(Path, written):
                target.parent.mkdir(exist_ok=True)
                target.write_text("my notes")
                assert "--overwrite" in refusal(use, value)
                assert target.read_text() == "my notes"
                target.unlink()
                # A link has a name that the command accepts, so nothing but the guard can refuse it.
                for path in use.inputs:
                    for link in (os.link, os.symlink):
                        link(os.path.abspath(path), target)
                        assert "would be lost" in refusal(use, value), path
                        assert "one of the command's inputs" in refusal(use, value, "--overwrite"), path
                        target.unlink()
    after = contents()
    assert {path: after.get(path) for path in before} == before


def test_the_same_command_works_again_wherever_it_is_and_an_edit_makes_the_file_its_editors(project, call, monkeypatch):
    line = ["eval", "run", "--trust-code", "--predictions"]
    call(*line, "first/said.csv")
    written = Path("first/said.csv").read_text()
    Path("copy").mkdir()
    Path("copy/said.csv").write_text(written)
    monkeypatch.setenv("JAXTD_CACHE", "another cache")
    call(*line, "copy/said.csv")
    Path("first").rename("moved")
    if os.listxattr("moved/said.csv"):  # Not every disk has such attributes.
        monkeypatch.setenv("XDG_STATE_HOME", os.path.abspath("another account"))
    call(*line, "moved/said.csv")
    assert os.listdir("moved") == ["said.csv"]

    Path("moved/said.csv").write_text(written + "my note\n")
    Path("moved/said.csv").chmod(0o640)
    Path("link.csv").symlink_to("moved/said.csv")
    assert "--overwrite" in call(*line, "link.csv", code=2)
    call(*line, "link.csv", "--overwrite")
    assert Path("link.csv").is_symlink() and Path("moved/said.csv").read_text() == written
    assert Path("moved/said.csv").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "line",
    [
        pytest.param("example demo", marks=pytest.mark.thorough),
        "import model.h5 --architecture model.json --workdir imported",
        "predict run new --trust-code --out new/said.csv --heatmap new/heat --video new/seen",
        "embed run new --trust-code",
        "inspect list.csv --sheet a.png --picture b.png",
        "report run --csv table.csv",
        "review run --trust-code --out list.xlsx",
    ],
)
def test_twice_is_as_once(project, call, line):
    call(*line.split())
    files = contents().keys()
    call(*line.split())
    assert contents().keys() == files


@pytest.mark.parametrize(
    "line",
    [
        "inspect list.csv --sheet a.png --picture ./a.png",
        "report run --out a.csv --csv a.csv",
        "predict run new --trust-code --out a --video a",
        "predict run new --trust-code --out a --heatmap a",
    ],
)
def test_two_outputs_cannot_share_a_name(project, call, line):
    assert "Two of the command's outputs" in call(*line.split(), code=2)


@pytest.mark.parametrize(
    ("command", "out"), [("predict", "a.csv"), ("predict --events", "a.boris"), ("embed", "a.npz")]
)
def test_answers_for_a_clip_that_can_no_longer_be_read_are_kept(project, call, command, out):
    line = [*command.split(), "run", "videos", "--trust-code", "--out", out]
    call(*line)
    earlier = Path(out).read_bytes()
    Path("videos/1.mp4").write_text("cut short")
    assert "is left as it was" in call(*line, code=2)
    assert Path(out).read_bytes() == earlier
    call(*line, "--overwrite", code=2)
    fewer = Path(out).read_bytes()
    assert len(fewer) < len(earlier)
    for path in Path("videos").iterdir():
        path.write_text("cut short")
    assert "5 of 5 clips" in call(*line, "--overwrite", code=2)
    assert Path(out).read_bytes() == fewer


@pytest.mark.parametrize("limit", ["", "ulimit -f 4;"], ids=["the workbook's disk", "the temporary folder's"])
def test_a_full_disk_is_named_without_a_traceback(limit):
    Path("list.csv").write_text("path,label,start,end\n" + "".join(f"{n}.mp4,a,1,2\n" for n in range(100)))
    Path("full.xlsx").symlink_to("/dev/full")
    line = f"{limit} {shlex.join(JAXTD)} bouts list.csv --out full.xlsx"
    ended = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr
    assert ended.stderr.splitlines()[-1].startswith("error: Cannot write to")


@pytest.mark.parametrize(
    "name", [*RESULTS, "summary.json", "twins.json", "answers.npz", "code/model_encoder.py", "checkpoints/1", "members"]
)
def test_fit_refuses_a_folder_with_one_of_its_names_before_it_reads_any_data(name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    with pytest.raises(jaxtd.JaxtdError, match=name.partition("/")[0]):
        jaxtd.fit(tiny(), ".", "no such data")
    assert contents() == {Path(name): b"mine"}


@pytest.mark.parametrize("name", ["events.csv", "config.py", "search/signals.npz", "out_of_fold.npz"])
def test_a_search_refuses_such_a_folder_too(call, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    assert name.rpartition("/")[2] in call("train", "--data.path", "no such data", "--workdir", ".", code=2)
    assert contents() == {Path(name): b"mine"}


@pytest.mark.parametrize("name", ["best.model/notes.txt", "best.partial/notes.txt", "mine/seed0.failed"])
def test_a_sweep_deletes_nothing_of_anyone_elses(project, call, name):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    line = ["sweep", "--config", "mine.py", "--data.path", "list.csv", "--workdir", "out", "--overwrite"]
    assert name.partition("/")[0] in call(*line, code=2)
    Path("out/sweep.json").write_text('{"format": 1, "results": []}')
    if name.endswith(".txt"):
        assert "notes.txt in it would be lost" in call(*line, code=2)
    assert Path("out", name).read_text() == "mine"


def further(steps):
    line = f"train --config {TINY} --data.path list.csv --task.per_frame true --train.steps {steps} --workdir run"
    return line.split()


def test_edits_to_a_finished_run_outlast_its_review_and_stop_further_training(project, call):
    Path("run/events.csv").write_text("my corrections")
    call("review", "run", "--trust-code")
    call("report", "run")
    call(*further(2), "--overwrite")  # It has finished, so nothing is written.
    before = contents("run")
    assert "events.csv" in call(*further(3), code=2)
    assert contents("run") == before and before[Path("run/events.csv")] == b"my corrections"
    call(*further(3), "--overwrite")
    assert Path("run/events.csv").read_text().startswith("path,")

    Path("run/report.html").write_text("my report")
    assert "--overwrite" in call("report", "run", code=2)
    call("report", "run", "--overwrite")
    assert Path("run/report.html").read_text() != "my report"


def test_a_run_from_before_the_ledger_goes_on_and_keeps_what_may_be_edits(project, call):
    Path("run/.written.json").unlink()
    Path("run/events.csv").write_text("my corrections")
    call("report", "run")
    call(*further(3))
    assert Run("run").summary()["steps"] == 3
    assert Path("run/events.earlier.csv").read_text() == "my corrections"


@pytest.mark.parametrize("flag", ["--clear", "--prune"])
def test_clearing_a_folder_that_is_no_cache_changes_nothing(project, call, flag):
    for name in ("compiled/notes.txt", "kernels/mine.so", "frames-v1/00/clip.mp4", "names-v1/list.csv"):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text("mine")
    before = contents()
    call("cache", flag, "--data.cache", ".")
    assert contents() == before
