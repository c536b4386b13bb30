"""Every command and Python entry as a whole process, on a small and a large input, beside its floor."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import commands_floors as floors
import commands_inputs as inputs
from commands_floors import starting
from commands_inputs import CLIP_FRAMES, RATE, Input

ROOT = Path(__file__).resolve().parents[2]
KEPT = ROOT / "build" / "benchmark"
SEARCH_SECONDS = 12
STEPS = 40
_NOISE_SECONDS = 0.2

RESNET = "--config vgg_gru --model.encoder resnet18 --model.features average --model.hidden 64 --data.size 64"
RECIPES = {
    "resnet": f"{RESNET} --data.frames 8 --train.batch_size 16",
    "small": "--config events --task.per_frame false --data.frames 16 --data.fps 10",
    "tracks": f"--config tracks --data.rate {RATE}",
}


class Case(NamedTuple):
    """A row's input at one size. Its methods are the floors."""

    folder: Path
    size: int
    runs: "Runs"

    def nothing(self) -> float:
        return starting()

    def jax(self) -> float:
        return starting("jax")

    def decoding(self) -> float:
        return starting("av") + floors.decoding(self.folder)

    def decoding_to_rgb(self) -> float:
        return starting("av", "numpy") + floors.decoding(self.folder, share=1)

    def caching_32_at_64(self) -> float:
        return starting("av", "numpy") + floors.decoding(self.folder, 32 / CLIP_FRAMES, 64, is_written=True)

    def caching_16_at_112(self) -> float:
        return starting("av", "numpy") + floors.decoding(self.folder, 16 / CLIP_FRAMES, 112, is_written=True)

    def tables(self) -> float:
        return starting("pandas") + floors.reading_tables(self.folder)

    def one_table(self) -> float:
        return starting("pandas") + floors.reading_tables(self.folder, "first.csv")

    def tracks(self) -> float:
        return starting("pandas") + floors.reading_tracks(self.folder)

    def arrays(self) -> float:
        return starting("numpy") + floors.reading_arrays(self.folder)

    def model_on_clips(self) -> float:
        model = floors.model_on_clips(self.runs["resnet"], self.size)
        return starting("jax", "av") + floors.decoding_for(self.runs["resnet"], self.folder) + model

    def model_on_arrays(self) -> float:
        model = floors.model_on_clips(self.runs["arrays"], self.size)
        return starting("jax") + floors.reading_arrays(self.folder) + model

    def model_on_video(self) -> float:
        model = floors.model_in_time(self.runs["events"], self.size)
        return starting("jax", "av") + floors.decoding_for(self.runs["events"], self.folder) + model

    def model_on_tracks(self) -> float:
        model = floors.model_in_time(self.runs["tracks"], 60 * self.size)
        return starting("jax", "pandas") + floors.reading_tracks(self.folder) + model

    def model_and_table(self) -> float:
        return self.model_on_tracks() + floors.writing_table(60 * RATE * self.size, 2 + len(inputs.LABELS))

    def model_and_encoding(self) -> float:
        model = floors.model_in_time(self.runs["events"], self.size)
        return starting("jax", "av") + floors.encoding_again(self.folder) + model

    def single_frames(self) -> float:
        return starting("jax") + floors.answering_singly(self.runs["small"], self.size)

    def steps_on_clips(self) -> float:
        caching = floors.decoding_for(self.runs["small"], self.folder, is_written=True)
        return starting("jax", "av") + caching + STEPS * floors.each_step(self.runs["small"])

    def steps_on_tracks(self) -> float:
        steps = STEPS * floors.each_step(self.runs["tracks"])
        return starting("jax", "pandas") + floors.reading_tracks(self.folder) + steps

    def two_folds(self) -> float:
        steps = 2 * STEPS * floors.each_step(self.runs["arrays"])
        return starting("jax") + floors.reading_arrays(self.folder) + steps

    def limit(self) -> float:
        return SEARCH_SECONDS


class Row(NamedTuple):
    """In a command, `{input}` is the input's folder, `{size}` its size, and any other name in braces a run."""

    title: str
    input: Input
    floor: Callable[[Case], float]
    command: str
    before: str = ""  # a command that is not timed


def python(code: str) -> str:
    return shlex.join(["-c", f"import glob, jaxtd, numpy as np; {code}"])


_TRAIN_CLIPS = f"train {RECIPES['small']} --data.path {{input}} --train.steps {STEPS} --workdir run"
_ON_ARRAYS = f"--data.path {{input}} --data.rate {RATE}"
_SWEEP = f"sweep --config tracks {_ON_ARRAYS} --data.folds 2 --train.steps {STEPS} --workdir sweep"
_PREPARE = f"prepare {RECIPES['resnet']} --data.path {{input}}"
_FRAMES = Input("nothing", "{:,} frames", 20, 10_000, lambda folder, size: None)
_SEARCHED = inputs.ARRAYS._replace(large=0)
_FILES = "glob.glob('{input}/*/*')"
_INDEX = "from jaxtd.annotations import read, table; read.read_clips({}, jaxtd.DataConfig(), table.LabelType({}))"

ROWS = [
    Row("`--help`", inputs.NOTHING, Case.nothing, "train --help"),
    Row("`monitor`", inputs.NOTHING, Case.nothing, "monitor -- true"),
    Row("`example`", inputs.NOTHING, Case.nothing, "example mice"),
    Row("`doctor`", inputs.NOTHING, Case.jax, "doctor"),
    Row("`import`", inputs.NOTHING, Case.jax, f"import {ROOT}/tests/fixtures/keras/whole3.keras --workdir run"),
    Row("`export`", inputs.NOTHING, Case.jax, "export {resnet} exported"),
    Row("`export` to ONNX", inputs.NOTHING, Case.jax, "export {resnet} model.onnx"),
    Row("`load_config`, `watch`", inputs.NOTHING, Case.nothing, python("jaxtd.load_config('probe'); jaxtd.watch()")),
    Row("indexing a list", inputs.LIST, Case.tables, python(_INDEX.format("'{input}/list.csv'", ""))),
    Row(
        "indexing label files",
        inputs.LABEL_FILES,
        Case.tables,
        python(_INDEX.format("'{input}'", "several=True, per_frame=True")),
    ),
    Row("`inspect`", inputs.CLIPS, Case.decoding, "inspect {input}"),
    Row("`inspect --sheet`", inputs.CLIPS._replace(large=0), Case.decoding, "inspect {input} --sheet sheet.png"),
    Row("`inspect --picture`", inputs.TRACKS, Case.tracks, "inspect {input}/labels.csv --data.rate 25 --picture a.png"),
    Row("`inspect`", inputs.ARRAYS, Case.arrays, f"inspect {{input}} --data.rate {RATE}"),
    Row("`prepare`", inputs.CLIPS, Case.caching_32_at_64, _PREPARE),
    Row("`cache --prune`", inputs.CLIPS._replace(large=0), Case.nothing, "cache --prune", _PREPARE),
    Row("`read_clip`", inputs.SHORT_VIDEO, Case.decoding_to_rgb, python("jaxtd.read_clip('{input}/video.mp4')")),
    Row(
        "`Loader`",
        inputs.CLIPS,
        Case.caching_16_at_112,
        python("all(jaxtd.Loader('{input}', dict([('data.size', 112)])))"),
    ),
    Row("`train --config`", inputs.CLIPS, Case.steps_on_clips, _TRAIN_CLIPS),
    Row(
        "`fit`",
        inputs.TRACKS,
        Case.steps_on_tracks,
        python(
            f"given = [('data.path', '{{input}}/labels.csv'), ('data.rate', {RATE}), ('train.steps', {STEPS})]; "
            "jaxtd.fit(jaxtd.load_config('tracks', dict(given)), workdir='run')"
        ),
    ),
    Row(
        "`train`, a search against its limit",
        _SEARCHED,
        Case.limit,
        f"train {_ON_ARRAYS} --minutes {SEARCH_SECONDS / 60}",
    ),
    Row(
        "`Classifier.fit` against its limit",
        _SEARCHED,
        Case.limit,
        python(
            f"files = {_FILES}; model = jaxtd.Classifier(minutes={SEARCH_SECONDS / 60}); "
            "model.fit(list(map(np.load, files)), [name.split('/')[-2] for name in files]).save('model.jaxtd')"
        ),
    ),
    Row("`sweep`", inputs.ARRAYS._replace(large=3000), Case.two_folds, _SWEEP),
    Row("`eval`", inputs.CLIPS, Case.model_on_clips, "eval {resnet} --data.path {input}"),
    Row("`evaluate`", inputs.TRACKS, Case.model_on_tracks, python("jaxtd.evaluate('{tracks}', '{input}/labels.csv')")),
    Row("`predict`", inputs.CLIPS, Case.model_on_clips, "predict {resnet} {input} --out answers.csv"),
    Row("`predict`", inputs.ARRAYS, Case.model_on_arrays, "predict {arrays} {input} --out answers.csv"),
    Row("`predict`", inputs.TRACKS, Case.model_and_table, "predict {tracks} {input}/tracks --out frames.csv"),
    Row("`predict --events`", inputs.LONG_TRACK, Case.model_on_tracks, "predict {tracks} {input}/tracks --events"),
    Row("`predict --events`", inputs.FULL_HD, Case.model_on_video, "predict {events} {input} --events"),
    Row("`predict --video`", inputs.SHORT_VIDEO, Case.model_and_encoding, "predict {events} {input} --video a.mp4"),
    Row("`predict --video`", inputs.SHORT_FULL_HD, Case.model_and_encoding, "predict {events} {input} --video a.mp4"),
    Row("`embed`", inputs.CLIPS, Case.model_on_clips, "embed {resnet} {input}"),
    Row(
        "`Predictor.timeline`",
        inputs.VIDEO,
        Case.model_on_video,
        python("list(jaxtd.Predictor('{events}').timeline('{input}/video.mp4'))"),
    ),
    Row(
        "`Predictor.stream`",
        _FRAMES,
        Case.single_frames,
        python(
            "live = jaxtd.Predictor('{small}').stream(); rng = np.random.default_rng(0); "
            "frames = rng.integers(0, 256, (100, 32, 32, 3), 'u1'); "
            "[live.push(frames[n % 100], n / 10) for n in range({size})]"
        ),
    ),
    Row(
        "`load`, `predict`",
        inputs.ARRAYS,
        Case.model_on_arrays,
        python(f"jaxtd.load('{{arrays}}').predict(list(map(np.load, {_FILES})))"),
    ),
    Row("`score`", inputs.CODINGS, Case.tables, f"score {{input}}/first.csv {{input}}/second.csv --data.rate {RATE}"),
    Row("`bouts`", inputs.CODINGS, Case.one_table, f"bouts {{input}}/first.csv --data.rate {RATE} --bin 60"),
    Row("`report`", inputs.TRACKS, Case.nothing, "report {own} --out report.html"),
    Row("`review`", inputs.TRACKS, Case.tracks, "review {own} --top 10"),
]

_EVENTS = "--config events --data.fps 10"
# The runs that the rows use, and what each learns from. Their few steps change no timing.
RUNS = {
    "resnet": (inputs.CLIPS, f"train {RECIPES['resnet']} --data.path {{input}}"),
    "small": (inputs.CLIPS, f"train {RECIPES['small']} --data.path {{input}}"),
    "events": (inputs.LABELLED_VIDEOS, f"train {_EVENTS} --data.path {{input}}/labels.csv"),
    "tracks": (inputs.TRACKS, f"train {RECIPES['tracks']} --data.path {{input}}/labels.csv"),
    "arrays": (inputs.ARRAYS, f"train --config tracks {_ON_ARRAYS}"),
}
_OWN = f"sweep {RECIPES['tracks']} --data.path {{input}}/labels.csv --data.folds 2"


class Process:
    """Runs commands with no cache but that of compiled programs."""

    def __init__(self, kept: Path) -> None:
        self._cache = kept / "cache"
        self._programs = self._cache / "compiled"
        self.prefix = [sys.executable]

    def run(self, commands: list[str]) -> float:
        """The seconds of the last. If a program had to be compiled, they all run a second time."""
        compiled = self._compiled()
        seconds = self._afresh(commands)
        return self._afresh(commands) if self._compiled() - compiled else seconds

    def _compiled(self) -> set[Path]:
        return {*self._programs.glob("*-cache"), *self._cache.glob("kernels/*.so")}

    def _afresh(self, commands: list[str]) -> float:
        for folder in set(self._cache.glob("*/")) - {self._programs, self._cache / "kernels"}:
            shutil.rmtree(folder)
        with tempfile.TemporaryDirectory(prefix="jaxtd-benchmark-") as scratch:
            return [self.once(command, scratch) for command in commands][-1]

    def once(self, command: str, folder: str | Path) -> float:
        words = shlex.split(command)
        variables = os.environ | {"JAXTD_CACHE": str(self._cache), "PYTHONPATH": str(ROOT), "JAX_PLATFORMS": "cpu"}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its byte code.
        if words[0] == "-c":  # A library call leaves JAX's cache to its caller.
            variables["JAX_COMPILATION_CACHE_DIR"] = str(self._programs)
            variables["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        else:
            words = ["-m", "jaxtd", *words]
        started = time.perf_counter()
        subprocess.run([*self.prefix, *words], cwd=folder, env=variables, capture_output=True, check=True)
        return time.perf_counter() - started


class Runs:
    """Trained when they are first asked for, and kept."""

    def __init__(self, kept: Path, process: Process) -> None:
        self._kept = kept
        self._process = process

    def __getitem__(self, name: str) -> Path:
        data, command = RUNS[name]
        return self._trained(name, command, data.folder(self._kept, data.small))

    def own(self, data: Path) -> Path:
        """A cross-validation of the row's own input."""
        return self._trained(data.name, _OWN, data)

    def _trained(self, name: str, command: str, data: Path) -> Path:
        run = self._kept / "runs" / name
        if not (run / "report.html").exists():
            self._process.once(f"{command.format(input=data)} --train.steps {STEPS} --workdir {run}", self._kept)
        return run


def filled(command: str, case: Case) -> str:
    def value(place: re.Match[str]) -> str:
        if place[1] == "own":
            return str(case.runs.own(case.folder))
        return str({"input": case.folder, "size": case.size}.get(place[1]) or case.runs[place[1]])

    return re.sub(r"{(\w+)}", value, command)


def name_of(row: Row) -> str:
    return ", ".join(filter(None, [row.title, row.input.words.format(row.input.large or row.input.small)]))


def _growth(sizes: list[int], seconds: list[float]) -> str:
    """What an item costs in the last input over what it costs in the second. The first gives the cost of starting."""
    second = max(seconds[1] - seconds[0], _NOISE_SECONDS) / (sizes[1] - sizes[0])
    last = max(seconds[2] - seconds[0], 0) / (sizes[2] - sizes[0])
    return f"{last / second:.1f}x"


def table(pattern: str = "", kept: Path = KEPT) -> list[list[str]]:
    """Of the rows whose names match."""
    process = Process(kept)
    runs = Runs(kept, process)

    def timed(row: Row, size: int) -> tuple[float, Case]:
        case = Case(row.input.folder(kept, size), size, runs)
        return process.run([filled(command, case) for command in (row.before, row.command) if command]), case

    def figures(row: Row) -> list[str]:
        small, case = timed(row, row.input.small)
        cells = [f"{small:.1f} s", f"{small - row.floor(case):+.1f} s"]
        if not row.input.large:
            return cells
        third, of_third = timed(row, row.input.large // 3)
        large, case = timed(row, row.input.large)
        floor = row.floor(case)
        growth = _growth([row.input.small, of_third.size, case.size], [small, third, large])
        return [*cells, f"{large:.1f} s", f"{floor:.1f} s", f"**{large / floor:.1f}x**", growth]

    lines = [["", "small", "over its floor", "large", "its floor", "ratio", "growth"]]
    for row in (row for row in ROWS if re.search(pattern, name_of(row))):
        try:
            cells = [name_of(row), *figures(row)]
        except Exception as error:  # The other rows are still worth their minutes.
            said = error.stderr if isinstance(error, subprocess.CalledProcessError) else None
            print(said.decode() if said else traceback.format_exc(), file=sys.stderr)
            cells = [name_of(row), "failed"]
        print(" | ".join(cells), file=sys.stderr, flush=True)
        lines.append(cells + [""] * (len(lines[0]) - len(cells)))
    return lines
