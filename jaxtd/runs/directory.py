"""A run's directory: what lies where, who may write it, and whether a restart matches it."""

import contextlib
import functools
import itertools
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, TypeVar

import filelock
import msgspec
import numpy as np

from jaxtd.config import custom, planning, settings
from jaxtd.errors import JaxtdError, some, writing
from jaxtd.runs import checkpoints, corrections, fileio, ledger, model_file, moving
from jaxtd.runs.ledger import Ledger
from jaxtd.runs.pictured import Figure, PicturedMistake, PicturedPair
from jaxtd.runs.record import FORMAT, RECORD_FORMAT, Record

SPLIT_FORMAT = 2
SWEEP_RESULTS = "sweep.json"
SWEEP_MODEL = "best.model"
ANSWERS = "answers.npz"
OUT_OF_FOLD = "out_of_fold.npz"
TUNING = "tuning.npz"  # the predictions that chose its thresholds, where ANSWERS has the test's
SEARCH_STATE = "search.json"
LABELS = "training_labels.json"
# The files that are for people, who may edit them.
_RESULTS = ("events.csv", "predictions.csv", "problems.csv", "report.html", "labels.jpg")
_EDITABLE = (*_RESULTS, "review.html", "config.py")
# Those that a run reads back, and so cannot share with anything else in its folder.
_STATE = (
    *("summary.json", "split.json", "mistakes.json", "twins.json", "figures.json", "metrics.jsonl"),
    *(ANSWERS, OUT_OF_FOLD, TUNING, LABELS, "checkpoints"),
)
_FOLDERS = ("tensorboard", "code", "search", "members")
T = TypeVar("T")


class SplitRow(NamedTuple):
    """A clip as the run remembers it."""

    name: str
    label: str
    split: str
    digest: str
    groups: Sequence[str] = ()


class LabelRow(NamedTuple):
    """A row of the labels, as the run read it."""

    path: str
    split: str
    group: str | None
    subject: str
    start: float | None
    end: float | None
    in_frames: bool
    values: dict[str, float | None]  # by name: 1 for a label that is present, or a number. None is unknown


class _LabelFile(msgspec.Struct):
    rows: list[LabelRow] = msgspec.field(default_factory=list)


class _SplitFile(msgspec.Struct):
    clips: list[SplitRow] = msgspec.field(default_factory=list)
    inherited: list[SplitRow] = msgspec.field(default_factory=list)


class _DataPath(msgspec.Struct):
    path: str | None = None


class _DataSection(msgspec.Struct):
    data: _DataPath


class _Origin(msgspec.Struct):
    """Where the run and its data were, when config.json or summary.json was written."""

    workdir: str | None = None
    config: _DataSection | None = None


class _ReportFile(msgspec.Struct):
    """Each of the report's files has one of these lists."""

    clips: list[PicturedMistake] = msgspec.field(default_factory=list)
    pairs: list[PicturedPair] = msgspec.field(default_factory=list)
    figures: list[Figure] = msgspec.field(default_factory=list)


def code_name(key: str) -> str:
    """The place in a run of the code that a setting names."""
    return f"code/{key.replace('.', '_')}.py"


class Run:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.file = self.path if model_file.is_one(self.path) else None  # a saved model, which is only ever read
        if self.file:
            self.path = model_file.unpacked(self.file)
        if (self.path / SWEEP_RESULTS).exists() and (self.path / SWEEP_MODEL).exists():
            self.path /= SWEEP_MODEL  # A sweep stands for its best model.
        self.name = self.path.parent.name if self.path.name == SWEEP_MODEL else self.path.name
        self.review = self.path / "review.html"
        self.events = self.path / "events.csv"
        self.search = self.path / "search"
        self.chosen_config = self.path / "config.py"
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.report = self.path / "report.html"
        self.label_picture = self.path / "labels.jpg"
        self._config = self.path / "config.json"
        self._summary = self.path / "summary.json"
        self.results = [self.path / name for name in _RESULTS]  # what training writes for people

    def __str__(self) -> str:
        return str(self.source.relative_to(Path.cwd()) if self.source.is_relative_to(Path.cwd()) else self.source)

    @property
    def source(self) -> Path:
        """What the user knows it as."""
        return self.file or self.path

    def exists(self) -> bool:
        return self._config.exists()

    def has_search(self) -> bool:
        return (self.search / SEARCH_STATE).exists()

    def is_started(self) -> bool:
        """A search has begun before it has a model."""
        return self.exists() or self.has_search()

    def files(self) -> Iterator[Path]:
        """All that is there under the names that a run, or the sweep that it stands for, gives."""
        places = (
            [self.path / name for name in (self._config.name, ledger.NAME, *_EDITABLE, *_STATE, *_FOLDERS)]
            if self.exists()
            else []
        )
        places += filter(None, [corrections.copy_in(self.path)])
        if self.path.name == SWEEP_MODEL:
            places += [self.path.parent / name for name in (SWEEP_RESULTS, "predictions.csv", "report.html")]
            places += self.path.parent.glob("*/seed*")
        for place in [self.file] if self.file else places:
            yield from (path for path in (place, *place.rglob("*")) if path.is_file())

    def foreign_files(self) -> list[Path]:
        """What people have put into the folder, or edited there."""
        own = {*self.files(), *self.path.glob(".*")}
        added = [path for path in self.path.rglob("*") if path.is_file() and path not in own]
        return added + self.ledger().foreign(self.path / name for name in _EDITABLE)

    def ledger(self) -> Ledger:
        earlier = _EDITABLE if self.exists() else [self.chosen_config.name] if self.has_search() else []
        return Ledger(self.path, _EDITABLE, earlier)

    def check_writable(self) -> None:
        """That training here would replace nothing of anyone else's."""
        if self.source.exists() and not self.source.is_dir():
            raise JaxtdError(f"{self.source} is not a run, but a file. Choose another --workdir.")
        if not self.exists():
            places = [self.path / name for name in (*_STATE, SWEEP_RESULTS, *map(code_name, custom.SETTINGS))]
            places += [self.path / name for name in _FOLDERS if not (self.path / name).is_dir()]
            if self.has_search():  # A search writes this before its model.
                places.remove(self.path / OUT_OF_FOLD)
            if foreign := [str(path.relative_to(self.path)) for path in places if os.path.lexists(path)]:
                raise JaxtdError(f"{self.path} is not a run, but holds {some(foreign)}. Choose another --workdir.")
        self._check_results()

    def _check_results(self) -> None:
        self.ledger().check(self.results)
        if self.path.parent.name == "members" and (ensemble := Run(self.path.parent.parent)).exists():
            ensemble.ledger().check(ensemble.results)

    def record(self) -> Record:
        """The stored record. It may name custom code, but nothing is imported: see `trusted_record`."""
        if not self.exists() and (self.search.exists() or (self.path / SWEEP_RESULTS).exists()):
            raise JaxtdError(f"{self.path} has no model yet. Run its command again; what has finished is not repeated.")
        if self.path.is_file():
            raise JaxtdError(
                f"{self.path} is not a run, nor a model that jaxtd saved. Give a run's folder, or such a file."
            )
        if not self.exists():
            raise JaxtdError(f"{self.path} is not a run: it has no config.json. Give a folder that `jaxtd train` made.")
        try:
            record = Record.from_json(fileio.read_json(self._config, RECORD_FORMAT))
            return record.with_config(corrections.located(moving.located(record.config, self._locator()), self.path))
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise JaxtdError(f"{self._config} is damaged ({error!r}). Restore it, or use another run.") from error

    def for_corrections(self, path: str | None) -> "Run":
        """Itself, unless it has learnt from other labels. Then it is the folder beside it for this round of review."""
        if not path:
            return self
        rounds = itertools.chain([self], map(Run, corrections.rounds(self.path)))
        own = settings.absolute(path)
        return next(run for run in rounds if not run.is_started() or corrections.are_kept(run.path, own))

    def finished_neighbours(self) -> list["Run"]:
        """The other runs in the same folder, the latest first."""
        summaries = sorted(self.path.parent.glob(f"*/{self._summary.name}"), key=os.path.getmtime, reverse=True)
        return [Run(summary.parent) for summary in summaries if summary.parent != self.path]

    def _locator(self) -> moving.Locate:
        origin = self._read(_Origin, self._config.name, RECORD_FORMAT)
        before = origin.workdir or self._read(_Origin, self._summary.name).workdir
        data = origin.config.data.path if origin.config else None
        return moving.locator(before, self.path, data, lambda: [row.name for row in self._split_file().clips])

    def trusted_record(self, trust_code: bool) -> Record:
        """The record for using the model: without training's code, and with the run's own copy of the model's."""
        record = self.record()
        of_model = custom.check_trusted(record.config, trust_code)
        of_training = [*custom.used(record.config).keys() - of_model.keys(), "train.metrics"]
        config = planning.with_settled(planning.without(record.config, of_training), self.copies_of(of_model))
        return record.with_config(config)

    def copies_of(self, code: Mapping[str, str]) -> dict[str, str]:
        """Those settings, naming the run's own copies of their code, where it has any."""
        copies = {key: self.code_copy(key) for key in code}
        return {key: f"{copy}:{code[key].rpartition(':')[2]}" for key, copy in copies.items() if copy.exists()}

    def reported_checkpoint(self) -> str:
        """Which one stands for the run: the best under train.patience, once there is one, and otherwise the latest."""
        train = self.record().config.train
        return "best" if train.patience and train.restore_best and checkpoints.has_best(self.checkpoints) else "latest"

    def was_chosen_by_validation(self) -> bool:
        """Whether its validation clips picked the checkpoint, or in a sweep the winner."""
        return self.path.name == SWEEP_MODEL or self.reported_checkpoint() == "best"

    def write_record(self, record: Record) -> None:
        """Training begins with this, so it is also where a finished run is checked before it goes further."""
        data = record.config.data
        lists = [
            path
            for path in (data.path, data.val_path, data.test_path, data.corrections)
            if path and os.path.isfile(path)
        ]
        if taken := [path for path in self.results if path.exists() and any(map(path.samefile, lists))]:
            raise JaxtdError(f"{taken[0]} holds the run's labels, which would be lost. Choose another --workdir.")
        self._check_results()
        self.ledger().begin()
        corrections.keep(self.path, data.corrections)
        fileio.write_json(self._config, {**record.to_json(), "workdir": str(self.path)})

    def write_code(self, record: Record) -> None:
        for key, name in custom.used(record.config).items():
            if (copy := custom.copy_of(name)) is not None:
                fileio.write_whole(self.code_copy(key), copy)

    def code_copy(self, key: str) -> Path:
        return self.path / code_name(key)

    def split(self) -> list[SplitRow]:
        """Empty for an imported model."""
        locate = self._locator()
        return [row._replace(name=locate(row.name)) for row in self._split_file().clips]

    def inherited(self) -> list[SplitRow]:
        """The clips that the runs before this one, by --init, were trained on."""
        return self._split_file().inherited

    def stored_names(self) -> list[str]:
        """Of all clips that its files name, as they stand there."""
        stored = self._split_file()
        return [row.name for row in (*stored.clips, *stored.inherited)]

    def labels(self) -> list[LabelRow]:
        """Of a run that did not keep them, only the names that each clip had."""
        if not (self.path / LABELS).exists():
            named = [(row, filter(None, row.label.partition("#")[0].split(";"))) for row in self.split()]
            return [LabelRow(r.name, r.split, None, "", None, None, False, dict.fromkeys(own, 1.0)) for r, own in named]
        locate = functools.cache(self._locator())
        return [row._replace(path=locate(row.path)) for row in self._read(_LabelFile, LABELS).rows]

    def write_labels(self, rows: Sequence[LabelRow]) -> None:
        stored = {"format": FORMAT, "columns": LabelRow._fields, "rows": rows}
        fileio.write_whole(self.path / LABELS, fileio.to_json(stored))

    def _split_file(self) -> _SplitFile:
        return self._read(_SplitFile, "split.json", SPLIT_FORMAT)

    def write_split(self, rows: Sequence[SplitRow], inherited: Sequence[SplitRow] = ()) -> None:
        own, earlier = (",\n".join(map(fileio.to_json, some)) for some in (rows, inherited))
        head = f'"format": {SPLIT_FORMAT}, "columns": {fileio.to_json(SplitRow._fields)}'
        fileio.write_whole(self.path / "split.json", f'{{{head}, "clips": [\n{own}\n], "inherited": [{earlier}]}}\n')

    def write_problems(self, problems: Sequence[tuple[str, str]]) -> None:
        fileio.write_whole(self.path / "problems.csv", fileio.to_csv([("path", "reason"), *problems]))

    def write_predictions(self, table: str) -> None:
        fileio.write_whole(self.path / "predictions.csv", table)

    def mistakes(self) -> list[PicturedMistake]:
        return self._read(_ReportFile, "mistakes.json").clips

    def write_mistakes(self, clips: Sequence[PicturedMistake]) -> None:
        fileio.write_json(self.path / "mistakes.json", {"format": FORMAT, "clips": msgspec.to_builtins(clips)})

    def look_alikes(self) -> list[PicturedPair]:
        return self._read(_ReportFile, "twins.json").pairs

    def write_look_alikes(self, pairs: Sequence[PicturedPair]) -> None:
        if pairs or self.look_alikes():
            fileio.write_json(self.path / "twins.json", {"format": FORMAT, "pairs": msgspec.to_builtins(pairs)})

    def member(self, number: int) -> "Run":
        return Run(self.path / "members" / str(number))

    def has_answers(self, name: str) -> bool:
        return (self.path / name).exists()

    def answers(self, name: str = ANSWERS) -> dict[str, np.ndarray]:
        path = self.path / name
        try:
            with np.load(path) as stored:
                arrays = dict(stored)
            newer = arrays["format"] > FORMAT
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise JaxtdError(
                f"{path} is missing or damaged ({error!r}). Delete {self._summary} to have it written again."
            ) from error
        if newer:
            raise JaxtdError(f"{path} is from a newer jaxtd. Upgrade jaxtd to open it.")
        locate = self._locator()
        return arrays | {"paths": np.array([locate(name) for name in arrays["paths"].tolist()])}

    def write_answers(self, arrays: Mapping[str, np.ndarray], name: str = ANSWERS) -> None:
        fileio.write_whole(self.path / name, fileio.to_npz({"format": np.array(FORMAT), **arrays}))

    def figures(self) -> list[Figure]:
        return self._read(_ReportFile, "figures.json").figures

    def write_figures(self, figures: Sequence[Figure]) -> None:
        if figures:
            stored = {"format": FORMAT, "figures": [asdict(figure) for figure in figures]}
            fileio.write_whole(self.path / "figures.json", fileio.to_json(stored))

    def summary(self) -> dict[str, object] | None:
        """As it is stored, and None until the run has finished. `Summary.of` parses it."""
        return fileio.read_json(self._summary, FORMAT) if self._summary.exists() else None

    def write_summary(self, summary: Mapping[str, object] | None) -> None:
        if summary is None:
            self._summary.unlink(missing_ok=True)
        else:
            fileio.write_json(self._summary, summary)

    def _read(self, kind: type[T], name: str, known: int = FORMAT) -> T:
        path = self.path / name
        return fileio.read_as(kind, path, known) if path.exists() else kind()

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the directory against a second trainer. The system frees it however this process ends."""
        has_finished = self.exists() and self._summary.exists()  # It may then have nothing more to write.
        if self.file or not has_finished:
            self.check_writable()
        made = not self.path.exists()
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        with writing(self.path, "choose another --workdir"):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise JaxtdError(
                    f"Another jaxtd is already training in {self.path}. Wait for it, or choose another --workdir."
                ) from None
        try:
            yield
        finally:
            lock.release()
            if made and not self.exists():  # a run that never began leaves nothing behind
                with contextlib.suppress(OSError):
                    (self.path / ".lock").unlink(missing_ok=True)
                    self.path.rmdir()
