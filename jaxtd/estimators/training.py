"""From an estimator's parameters and data to a finished run, by the same functions that the command line calls."""

import contextlib
import dataclasses
import functools
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pandas as pd
import xxhash

from jaxtd import tasks
from jaxtd.annotations import clips as listed
from jaxtd.annotations.clips import Listing
from jaxtd.annotations.formats.python_values import Pairs
from jaxtd.annotations.read import Labels, list_clips
from jaxtd.config import planning, settings
from jaxtd.config.loading import load_config, validate
from jaxtd.config.schema import Config
from jaxtd.errors import writing
from jaxtd.estimators import inputs
from jaxtd.estimators.fitted import Fitted
from jaxtd.estimators.inputs import BadArgument, Clips, GivenLabels
from jaxtd.estimators.labels import form_of
from jaxtd.media.timeline import Media
from jaxtd.runs.directory import Run
from jaxtd.runs.record import LabelForm
from jaxtd.runtime import terminal
from jaxtd.selection import job, search
from jaxtd.selection.job import Job
from jaxtd.training import train
from jaxtd.training.names import check_names

ConfigLike = Config | str | os.PathLike[str] | None
_FIRST_FIT = ".fit"  # in a workdir: the digest of the data and settings whose run that folder is


@dataclasses.dataclass(frozen=True)
class Request:
    config: ConfigLike
    given: dict[str, object]  # the user's settings, and those that follow from the data
    data: Pairs | None  # None where data.path is given
    form: LabelForm = dataclasses.field(default_factory=LabelForm)  # of y
    clips: tuple[Media, ...] = ()  # of X, where y was given

    def with_settings(self, more: Mapping[str, object]) -> "Request":
        return dataclasses.replace(self, given=self.given | dict(more))

    def to_config(self) -> Config:
        if self.config is None:
            return settings.to_config(self.given)
        if not isinstance(self.config, Config):
            return load_config(self.config, self.given)
        return validate(planning.with_given(self.config, self.given))

    @functools.cached_property
    def labels(self) -> Labels:
        """For a search."""
        return job.labels_for(self.given, self.data)

    @functools.cached_property
    def chosen(self) -> Job:
        return job.read(self.given, self.labels)

    @functools.cached_property
    def listing(self) -> Listing:
        if self.config is None:
            return self.chosen.listing
        config = self.to_config()
        return list_clips(config.data, self.data, tasks.label_type(config))

    def label_form(self) -> LabelForm:
        """A data frame's classes keep the type that its column has."""
        if not isinstance(self.data, pd.DataFrame) or self.to_config().task.kind == "regress":
            return self.form
        named = {name for name, role in self.listing.columns.items() if role == "label"}
        return form_of([column.dropna().to_numpy() for name, column in self.data.items() if str(name).strip() in named])


def requested(
    config: ConfigLike,
    given: Mapping[str, object],
    X: Clips,
    y: "GivenLabels | None",
    groups: Iterable[object] | None,
    are_numbers: bool,
) -> Request:
    request = Request(config, dict(given), None)
    kind = settings.convert("task.kind", given["task.kind"]) if "task.kind" in given else None
    if kind and (kind == "regress") != are_numbers:
        raise BadArgument(f"task.kind is {kind}, which needs a {'Classifier' if are_numbers else 'Regressor'}.")
    if y is None:
        return _of_list(request, X, groups, are_numbers)
    stated = request.to_config()
    clips = inputs.clips_of(X, stated.data)
    targets = inputs.targets_of(y, clips, are_numbers, stated.task.per_frame if "task.per_frame" in given else None)
    has_columns = targets.has_columns and kind != "classify"  # One-hot rows then stand for their places.
    form = form_of([0] if has_columns != targets.has_columns else targets.labels, has_columns)
    samples: Pairs = inputs.samples_of(clips, targets.labels, groups)  # type: ignore[assignment]
    request = dataclasses.replace(request, data=samples, form=form, clips=tuple(clips))
    return request.with_settings({"task.kind": kind or targets.kind, "task.per_frame": targets.per_frame})


def _of_list(request: Request, X: Clips, groups: Iterable[object] | None, are_numbers: bool) -> Request:
    if isinstance(X, pd.DataFrame):
        request = dataclasses.replace(
            request, data=X if groups is None else X.assign(group=inputs.names_of_groups(groups, len(X)))
        )
    elif not isinstance(X, str | os.PathLike):
        raise BadArgument(
            "fit requires y to be passed, but the target y is None. Give a label for each clip, or give X as a list's "
            "path or a data frame with a list's columns."
        )
    elif groups is not None:
        raise BadArgument(f"groups is given, but {X} has its own order. Put them into the list, as a column `group`.")
    else:
        request = request.with_settings({"data.path": X})
    if are_numbers:
        return request.with_settings({"task.kind": "regress"})
    if request.to_config().task.kind == "regress" or (request.config is None and request.chosen.has_numbers):
        return request.with_settings({"task.kind": "classify"})
    return request


def fitted(request: Request, minutes: float, workdir: str | os.PathLike[str] | None) -> tuple[Fitted, Path | None]:
    """With the run's folder, if it is kept."""
    started = time.perf_counter()
    config = request.to_config()
    settings.check_is_new(config)
    check_names(config)
    if request.config is None and (config.model.ensemble or config.devices.coordinator):
        raise BadArgument("model.ensemble and devices.coordinator need a config.")
    if request.config is None and not 0 < minutes <= job.MOST_MINUTES:
        raise BadArgument(f"minutes is {minutes}, but must be above 0, and at most {job.MOST_MINUTES:,}.")
    form = request.label_form()
    with _own_folder(Path(workdir).expanduser(), request, minutes) if workdir else _temporary_folder() as folder:
        if request.config is None:
            search.search(request.given, minutes, str(folder), started, request.labels)
        else:
            train.fit(config, folder, request.data)
        run = Run(folder)
        record = run.record()
        shapes = set(map(inputs.frame_shape, request.clips))
        shape = shapes.pop() if len(shapes) == 1 and record.config.data.tracks else None
        form = dataclasses.replace(form, is_from_estimator=True)
        if (record.label_form, record.array_shape) != (form, shape):
            run.write_record(dataclasses.replace(record, label_form=form, array_shape=shape))
        places = {clip.name: place for place, clip in enumerate(request.clips)}
        model = Fitted.of(run, True, places, is_own=True)
    model.devices = config.devices.count
    return model, run.path if workdir else None


@contextlib.contextmanager
def _temporary_folder() -> Iterator[Path]:
    """Lines that would send the user there are not shown."""
    with tempfile.TemporaryDirectory(prefix="jaxtd-") as folder, terminal.without_lines_on(os.path.basename(folder)):
        yield Path(folder, "run")


@contextlib.contextmanager
def _own_folder(workdir: Path, request: Request, minutes: float) -> Iterator[Path]:
    """Cross-validation fits many clones, which all have the same workdir. It is the first one's, and holds the rest."""
    values = {key: value for key, value in settings.flatten(request.to_config()).items() if "devices." not in key}
    facts = values, listed.digest(request.listing.clips), request.config is None and minutes
    digest = xxhash.xxh32_hexdigest(ascii(facts).encode())
    marker = workdir / _FIRST_FIT
    is_first = False
    with writing(workdir, "choose another workdir"):
        workdir.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError), open(marker, "x") as file:
            is_first = bool(file.write(digest))
    if marker.read_text() != digest:
        terminal.say(f"{workdir} holds a run of other data or settings, so this one is in {workdir / 'fits' / digest}.")
        workdir = workdir / "fits" / digest
    try:
        yield workdir
    except Exception:
        if is_first:  # The corrected call is to have the folder.
            marker.unlink()
        raise
