"""What was predicted for some clips, in the one form that every task can score again, in part or pooled."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Shaped

from jaxtd.annotations.metrics import EventCounts
from jaxtd.annotations.targets import FrameTimes
from jaxtd.data import measured
from jaxtd.data.examples import Example, rows, verdicts
from jaxtd.evaluation import intervals
from jaxtd.evaluation.intervals import Jackknife
from jaxtd.media import focal
from jaxtd.reports.learning import Baselines, Estimate, known
from jaxtd.runs import fileio
from jaxtd.runs.directory import ANSWERS, Run
from jaxtd.runs.record import Learnt
from jaxtd.tasks.frames_to_events import TRANSITIONS, Counts, EventDecoder
from jaxtd.tasks.results import Original, ScoredClip, Scores, rows_of
from jaxtd.tasks.task import Task
from jaxtd.tasks.tuning import Tuner

TUNING_FOLDS = 10


@dataclass(frozen=True)
class Predictions:
    """A row is a clip, or one of all the clips' frames."""

    predicted: Float[np.ndarray, "rows names"]  # probabilities, or numbers in their own units
    targets: Shaped[np.ndarray, "rows ..."]
    clips: Sequence[ScoredClip]
    groups: Shaped[np.ndarray, " clips"]
    unmeasured: Bool[np.ndarray, " rows"] | None = None  # None if all were measured. Their targets are unknown
    _tuners: dict[object, Tuner] = dataclasses.field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, examples: Sequence[Example], predicted: np.ndarray, groups: Mapping[str, str]) -> "Predictions":
        """`groups` are by the clips' names."""
        named = np.array([groups[example.clip.media.name] for example in examples])
        unmeasured = verdicts(examples) == measured.UNMEASURED
        scored = [example.scored() for example in examples]
        return cls(predicted, rows(examples), scored, named, unmeasured if unmeasured.any() else None)

    @functools.cached_property
    def answers(self) -> Float[np.ndarray, "rows names"]:
        """As `predict` gives them, with NaN where nothing was measured."""
        return self.predicted if self.unmeasured is None else measured.with_unknown(self.predicted, self.unmeasured)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """Each clip's number of rows."""
        return np.array([len(frames.numbers) if frames else 1 for _, frames, _ in self.clips])

    @property
    def units(self) -> int:
        """How many groups, or within a single group clips, an interval can resample."""
        return int(intervals.units(self.groups).max()) + 1

    def with_predicted(self, predicted: np.ndarray) -> "Predictions":
        return dataclasses.replace(self, predicted=predicted)

    def of_clips(self, places: np.ndarray) -> "Predictions":
        ends = self.lengths.cumsum()[places]
        lengths = self.lengths[places]
        own = np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)
        clips = [self.clips[n] for n in places]
        unmeasured = None if self.unmeasured is None else self.unmeasured[own]
        return Predictions(self.predicted[own], self.targets[own], clips, self.groups[places], unmeasured)

    def shares_groups(self, other: "Predictions") -> bool:
        """Whether the two are of the same clips, in the same groups."""
        same_clips = [clip.path for clip in self.clips] == [clip.path for clip in other.clips]
        return same_clips and np.array_equal(self.groups, other.groups)

    def shares_rows(self, other: "Predictions") -> bool:
        return self.shares_groups(other) and np.array_equal(self.targets, other.targets, equal_nan=True)

    def scores(self, task: Task) -> Scores:
        return task.score(self.answers, self.targets, self.clips)

    def metric(self, task: Task) -> float:
        """NaN if the clips leave it undefined."""
        return self._metric_among(task)(np.arange(len(self.clips)))

    def jackknife(self, task: Task) -> Jackknife:
        return intervals.jackknife(self._metric_among(task), self.groups)

    def jackknife_by_clip(self, task: Task) -> Jackknife:
        return intervals.jackknife(self._metric_among(task), np.arange(len(self.groups)))

    def event_counts(self, task: Task) -> Counts | None:
        return task.decoder.counts(self.answers, self.targets, self.clips) if task.decoder else None

    def _metric_among(self, task: Task) -> Callable[[np.ndarray], float]:
        """For the places of some clips. Events are found once, and their counts are added up."""
        counts = self.event_counts(task)

        def among(places: np.ndarray) -> float:
            if counts is None:
                part = self.of_clips(places)
                value = task.metric_of(part.answers, part.targets, part.clips)
            else:
                value = EventCounts.total(counts[places]).f1
            return np.nan if value is None else value

        return among

    def tuned(self, task: Task) -> Learnt:
        return self._tuner(task.decoder).best(np.ones(len(self.clips), bool)) if task.decoder else {}

    def _tuner(self, decoder: EventDecoder) -> Tuner:
        """It does not depend on the rules that have been chosen."""
        key = decoder.names, decoder.exclusive, tuple(decoder.rules.get(TRANSITIONS, ()))
        if key not in self._tuners:
            self._tuners[key] = Tuner(decoder, self.answers, self.targets, self.clips)
        return self._tuners[key]

    def cross_fitted(self, task: Task) -> Task:
        """For scoring the clips that `task` was tuned on: each gets what the other groups alone would choose."""
        if not task.decoder or task.config.task.decoding:  # The user's own decoding was not tuned here.
            return task
        tuner = self._tuner(task.decoder)
        folds = intervals.units(self.groups) % TUNING_FOLDS
        by_fold = [{**task.learnt, **tuner.best(folds != fold)} for fold in range(folds.max() + 1)]
        without = {clip.path: by_fold[fold] for clip, fold in zip(self.clips, folds)}
        return dataclasses.replace(task, learnt_without=without)

    def estimate(self, task: Task, baselines: Baselines = Baselines(), jackknife: Jackknife | None = None) -> Estimate:
        """The score with its interval."""
        jackknife = jackknife or self.jackknife(task)
        if task.metric.is_share:
            interval = jackknife.of_share(self.targets.size, self.units)
        else:
            interval = jackknife.of_explained()
        return Estimate(known(jackknife.score), interval, len(self.clips), len(set(self.groups)), baselines)

    def to_csv(self, task: Task) -> str:
        """A row for each clip or frame. As in `predict`, a frame that was not seen takes the last answer."""
        names = task.names
        said = [f"predicted {name}" if task.takes.numbers else f"p({name})" for name in names]
        whose = ["path", "subject"][: len(_whose(self.clips[0]))]
        if self.targets.ndim == 1:
            rows = (
                [*_whose(clip), names[label], names[row.argmax()], *(f"{p:.7g}" for p in row)]
                for clip, label, row in zip(self.clips, self.targets, self.predicted)
            )
            return fileio.to_csv([[*whose, "label", "predicted", *said], *rows])
        header = [*whose, "frame", "time"] if self.clips[0].frames else whose
        parts = [fileio.to_csv([[*header, *(f"true({n})" if n in header else n for n in names), *said]])]
        for clip, own in zip(self.clips, rows_of(self.clips)):
            frames, true = clip.original or (clip.frames, self.targets[own])
            path = fileio.to_csv([_whose(clip)]).removesuffix("\n")
            places = [f",{n},{'' if time is None else time}" for n, time in frames.places()] if frames else [""]
            answers = _as_cells(self.answers[own])[clip.last_seen()]
            parts.append("".join([f"{path}{at},{a},{b}\n" for at, a, b in zip(places, _as_cells(true), answers)]))
        return "".join(parts)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"predicted": self.predicted, "targets": self.targets, "groups": self.groups}
        arrays["paths"] = np.array([one.path for one in self.clips])
        if self.unmeasured is not None:
            arrays["unmeasured"] = self.unmeasured
        if every := [clip.frames for clip in self.clips if clip.frames]:
            arrays |= _frames_to_arrays(every, "")
        if originals := [clip.original for clip in self.clips if clip.original]:
            arrays |= _frames_to_arrays([original.frames for original in originals], "original_")
            targets = np.concatenate([original.targets for original in originals])
            arrays["has_original"] = np.array([clip.original is not None for clip in self.clips])
            arrays["original_targets"], arrays["original_repeats"] = _without_repeats(targets)
        return arrays

    @classmethod
    def stored(cls, run: Run, name: str = ANSWERS) -> "Predictions":
        return cls.from_arrays(run.answers(name))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Predictions":
        clips = [ScoredClip(path) for path in arrays["paths"].tolist()]
        if "lengths" in arrays:
            clips = [clip._replace(frames=frames) for clip, frames in zip(clips, _frames_from_arrays(arrays, ""))]
        if "has_original" in arrays:
            targets = arrays["original_targets"].repeat(arrays["original_repeats"], 0)
            each = np.split(targets, arrays["original_lengths"].cumsum()[:-1])
            originals = map(Original, _frames_from_arrays(arrays, "original_"), each)
            for place, original in zip(np.flatnonzero(arrays["has_original"]).tolist(), originals):
                clips[place] = clips[place]._replace(original=original)
        return cls(arrays["predicted"], arrays["targets"], clips, arrays["groups"], arrays.get("unmeasured"))


def pooled(parts: Sequence[Predictions]) -> Predictions:
    """In the order of their paths."""
    unmeasured = np.concatenate(
        [np.zeros(len(part.predicted), bool) if part.unmeasured is None else part.unmeasured for part in parts]
    )
    whole = Predictions(
        np.concatenate([part.predicted for part in parts]),
        np.concatenate([part.targets for part in parts]),
        [clip for part in parts for clip in part.clips],
        np.concatenate([part.groups for part in parts]),
        unmeasured if unmeasured.any() else None,
    )
    return whole.of_clips(np.argsort([one.path for one in whole.clips], kind="stable"))


def _whose(clip: ScoredClip) -> list[str]:
    """Its path, and its subject if it has one."""
    return [cell for cell in focal.split_name(clip.path) if cell is not None]


def _frames_to_arrays(every: Sequence[FrameTimes], prefix: str) -> dict[str, np.ndarray]:
    times = [np.full(len(numbers), np.nan) if times is None else times for numbers, times in every]
    return {
        f"{prefix}lengths": np.array([len(frames.numbers) for frames in every]),
        f"{prefix}frames": np.concatenate([frames.numbers for frames in every], dtype=np.int32),
        f"{prefix}times": np.concatenate(times),
    }


def _frames_from_arrays(arrays: Mapping[str, np.ndarray], prefix: str) -> list[FrameTimes]:
    ends = arrays[f"{prefix}lengths"].cumsum()[:-1]
    cut = (np.split(arrays[prefix + name], ends) for name in ("frames", "times"))
    return [FrameTimes(numbers.astype(int), None if np.isnan(times[0]) else times) for numbers, times in zip(*cut)]


def _without_repeats(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row that differs from the one before, and how often it stands. Labels seldom change between frames."""
    bits = rows.view(f"u{rows.itemsize}")  # so that NaN equals NaN
    changes = np.flatnonzero(np.append(True, (bits[1:] != bits[:-1]).any(1)))
    return rows[changes], np.diff(changes, append=len(rows))


def _as_cells(rows: np.ndarray) -> np.ndarray:
    """The text of each row, in which what is unknown is empty."""
    distinct, repeats = _without_repeats(rows)
    is_whole = distinct.round() == distinct
    forms = np.where(is_whole, "%.1f", "%.7g").tolist()
    texts = [(",".join(form) % tuple(row)).replace("nan", "") for form, row in zip(forms, distinct.tolist())]
    return np.array(texts, object).repeat(repeats)
