"""`Classifier`, `Regressor` and `load`."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jaxtd import tasks
from jaxtd.estimators import inputs, scoring, tables, training
from jaxtd.estimators.fitted import Fitted
from jaxtd.estimators.inputs import Clips, GivenLabels
from jaxtd.estimators.training import ConfigLike
from jaxtd.evaluation.evaluate import evaluate
from jaxtd.inference import timelines, whole_clips
from jaxtd.inference.network import Network
from jaxtd.inference.recording import answered_in
from jaxtd.media.timeline import Media
from jaxtd.runs import model_file
from jaxtd.runs.directory import Run
from jaxtd.runs.outputs import Outputs

Rows = np.ndarray | list[np.ndarray]  # a row for each clip, or for each clip an array with a row for each frame


class _Estimator(BaseEstimator):
    _are_numbers: ClassVar[bool]
    _fitted: Fitted

    def __init__(
        self,
        config: ConfigLike = None,
        *,
        minutes: float = 10,
        workdir: str | os.PathLike[str] | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.config = config
        self.minutes = minutes
        self.workdir = workdir
        self.settings = settings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.string = True
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = self._are_numbers
        tags.non_deterministic = self.config is None  # A search tries what fits into its time.
        return tags

    def fit(self, X: Clips, y: "GivenLabels | None" = None, groups: Iterable[object] | None = None) -> Self:
        """Learn from paths or arrays, whose `y` is for each clip or for each of its frames. Clips of one of the
        `groups` are held out together.

        Without `y`, `X` is a list's path, anything else that data.path takes, or a data frame with a list's columns.
        """
        request = training.requested(self.config, self.settings or {}, X, y, groups, self._are_numbers)
        return self._holding(*training.fitted(request, self.minutes, self.workdir))

    def predict(self, X: Clips) -> Rows:
        """An answer for each clip, in the form that `y` had. From a model of frames, a list with an array for each."""
        network, clips = self._ready_for(X)
        answers = self._fitted.answers
        if not network.per_frame:
            return answers.decided(whole_clips.rows(network, clips))
        has_events = bool(network.task.decoder)
        return [
            each.for_all_frames(answers.decided(each.rows, each.present if has_events else None))
            for each in timelines.each_by_frame(network, clips, with_events=has_events)
        ]

    def score(self, X: Clips, y: "GivenLabels | None" = None, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy or R², over the clips or over all their labelled frames. Without `y`, `X` is as in `fit`."""
        check_is_fitted(self)
        if y is not None:
            clips = self._ready_for(X)[1]
            targets = inputs.targets_of(y, clips, self._are_numbers, self._fitted.record.config.task.per_frame)
            return scoring.score(targets.labels, self.predict(X), self._fitted.answers, sample_weight)
        if sample_weight is not None:
            raise inputs.BadArgument("sample_weight has a weight for each clip of X, so give X as clips, with their y.")
        with tempfile.TemporaryDirectory(prefix="jaxtd-") as folder:
            model_file.write_folder(Path(folder), self._fitted.to_files())
            return scoring.headline(evaluate(folder, X, trust_code=True))  # type: ignore[arg-type]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one file for `jaxtd.load`, `Predictor` and the commands. It names none of your folders.

        It replaces a file that jaxtd did not write only with `overwrite`.
        """
        check_is_fitted(self)
        target = Path(path).expanduser()
        outputs = Outputs(overwrite or model_file.is_one(target))
        outputs.claim(target)
        files = self._fitted.to_files()
        with outputs.replacing(target) as file:
            model_file.write(file, files)

    def _holding(self, fitted: Fitted, workdir: Path | None) -> Self:
        self._fitted = fitted
        self.out_of_fold_ = fitted.held_out
        self.training_labels_ = fitted.labels
        self.summary_ = fitted.summary
        self.workdir_ = workdir
        if not self._are_numbers:
            self.classes_ = fitted.answers.classes
        return self

    def _clips_of(self, X: Clips) -> Sequence[Media]:
        check_is_fitted(self)
        config = self._fitted.record.config
        return inputs.clips_of(X, config.data, as_recordings=config.task.per_frame)

    def _ready_for(self, X: Clips) -> tuple[Network, Sequence[Media]]:
        """With all that gets an answer: each clip, or each of its animals."""
        clips = self._clips_of(X)
        network = self._fitted.network_for(clips)
        return network, [each for clip in clips for each in answered_in(network.record, clip)]


class Classifier(ClassifierMixin, _Estimator):
    """One class or several labels, for each clip or for each frame.

    Without a `config` (a preset's name, a file or a `Config`), `fit` searches for the best model for `minutes`.
    `settings` are by name, as in `{"data.rate": 30}`. Only with a `workdir` does a run stay on the disk.

    Example:
        Classifier(minutes=2).fit(["a.mp4", "b.mp4", ...], ["walk", "run", ...]).predict(["new.mp4"])
    """

    _are_numbers = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict_proba(self, X: Clips) -> Rows:
        """As `predict`, with a column for each of `classes_`. A row is NaN where nothing was measured."""
        network, clips = self._ready_for(X)
        answers = self._fitted.answers
        if not network.per_frame:
            return answers.probabilities(whole_clips.rows(network, clips))
        by_frame = timelines.each_by_frame(network, clips)
        return [each.for_all_frames(answers.probabilities(each.rows)) for each in by_frame]

    def events(self, X: Clips) -> pd.DataFrame:
        """From a model of frames, a row for each event. `clip` is its place in `X`."""
        clips = self._clips_of(X)
        network = self._fitted.network_for(clips)
        timelines.decoder_of(network.task)
        answered = [(place, each) for place, clip in enumerate(clips) for each in answered_in(network.record, clip)]
        by_frame = timelines.each_by_frame(network, [media for _, media in answered], with_events=True)
        events = [
            (place, clips[place].name, event)
            for timeline, (place, _) in zip(by_frame, answered)
            for event in timeline.events()
        ]
        return tables.events(events, self._fitted.answers)


class Regressor(RegressorMixin, _Estimator):
    """One number or several, for each clip or for each frame. The parameters are those of `Classifier`.

    Example:
        Regressor(minutes=2).fit(arrays, speeds).predict(new_arrays)
    """

    _are_numbers = True


# The mixins come first, as scikit-learn asks, but their `score` knows no labels for each frame.
Classifier.score = Regressor.score = _Estimator.score  # type: ignore[method-assign]


def load(path: str | os.PathLike[str], *, trust_code: bool = False) -> Classifier | Regressor:
    """The fitted estimator in a file that `save` wrote, or in a run's folder.

    A model with custom code runs that code, and so needs `trust_code`.

    Example:
        jaxtd.load("model.jaxtd").predict(["new.mp4"])
    """
    fitted = Fitted.of(Run(path), trust_code, {}, is_own=False)
    kind = Regressor if tasks.of(fitted.record).takes.numbers else Classifier
    return kind()._holding(fitted, None)
