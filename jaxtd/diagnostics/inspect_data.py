"""What a data set holds."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from PIL import Image

from jaxtd import tasks
from jaxtd.annotations.clips import Clip, class_order
from jaxtd.annotations.read import list_clips
from jaxtd.config.schema import Config
from jaxtd.data import dataset, examples, splits
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError
from jaxtd.evaluation.baselines import BaselineScorer
from jaxtd.reports.learning import SPLITS
from jaxtd.runtime.terminal import warn

ON_SHEET = 24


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
    padded: int
    duplicates: list[list[str]]
    problems: list[dict[str, str]]
    columns: dict[str, str | None]
    warnings: list[str]


class DataInspector:
    def __init__(self, config: Config) -> None:
        self._config, self._label_type = config, tasks.label_type(config)
        self._cache, self._listing = FrameCache(config), list_clips(config.data, None, self._label_type)
        self._usable, self._problems = dataset.examine(self._listing, self._cache)

    def facts(self) -> Facts:
        clips, infos = [clip for clip, _ in self._usable], [info for _, info in self._usable]
        data, labels = self._cache.data, self._labels(clips)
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
            "seconds": _spread([info.seconds for info in infos if info.seconds is not None]),
            "sizes": dict(Counter(f"{info.size[1]}x{info.size[0]}" for info in infos).most_common()),
            "padded": sum(info.kept < data.frames for info in infos),
            "duplicates": [names for names in copies.values() if len(names) > 1],
            "problems": [problem._asdict() for problem in self._problems],
            "columns": self._listing.columns,
            "warnings": self._listing.notes,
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
        self._usable = self._usable and dataset.timed(self._config, self._usable, self._cache)
        try:
            task = tasks.for_clips(self._config, [clip for clip, _ in self._usable], self._listing.classes)
            made = examples.of(self._usable, task, self._cache.sampler)
            sides = list(zip(made, dataset.draw_split(self._usable, self._config, None)[0]))
        except JaxtdError:  # data that cannot be trained on can still be looked at
            return
        parts = {split: [example for example, side in sides if side == split] for split in SPLITS}
        if parts["train"]:
            scorer = BaselineScorer(task, parts, self._cache)
            for finding, _ in filter(None, map(scorer.leak, scorer.held_out)):
                self._listing.notes.append(f"{finding.kind}: {finding.text}")
                warn(self._listing.notes[-1])

    def contact_sheet(self) -> Image.Image:
        """A training batch of clips from all over the data, from the loader itself."""
        from jaxtd.data.loader import FrameInputs, Loader  # which imports JAX
        from jaxtd.reports import contact_sheet

        chosen = self._usable[:: -(-len(self._usable) // ON_SHEET)]
        shown = [Example(clip, info, np.array(number)) for number, (clip, info) in enumerate(chosen)]
        batch = Loader(FrameInputs(self._cache), self._cache.sampler, len(shown)).training(shown, 0, range(1))[0]
        clips = [shown[number].clip for number in batch.target]
        return contact_sheet.draw(
            batch, self._cache.transform, [f"{clip.label}: {clip.media.name.rpartition('/')[2]}" for clip in clips]
        )


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    return {"min": min(values), "median": statistics.median(values), "max": max(values)} if values else None
