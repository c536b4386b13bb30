"""What a data set holds."""

import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np
from PIL import Image

from jaxtd import tasks
from jaxtd.annotations import against_recordings
from jaxtd.annotations.clips import Clip, Listing, class_order
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.read import Labels
from jaxtd.annotations.table import BACKGROUND, Asked, LabelType, Missing, every_kind
from jaxtd.config import planning
from jaxtd.config.loading import validate
from jaxtd.config.schema import Config
from jaxtd.data import adapting, checks, dataset, examining, examples, splits
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.data.threads import in_parallel
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.evaluation.baselines import BaselineScorer
from jaxtd.media import focal
from jaxtd.media.keypoints import split_channels
from jaxtd.media.spans import Excerpt
from jaxtd.reports import label_picture
from jaxtd.reports.learning import SPLITS
from jaxtd.runtime.terminal import warn

ON_SHEET = 24
AS_TRACKS = {"data.tracks": True, "model.encoder": "none"}


class Events(TypedDict):
    """A source's labels, read for each frame."""

    settings: str  # that train on them
    recordings: int
    counts: dict[str, int]
    unknown: float  # the share of frames


class Facts(TypedDict):
    clips: int
    classes: dict[str, int]  # how many usable clips have each label
    listed: dict[str, int]
    targets: dict[str, dict[str, float] | None]  # the spread of each column of numbers
    splits: dict[str, int]
    groups: int
    frames: dict[str, float] | None
    seconds: dict[str, float] | None
    sizes: dict[str, int]
    channels: list[str]  # of tracks
    padded: int
    duplicates: list[list[str]]
    problems: list[dict[str, str]]
    columns: dict[str, str | None]
    events: Events | None
    refusal: str | None  # why `train` would stop
    warnings: list[str]


class DataInspector:
    def __init__(self, config: Config, may_detect: bool = False, labels: Labels | None = None) -> None:
        """`labels` are the config's, if they have been read."""
        events = every_kind(per_frame=True, columns=config.task.columns) if may_detect else ()
        self._source = labels or Labels.read(config.data, None, Asked((tasks.label_type(config), *events)))
        self._config, self._listing = self._listed(config, may_detect)
        self._cache = FrameCache(self._config)
        self._label_type = tasks.label_type(self._config)
        self._usable, self._problems = examining.examine(self._listing, self._cache)
        self._may_detect = may_detect
        self._refusal: str | None = None
        self._events = self._by_frame()

    @property
    def frames(self) -> int:
        """That the model takes at once."""
        return self._config.data.frames

    @property
    def are_all_missing(self) -> bool:
        return all(isinstance(problem, Missing) for problem in self._problems)

    def facts(self) -> Facts:
        clips = [clip for clip, _ in self._usable]
        infos = [info for _, info in self._usable]
        data = self._cache.data
        labels = self._labels(clips)
        listed = self._labels(self._listing.clips)
        copies = defaultdict(list)
        for clip, info in self._usable:
            copies[info.digest].append(clip.media.name)
        return {
            "clips": len(clips),
            "classes": {name: labels[name] for name in class_order(labels, self._listing.classes)},
            "listed": {name: listed[name] for name in class_order(listed, self._listing.classes)},
            "targets": self._targets(clips),
            "splits": dict(Counter(clip.split for clip in self._listing.clips if clip.split)),
            "groups": len(set(splits.groups(clips, [info.digest for info in infos], data.group_pattern))),
            "frames": _spread([info.length for info in infos]),
            "seconds": _spread([info.seconds for info in infos if info.seconds is not None and info.duration.seconds]),
            "sizes": dict(Counter(f"{info.size[1]}x{info.size[0]}" for info in infos if not data.tracks).most_common()),
            "channels": list(split_channels(data.channels)) if data.tracks else [],
            "padded": sum(info.kept < data.frames for info in infos),
            "duplicates": [names for names in copies.values() if len(names) > 1],
            "problems": [problem._asdict() for problem in self._problems],
            "columns": self._listing.columns,
            "events": self._events and self._count(*self._events),
            "refusal": self._refusal,
            "warnings": self._listing.notes,
        }

    def _listed(self, config: Config, may_detect: bool) -> tuple[Config, Listing]:
        """With `may_detect`, labels that are no classes of clips are events, and rows of numbers are tracks."""
        self._source = self._source.for_settings(config.data)
        try:
            final, listing = dataset.listed(config, self._source)
        except JaxtdError:
            if config.task.per_frame or not (may_detect and (events := next(self._as_events(config), None))):
                raise
            return self._listed(validate(planning.with_settled(config, events[0].settings)), may_detect)
        if may_detect and not config.data.tracks and adapting.are_tracks(listing.clips):
            return self._listed(planning.with_settled(config, AS_TRACKS), may_detect)
        return final, listing

    def _as_events(self, config: Config) -> Iterator[tuple[LabelType, Listing]]:
        return self._source.fitting(every_kind(per_frame=True, columns=config.task.columns))

    def _by_frame(self) -> tuple[LabelType, list[Clip]] | None:
        """How a list of spans reads as events, though each span has been taken for a clip."""
        if self._label_type.per_frame:
            return self._label_type, [clip for clip, _ in self._usable]
        if not any(isinstance(clip.media, Excerpt) for clip, _ in self._usable):
            return None
        for label_type, listing in itertools.islice(self._as_events(self._config), 1):
            timelines = in_parallel(self._cache.sampler.timeline, [clip.media for clip in listing.clips])
            usable = [(c, each.duration) for c, each in zip(listing.clips, timelines) if not isinstance(each, BadClip)]
            try:
                against_recordings.check(usable, bool(self._config.data.label_fps))
            except JaxtdError as error:
                if len(self._labels(self._listing.clips)) < 2:  # one label makes no classes, so these are events
                    raise
                self._refusal = f"with --task.per_frame true, {error}"
                return None
            return label_type, [clip for clip, _ in usable]
        return None

    def _names(self, clips: Sequence[Clip]) -> list[str]:
        return class_order({value.name for clip in clips for value in clip.values} - {""}, self._listing.classes)

    def _count(self, label_type: LabelType, clips: list[Clip]) -> Events:
        names = self._names(clips)
        counts = Counter[str]()
        known = 0
        frames = 0
        for each in examples.by_frame(clips, names or [BACKGROUND], label_type, self._cache.sampler):
            counts.update({name: len(runs(each.values[:, k] > 0)) for k, name in enumerate(names)})
            known += int(np.isfinite(each.values).any(1).sum())
            frames += len(each.values)
        return {
            "settings": label_type.flags,
            "recordings": len({focal.split_name(clip.media.name)[0] for clip in clips}),
            "counts": {} if label_type.numbers else {name: n for name, n in counts.items() if name != BACKGROUND},
            "unknown": 1 - known / frames if frames else 0.0,
        }

    def _labels(self, clips: Sequence[Clip]) -> Counter[str]:
        labelled = () if self._label_type.numbers else clips
        return Counter(name for clip in labelled for name in {name for name, value in clip.values if value == 1})

    def _targets(self, clips: Sequence[Clip]) -> dict[str, dict[str, float] | None]:
        values = defaultdict(list)
        for name, value in (each for clip in clips for each in clip.values if self._label_type.numbers):
            if not math.isnan(value):
                values[name].append(value)
        return {name: _spread(values[name]) for name in class_order(values, self._listing.classes)}

    def look_for_leaks(self) -> None:
        """In the split that training would draw. What it finds joins the warnings."""
        self._usable = self._usable and examining.with_timing(self._config, self._usable, self._cache, lambda _: None)
        try:
            task = dataset.task_for(self._config, self._usable, self._listing.classes)
            made = examples.of(self._usable, task, self._cache.sampler)
            sides = list(zip(made, splits.draw(self._usable, self._config).side_of))
        except JaxtdError as error:  # data that cannot be trained on can still be looked at
            self._note_refusal(error)
            return
        parts = {split: [example for example, side in sides if side == split] for split in SPLITS}
        try:
            examining.check_usable(self._problems, len(self._usable), self._cache.data)
            checks.coverage(task, parts)
        except JaxtdError as error:
            self._note_refusal(error)
        if parts["train"] and not self._config.data.tracks:  # Tracks have no scenery to be known by.
            scorer = BaselineScorer(task, parts, self._cache)
            for finding, _ in filter(None, map(scorer.leak, scorer.held_out)):
                self._listing.notes.append(f"{finding.kind}: {finding.text}")
                warn(self._listing.notes[-1])

    def _note_refusal(self, error: JaxtdError) -> None:
        """A list of events need not suit a task with one label for a clip."""
        if self._label_type.per_frame or not (self._events and self._may_detect):
            self._refusal = self._refusal or str(error)

    def label_picture(self) -> Image.Image:
        label_type, clips = self._events or (self._label_type, [clip for clip, _ in self._usable])
        return label_picture.draw(clips, self._names(clips), label_type, self._cache.sampler)

    def contact_sheet(self) -> Image.Image:
        """A training batch of clips from all over the data, from the loader itself."""
        from jaxtd.data.loader import FrameInputs, Loader  # which imports JAX
        from jaxtd.reports import contact_sheet

        chosen = self._usable[:: -(-len(self._usable) // ON_SHEET)]
        shown = [Example(clip, info, np.array(number)) for number, (clip, info) in enumerate(chosen)]
        batch = Loader(FrameInputs(self._cache), self._cache.sampler, len(shown)).training(shown, 0, range(1))[0]
        clips = [shown[number].clip for number in batch.target]
        return contact_sheet.draw(
            batch, self._cache.stream, [f"{clip.label}: {clip.media.name.rpartition('/')[2]}" for clip in clips]
        )


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    return {"min": min(values), "median": statistics.median(values), "max": max(values)} if values else None
