"""`Predictor`: a trained run, as users call it."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import numpy as np

from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.config.settings import Box
from jaxtd.inference import batches, collection, inputs, network, timelines
from jaxtd.inference.network import Network
from jaxtd.inference.recording import ClipLike, Recording, answered_in, check_subject
from jaxtd.inference.stream import Stream
from jaxtd.media.opening import media_of
from jaxtd.media.spans import subject_of
from jaxtd.media.timeline import Media
from jaxtd.tasks import given_labels
from jaxtd.tasks.results import BasePrediction

Result = BasePrediction | list[BasePrediction]


class Predictor:
    """A trained run's model, from the run's directory alone.

    Example:
        Predictor("runs/a").predict("clip.mp4").probabilities  # {"fight": 0.93, "noFight": 0.07}
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        checkpoint: str | None = None,
        trust_code: bool = False,
        crop: Box | None = None,
    ) -> None:
        """`crop` is x, y, width and height, in place of the run's data.crop."""
        record, weights = network.load(run, checkpoint, trust_code)
        self._network = Network(network.for_new_clips(run, record, {"data.crop": crop} if crop else {}), weights)
        self._record = self._network.record
        if record.label_form.is_from_estimator and self._network.task.labels:
            as_given = given_labels.of(record.classes, record.label_form)
            self._network.task = dataclasses.replace(self._network.task, as_given=as_given)
        self._task = self._network.task
        self.classes = list(self._task.given_names)

    def predict(self, clip: ClipLike, *, subject: str | None = None) -> Result | list[Result]:
        """For a path, or an array `[time, height, width, 3]`. Frames are chosen and scaled as in evaluation.

        A run with an answer for each frame gives the list of those. So does a run that answers for each animal, one
        animal after another, unless `subject` names one. A list of clips gives a list with the result for each.
        """
        if collection.is_one(clip, self._record):
            return self._for_each(cast(Iterable[ClipLike], clip), subject)
        if self._network.per_frame:
            return list(self.timeline(clip, subject=subject))
        answers = [self._for_all_of(each) for each in Recording.each(self._record, media_of(clip), subject)]
        return answers if self._record.config.data.per_animal and subject is None else answers[0]

    def _for_all_of(self, recording: Recording) -> BasePrediction:
        prediction = self._task.prediction(batches.of_recording(self._network, recording).values)
        return dataclasses.replace(prediction, subject=recording.subject)

    def _for_each(self, clips: Iterable[ClipLike], subject: str | None) -> list[Result]:
        given = (media_of(clip, f"clip {number}") for number, clip in enumerate(clips))
        by_clip = [answered_in(self._record, media, subject) for media in given]
        answers = self._answers([media for own in by_clip for media in own])
        results = [[one for _ in own for one in next(answers)] for own in by_clip]
        are_lists = self._network.per_frame or (self._record.config.data.per_animal and subject is None)
        return [result if are_lists else result[0] for result in results]

    def _answers(self, clips: Sequence[Media]) -> Iterator[Iterable[BasePrediction]]:
        if self._network.per_frame:
            for recording in collection.recordings(self._network, clips):
                yield timelines.timeline(self._network, recording, None, None)
        else:
            for media, row in zip(clips, collection.rows(self._network, clips)):
                yield [dataclasses.replace(self._task.prediction(row), subject=subject_of(media))]

    def embed(self, clip: ClipLike, *, subject: str | None = None) -> np.ndarray:
        """What the last layer sees: float32 `[features]`, or `[frames, features]` with an answer for each frame."""
        recording = Recording.of(self._record, clip, subject)
        if self._network.per_frame:
            return timelines.embeddings(self._network, recording)
        return batches.of_recording(self._network, recording, embed=True).values.copy()

    def inputs(self, clip: ClipLike, *, subject: str | None = None) -> dict[str, np.ndarray]:
        """What the run's ONNX file takes for a clip of one window, by name, each as `[1, time, ...]`."""
        recording = Recording.of(self._record, clip, subject)
        positions = recording.sampled()[0]
        values = inputs.values_of(
            self._network.streams, recording.clip(positions), lambda: recording.decoded(positions)
        )
        return {name: rows[None] for name, rows in values.items()}

    def timeline(
        self, clip: ClipLike, *, window: int | None = None, stride: int | None = None, subject: str | None = None
    ) -> Iterator[BasePrediction]:
        """A prediction for every `stride` frames (by default, half a window), from `window` frames each; or from a
        run with an answer for each frame, those.

        Frames are as far apart in time as in training. Each is decoded and encoded once, and only a few are held.
        """
        for recording in Recording.each(self._record, media_of(clip), subject):
            yield from timelines.timeline(self._network, recording, window, stride)

    def events(self, clip: ClipLike, *, subject: str | None = None) -> list[LabelledSpan]:
        """What happens when, by the decoding that was chosen for this checkpoint."""
        timelines.decoder_of(self._network)
        recordings = Recording.each(self._record, media_of(clip), subject)
        events = [event for recording in recordings for event in timelines.events(self._network, recording)]
        labels = [self._task.as_given.get(event.label, event.label) for event in events]
        return [dataclasses.replace(event, label=cast(str, label)) for event, label in zip(events, labels)]

    def stream(self, *, window: int | None = None, wait: bool = True, subject: str | None = None) -> Stream:
        """For a camera: `push(frame, time)` gives the answers of `timeline` with stride 1, as the frames come.

        With an answer for each frame, those come a window late, since they use the frames that follow. Without
        `wait`, they are for the newest frame, from the past alone. A run that answers for each animal needs a stream
        for each `subject`.

        Example:
            stream = predictor.stream()
            stream.push(frame, time.monotonic())  # a prediction, or None
        """
        check_subject(self._record, subject)
        return Stream(self._network, timelines.checked_window(self._network, window), wait, subject)
