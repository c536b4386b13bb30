"""Finding a run's held-out clips again, or reading other labelled ones, and predicting them."""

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
from jaxtd.data import absence, examining, examples, ranges
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.cache.info import Usable
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.evaluation.predictions import Predictions
from jaxtd.inference import network, runner
from jaxtd.inference.recording import assumed_rate, too_long
from jaxtd.media import crops, levels
from jaxtd.profiling.clock import Clock
from jaxtd.runs.directory import Run, SplitRow
from jaxtd.runs.record import Record
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import say, warn
from jaxtd.tasks.task import Task


class Request(NamedTuple):
    overrides: Mapping[str, object] = {}  # settings for reading the data, and for the devices
    checkpoint: str | None = None
    views: int = 1
    trust_code: bool = False


class Predicted(NamedTuple):
    record: Record  # with the checkpoint's thresholds
    examples: list[Example]
    predictions: Predictions
    own_split: str | None  # if they are the run's held-out clips, perhaps in a new place


def predicted(run: Run, data: Data | None, held_out: Sequence[SplitRow], request: Request) -> Predicted:
    """For `data`, or else for the clips that are `held_out`."""
    stored = run.trusted_record(request.trust_code)
    config = stored.with_config(_for_this_machine(stored.config, data)).with_given(request.overrides).config
    devices = startup.start(config.devices)
    record, weights = network.load(run.source, request.checkpoint, request.trust_code)
    task = tasks.of(record)
    if data is None:
        cache = FrameCache(config, timing=record.timing, assumed_rate=assumed_rate(record))
        usable = _found_again(run, held_out, record, cache)
        own = usable
    else:
        listing = read_clips(data, config.data, tasks.label_type(config))
        check_known(listing.clips, task.names)  # It fails before anything is decoded.
        if not all(crops.box_in(clip.media.name) for clip in listing.clips):
            config = network.with_crop(config, run)
        cache = FrameCache(config, timing=record.timing_for_new_clips, assumed_rate=assumed_rate(record))
        usable = _usable(listing, record, cache)
        own = _moved(run, held_out, usable, config)
    scored = _measured(examples.of(own or usable, task, cache.sampler), record, task)
    _say_what_differs(record, scored, held_out if data is None else ())
    with startup.explaining_failures(), contextlib.closing(Clock()) as clock:
        model = network.Network(record.with_config(config), weights, devices)
        rows = runner.of_examples(model, cache, scored, clock, request.views)
    predictions = Predictions.of(scored, rows, examples.group_names(scored, config.data.group_pattern))
    return Predicted(record, scored, predictions, held_out[0].split if own else None)


def _say_what_differs(record: Record, scored: Sequence[Example], stored: Sequence[SplitRow]) -> None:
    for example in scored:
        if complaint := too_long(record, example.info.length, example.info.seconds):
            warn(f"{example.clip.media.name} {complaint}")
            break
    labels = {row.name: row.label for row in stored}
    own = [example for example in scored if example.clip.media.name in labels]
    if edited := [each.clip.media.name for each in own if labels[each.clip.media.name] != each.stored_label()]:
        warn(f"the labels of {some(edited)} have changed since the run was made. The new ones are used.")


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


def _as_stored(clip: Clip, row: SplitRow, label_type: LabelType) -> Clip:
    """The run keeps a clip's class, but no other kind of label."""
    return clip.with_class(row.label) if label_type.is_one_class else clip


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
