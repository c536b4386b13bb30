"""Training again with corrections: going on from the search that was reviewed, with its recipes, folds and networks."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxtd.config.schema import Config
from jaxtd.data import splits
from jaxtd.data.dataset import Dataset
from jaxtd.data.folds import Folds
from jaxtd.errors import JaxtdError
from jaxtd.media.keypoints import split_channels
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import Run
from jaxtd.runs.search import SearchFolder, StoredRecipe
from jaxtd.selection.cross_validation import CrossValidator, Start
from jaxtd.selection.job import Job
from jaxtd.selection.recipes import Planned

STEPS = 1 / 6  # of a recipe's own, for a network that has learnt from nearly the same labels


@dataclass(frozen=True)
class Earlier:
    """A finished search of the same data with the same settings, but for the corrections."""

    run: Run
    chosen: Sequence[str]  # the names of its recipes
    has_given_length: bool

    def seeing_alike(self, job: Job) -> Job:
        """The cache holds the frames at that rate, and in that range. The networks keep their signals and window."""
        job = job.at_rate(SearchFolder(self.run).fps or job.fps)
        record = self.run.record()
        if record.preprocessing.body:  # Its first model may see a place alone.
            seen = split_channels(record.config.data.signals)
            job = dataclasses.replace(job, signals=",".join(dict.fromkeys(["body", *seen])))
        return job.with_settings({"data.range": record.config.data.range, "data.frames": record.config.data.frames})

    def recipes(self, planned: list[Planned]) -> list[Planned]:
        return [recipe for recipe in planned if recipe.name in self.chosen] or planned

    def folds(self, drawn: Folds, dataset: Dataset) -> Folds:
        """Its own, if they still keep every group whole. A new clip joins its group, or else the smallest fold."""
        stored = next(filter(None, (SearchFolder(self.run).recipe(name) for name in self.chosen)), None)
        if not stored or drawn.count < 2:
            return drawn
        fold_of = _folds_in(stored, dataset)
        sizes = np.bincount(stored.folds)
        for group in np.unique(drawn.group_of[fold_of < 0]):
            is_member = drawn.group_of == group
            is_new = is_member & (fold_of < 0)
            fold = fold_of[is_member].max() if is_new.sum() < is_member.sum() else sizes.argmin()
            fold_of[is_new] = fold
            sizes[fold] += is_new.sum()
        training = dataset.splits["train"]
        clips = [example.clip._replace(split=None) for example in training]
        ties = splits.groups(clips, [example.info.digest for example in training], dataset.cache.data.group_pattern)
        keeps_groups = len(set(zip(ties, fold_of.tolist()))) == len(set(ties))
        has_all = set(fold_of.tolist()) == set(stored.folds.tolist())
        return dataclasses.replace(drawn, fold_of=fold_of) if keeps_groups and has_all else drawn

    def start(self, name: str, config: Config, validator: CrossValidator, on_all: bool = False) -> Start | None:
        """None unless each network has yet to see the clips that it will be scored on."""
        folder = SearchFolder(self.run)
        stored = folder.recipe(name, on_all) or folder.recipe(name)
        if not stored or self.run.record().classes != validator.dataset.task.names:
            return None
        before = _folds_in(stored, validator.dataset)
        count = 1 if on_all else validator.folds.count
        are_same = count == stored.folds.max() + 1 and ((before < 0) | (before == validator.folds.fold_of)).all()
        if not (on_all or are_same):
            return None
        steps = None if self.has_given_length else max(round(STEPS * (config.train.steps or 0)), 1)
        return Start(stored.learnt[:count], steps)


def find(run: Run, identity: Mapping[str, str], job: Job) -> Earlier | None:
    """The latest beside `run` that learnt from most of these clips, and from none that is now for the test."""
    data = job.shared.data
    if not (data.corrections and data.path):
        return None
    training = {clip.media.name for clip in job.training}
    tests = {clip.media.name for clip in job.listing.clips} - training
    for other in run.finished_neighbours():
        with contextlib.suppress(JaxtdError):
            summary = Summary.of(other)
            if not (summary and summary.search and other.record().config.data.path == data.path):
                continue
            SearchFolder(other).check(identity)
            learnt = {row.name for row in other.split() if row.split == "train"}
            if learnt.isdisjoint(tests) and 2 * len(learnt & training) > len(training):
                return Earlier(other, summary.search.chosen, job.has_given_length)
    return None


def _folds_in(stored: StoredRecipe, dataset: Dataset) -> np.ndarray:
    """Of each training clip, and -1 for one from a new file."""
    fold_of = {_file(digest): fold for digest, fold in zip(stored.digests.tolist(), stored.folds.tolist())}
    return np.array([fold_of.get(_file(example.info.digest), -1) for example in dataset.splits["train"]])


def _file(digest: str) -> str:
    return splits.ties(digest, ())[0]
