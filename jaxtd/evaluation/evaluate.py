"""`evaluate`: scoring a run's clips, each exactly once."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.annotations.clips import Clip, Listing
from jaxtd.annotations.read import Data, list_clips, read_clips
from jaxtd.annotations.table import LabelType, Problem
from jaxtd.annotations.targets import check_known
from jaxtd.config import planning, settings
from jaxtd.config.schema import Config
from jaxtd.data import absence, examining, examples, ranges, splits
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.cache.info import Usable
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.evaluation import answering
from jaxtd.evaluation.answering import Unseen
from jaxtd.evaluation.predictions import Predictions
from jaxtd.inference import network, runner
from jaxtd.inference.recording import assumed_rate, too_long
from jaxtd.media import crops, levels
from jaxtd.profiling.clock import Clock
from jaxtd.reports import answer_in_words
from jaxtd.reports.answer import Answer, Basis
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import ANSWERS, OUT_OF_FOLD, Run, SplitRow
from jaxtd.runs.record import Record
from jaxtd.runtime import startup
from jaxtd.runtime.devices import Devices
from jaxtd.runtime.terminal import say, warn
from jaxtd.tasks.results import Scores
from jaxtd.tasks.task import Task

_ONLY_FOR_SPEED = (
    "data.cache",
    "data.workers",
    "train.batch_size",
    "devices.count",
    "devices.visible",
    "devices.memory",
)


class Outcome(NamedTuple):
    task: Task
    predictions: Predictions
    scores: Scores
    seen: int  # clips that the run was trained or tuned on, or that are relatives of those
    unseen: Scores | None  # the scores of the others, where there are some of each
    answer: Answer | None

    def to_json(self) -> dict[str, object]:
        more = {"seen": self.seen, "unseen": self.unseen and self.unseen.to_json()}
        return self.scores.to_json() | (more if self.seen else {})

    def in_words(self) -> str:
        answer = answer_in_words.for_terminal(self.answer, self.task.metric.noun) if self.answer else []
        return "\n\n".join(filter(None, [self._scores_in_words(), "\n".join(answer)]))

    def _scores_in_words(self) -> str:
        noun = self.task.metric.noun
        words = self.scores.in_words(self.task.metric)
        if not self.seen:
            return words
        if self.unseen is None:
            return f"The run has seen all these {noun}s or their groups, so this is no score on new data.\n{words}"
        unseen = self.task.metric.headline_of(self.unseen)
        return f"On new data: {unseen}.\n\nWith the {counted(self.seen, noun)} that the run has seen: {words}"


def evaluate(
    run: str | os.PathLike[str],
    data: Data | None = None,
    *,
    checkpoint: str | None = None,
    views: int = 1,
    trust_code: bool = False,
) -> Scores:
    """Score a run on all of `data`, a path or a sequence of (clip, label); by default on its test clips, or if it
    has none, its validation clips.

    Example:
        evaluate("runs/a").accuracy
    """
    return evaluate_with(run, data, {}, checkpoint, views, trust_code).scores


def evaluate_with(
    path: str | os.PathLike[str],
    data: Data | None,
    overrides: Mapping[str, object],
    checkpoint: str | None,
    views: int,
    trust_code: bool,
) -> Outcome:
    """`evaluate`, with other settings for reading the data and for the devices."""
    if not 1 <= views <= 1000:
        raise JaxtdError(f"The number of views is {views}, but must be from 1 to 1,000.")
    run = Run(path)
    stored = run.trusted_record(trust_code)
    rows = run.split()
    held_out = _held_out_rows(rows)
    has_only_folds = run.has_answers(OUT_OF_FOLD) and not held_out
    if data is None and (has_only_folds or (run.file and run.has_answers(ANSWERS))):
        _check_nothing_is_predicted(run, stored, overrides, checkpoint, views)
        return _from_stored(run, stored, held_out)
    if views > 1 and stored.config.task.per_frame:
        raise JaxtdError("This run scores every frame, so there are no other views to take. Drop --views.")
    record, scored, predictions, is_own = _predicted(run, data, held_out, overrides, checkpoint, views, trust_code)
    own_split = held_out[0].split if is_own else None
    task = tasks.of(record)
    if own_split == record.tuned_on == "val" and len(scored) > 1:
        task = predictions.cross_fitted(task)
    is_seen = _are_seen(run, record, rows, scored, own_split)
    new = predictions.of_clips(np.flatnonzero(~is_seen))
    return Outcome(
        task=task,
        predictions=predictions,
        scores=predictions.scores(task),
        seen=int(is_seen.sum()),
        unseen=new.scores(task) if is_seen.any() and new.clips else None,
        answer=answering.of(task, _unseen(run, task, new, own_split), scored),
    )


def of_validation(run: Run, checkpoint: str | None, trust_code: bool) -> Predictions:
    """Fresh ones, also where the run has test clips."""
    rows = [row for row in run.split() if row.split == "val"]
    return _predicted(run, None, rows, {}, checkpoint, 1, trust_code).predictions


class _Predicted(NamedTuple):
    record: Record  # with the checkpoint's thresholds
    examples: list[Example]
    predictions: Predictions
    is_own: bool  # they are the run's held-out clips, perhaps in a new place


def _predicted(
    run: Run,
    data: Data | None,
    held_out: Sequence[SplitRow],
    overrides: Mapping[str, object],
    checkpoint: str | None,
    views: int,
    trust_code: bool,
) -> _Predicted:
    """For `data`, or else for the clips that are `held_out`."""
    stored = run.trusted_record(trust_code)
    config = stored.with_config(_for_this_machine(stored.config, data)).with_given(overrides).config
    devices = Devices(startup.start(config.devices))
    record, weights = network.load(run.source, checkpoint, trust_code)
    task = tasks.of(record)
    if data is None:
        cache = FrameCache(config, timing=record.timing, assumed_rate=assumed_rate(record))
        usable = _found_again(run, held_out, record, cache)
        is_own = True
    else:
        listing = read_clips(data, config.data, tasks.label_type(config))
        check_known(listing.clips, task.names)  # fails before anything is decoded
        if not all(crops.box_in(clip.media.name) for clip in listing.clips):
            config = network.with_crop(config, run)
        cache = FrameCache(config, timing=record.timing_for_new_clips, assumed_rate=assumed_rate(record))
        usable = _usable(listing, record, cache)
        moved = _moved(run, held_out, usable, config)
        is_own = bool(moved)
        usable = moved or usable
    scored = _measured(examples.of(usable, task, cache.sampler), record, task)
    for example in scored:
        if complaint := too_long(record, example.info.length, example.info.seconds):
            warn(f"{example.clip.media.name} {complaint}")
            break
    labels = {row.name: row.label for row in held_out} if data is None else {}
    if edited := [e.clip.media.name for e in scored if labels.get(e.clip.media.name) not in (None, e.stored_label())]:
        warn(f"the labels of {some(edited)} have changed since the run was made. The new ones are used.")
    with startup.explaining_failures(), contextlib.closing(Clock()) as clock:
        model = network.Network(record.with_config(config), weights, devices.local)
        predicted = runner.of_examples(model, cache, scored, clock, views)
    groups = examples.group_names(scored, config.data.group_pattern)
    return _Predicted(record, scored, Predictions.of(scored, predicted, groups), is_own)


def _from_stored(run: Run, record: Record, held_out: Sequence[SplitRow]) -> Outcome:
    if held_out:
        say("A saved model does not say where its clips are. These are the stored scores of the held-out ones.")
    else:
        say("The model learnt from all its data. These are the scores in cross-validation, by models that had not.")
    predictions = Predictions.stored(run, ANSWERS if held_out else OUT_OF_FOLD)
    task = tasks.of(record)
    if not held_out or record.tuned_on == held_out[0].split:
        task = predictions.cross_fitted(task)
    summary = answering.completed(run)
    return Outcome(task, predictions, predictions.scores(task), 0, None, summary.answer if summary else None)


def _unseen(run: Run, task: Task, predictions: Predictions, own_split: str | None) -> list[Unseen]:
    """Of clips that the run was not trained on, those that did not choose its model either."""
    if not own_split:
        return [Unseen(Basis.NEW, task, predictions)]
    basis = Basis.TEST if own_split == "test" else Basis.VALIDATION
    if basis == Basis.VALIDATION and run.was_chosen_by_validation():
        return []
    summary = Summary.of(run)
    answer = summary and summary.answer
    return [Unseen(basis, task, predictions, bool(answer and answer.basis == basis and answer.has_leak))]


def _check_nothing_is_predicted(
    run: Run, record: Record, overrides: Mapping[str, object], checkpoint: str | None, views: int
) -> None:
    """Stored predictions cannot follow a flag that would change them, or their labels."""
    own = settings.flatten(record.config)
    given = settings.flatten(settings.to_config(overrides))
    flags = [f"--{key}" for key in overrides if given[key] != own[key] and key not in _ONLY_FOR_SPEED]
    flags += ["--views"] if views > 1 else []
    flags += ["--checkpoint"] if checkpoint not in (None, run.reported_checkpoint()) else []
    if flags:
        raise JaxtdError(
            f"{some(flags)} cannot be used here. The model of {run} has no held-out clips to read, so its scores come "
            "from the stored predictions. Drop that, or give other clips to score with --data.path."
        )


def _for_this_machine(stored: Config, data: Data | None) -> Config:
    """The machine may not be the one that trained it."""
    local = [*settings.DEVICES, "data.workers"]
    if data is not None:
        local.append("data.root")
        # Other videos may have the same names, and other lists count frames in their own way.
        path = settings.absolute(os.fspath(data)) if isinstance(data, str | os.PathLike) else ""
        if not (stored.data.path and os.path.join(path, "").startswith(os.path.join(stored.data.path, ""))):
            local += ["data.labels", "data.label_fps"]
    if stored.data.cache != "off" and not os.access(stored.data.cache, os.W_OK):
        local.append("data.cache")
    return planning.without(stored, local)


def _found_again(run: Run, wanted: Sequence[SplitRow], record: Record, cache: FrameCache) -> Usable:
    reading = tasks.label_type(cache.config)
    if not wanted:
        raise JaxtdError(f"{run.source} has no test or validation clips of its own. Give some with --data.path.")
    if settings.is_gone(cache.data.path):
        raise JaxtdError(
            f"The run's data is no longer at {cache.data.path}. Say where it is now (--data.path, or in Python, "
            "`data`), and its held-out clips are found again by their content."
        )
    clips = {clip.media.name: clip for clip in list_clips(cache.data, None, reading, is_split_stored=True).clips}
    if gone := [row.name for row in wanted if row.name not in clips]:
        raise JaxtdError(
            f"The run's held-out clips cannot be found again: {some(gone)}. Put them back, or give the clips to "
            "score (--data.path, or in Python, `data`)."
        )
    usable = _usable(Listing([_as_stored(clips[row.name], row, reading) for row in wanted]), record, cache)
    digests = {row.name: row.digest for row in wanted}
    if changed := [clip.media.name for clip, info in usable if digests[clip.media.name] != info.digest]:
        warn(f"changed since the run was made: {some(changed)}.")
    return usable


def _moved(run: Run, held_out: Sequence[SplitRow], usable: Usable, config: Config) -> Usable:
    """The held-out clips among those, if they are the run's own data in a new place."""
    by_digest = {info.digest: (clip, info) for clip, info in usable}
    if not (held_out and settings.is_gone(config.data.path)):
        return []
    trained = [row for row in run.split() if row.split == "train"]
    if not all(row.digest in by_digest for row in [*held_out, *trained]):
        return []
    say(f"This is the run's own data in a new place, so its {counted(len(held_out), 'held-out clip')} are scored.")
    own = [by_digest[row.digest] for row in held_out]
    return [(_as_stored(clip, row, tasks.label_type(config)), info) for row, (clip, info) in zip(held_out, own)]


def _are_seen(
    run: Run, record: Record, rows: list[SplitRow], scored: Sequence[Example], own_split: str | None
) -> np.ndarray:
    """Validation clips count where they chose the model or the thresholds, unless they are asked for as such."""
    pattern = record.config.data.group_pattern
    chose_model = run.was_chosen_by_validation()
    used = ("train", "val") if not own_split and (record.tuned_on == "val" or chose_model) else ("train",)
    if own_split == "val" and chose_model:
        warn("these validation clips chose the run's model, so their score is no score on new data.")
    sides = splits.sides_of([*(row for row in _with_groups(rows, record) if row.split in used), *run.inherited()])
    own = [splits.side_among(sides, example.clip, example.info.digest, pattern) for example in scored]
    group_of = splits.groups([e.clip for e in scored], [e.info.digest for e in scored], pattern)
    of_group = {group: side for side in ("val", "train") for group, had in zip(group_of, own) if had == side}
    for side, verb in (("train", "trained"), ("val", "tuned")):
        if names := [e.clip.media.name for e, group in zip(scored, group_of) if of_group.get(group) == side]:
            warn(
                f"the run was {verb} on {len(names):,} of these clips, or on others of the same file or group "
                f"({some(names)}), so their score will flatter."
            )
    return np.array([group in of_group for group in group_of])


def _with_groups(rows: list[SplitRow], record: Record) -> list[SplitRow]:
    """A run of format 1 stored no groups, and a list may have gained them since, so they are read from its data."""
    data = record.config.data
    if data.path is None or any(row.groups for row in rows):
        return rows
    try:
        clips = list_clips(data, None, tasks.label_type(record.config), is_split_stored=True).clips
    except JaxtdError:  # the data has gone
        return rows
    groups = {clip.media.name: splits.named_groups(clip, data.group_pattern) for clip in clips}
    return [row._replace(groups=groups.get(row.name, ())) for row in rows]


def _as_stored(clip: Clip, row: SplitRow, label_type: LabelType) -> Clip:
    """The run keeps a clip's class, but no other kind of label."""
    return clip.with_class(row.label) if label_type.is_one_class else clip


def _held_out_rows(rows: Sequence[SplitRow]) -> list[SplitRow]:
    return [row for row in rows if row.split == "test"] or [row for row in rows if row.split == "val"]


def _usable(listing: Listing, record: Record, cache: FrameCache) -> Usable:
    """Without the clips that `predict` would refuse, or could not answer for."""
    decoded, problems = examining.examine(listing, cache, measure=False)
    usable = []
    for clip, info in decoded:
        reason = levels.refusal(info.levels, cache.data.range, record.saw_eight_bit)
        reason = reason or ranges.complaint(record, cache, clip.media, info)
        if info.length <= cache.extra_frames:
            reason = "the run looks at motion, and a single frame has none"
        if reason:
            problems.append(Problem(clip.media.name, reason))
        else:
            usable.append((clip, info))
    examining.report(problems, len(usable), cache.data)
    return usable


def _measured(made: Sequence[Example], record: Record, task: Task) -> list[Example]:
    scored, notes = absence.applied(made, record.absence, task)
    if notes and not (scored and np.isfinite(examples.rows(scored)).any()):
        raise JaxtdError(f"Nothing that is labelled was measured, so there is no score: {notes[0]} Check the files.")
    for note in notes:
        warn(note)
    return scored
