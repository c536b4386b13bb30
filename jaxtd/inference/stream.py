"""Answers for frames that come one at a time."""

import dataclasses
import math
import numbers
import statistics
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.data import measured, ranges
from jaxtd.data.measured import Faults, Verdicts
from jaxtd.data.sampling import ASSUMED_RATE
from jaxtd.data.windows import hop, window_weights
from jaxtd.errors import JaxtdError, some
from jaxtd.inference.network import Network, padded
from jaxtd.media import crops, focal, keypoints, levels
from jaxtd.media.arrays import Array
from jaxtd.media.faults import Fault
from jaxtd.models import sequence
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import warn
from jaxtd.tasks.results import BasePrediction
from jaxtd.transforms import stream
from jaxtd.transforms.decoding import Keeper
from jaxtd.transforms.tracks import Tracks, leading_up

_INTERVALS = 9  # from which the camera's rate is judged


class Place(NamedTuple):
    frame: int
    time: float | None


class FrameSelector:
    """Which frames fall on training's spacing. It decides as `sampling.at_times` does, without seeing ahead."""

    def __init__(self, spacing: float | None, stride: float, window: int) -> None:
        self._spacing = spacing
        self._stride = stride
        self._window = window
        self._intervals: deque[float] = deque(maxlen=_INTERVALS)
        self._points = 0
        self._origin = 0.0
        self.place = Place(-1, None)

    def advance(self, time: float | None) -> tuple[int, int]:
        """How often the frame before is still to be used, as where frames were dropped; and how often this one."""
        self._check(time)
        before = self.place
        self.place = Place(before.frame + 1, time)
        if time is None or not self._spacing:
            return 0, self._reach(self._points + (int(self._points * self._stride) <= self.place.frame))
        if before.time is None:
            self._origin = time
            return 0, self._reach(1)
        self._intervals.append(time - before.time)
        interval = statistics.median(self._intervals)
        since = time - self._origin
        if len(self._intervals) < 3:  # a slow first frame is not the camera's rate
            interval = min(interval, self._spacing)
        if self.place.frame == _INTERVALS and interval > self._spacing * max(self._window, 8):
            self.place = before
            raise JaxtdError(
                f"Frames come {interval:.3g} s apart, and training's were {self._spacing:.3g} s apart, so a window "
                "shows no motion. Give `time` in seconds, and push frames about as often as in training."
            )
        missed = self._reach(math.ceil((since - 0.49 * interval) / self._spacing))
        return missed, self._reach(math.ceil((since + 0.51 * interval) / self._spacing))

    def _reach(self, points: int) -> int:
        count = max(points - self._points, 0)
        self._points += count
        return min(count, self._window)  # more would leave the same window

    def _check(self, time: float | None) -> None:
        frame, before = self.place
        if frame >= 0 and (time is None) != (before is None):
            raise JaxtdError("Only some of this stream's frames have a time. Give it with all, or with none.")
        if time is not None and not (math.isfinite(time) and (before is None or time >= before)):
            raise JaxtdError(
                f"A frame's time is {time}, after {before}. Give seconds that never go back, such as "
                "time.monotonic(), and start a new stream for a new recording."
            )


class RecentFaults:
    """What was measured of a stream's last window. A stretch is unknown once it has lasted too long to be bridged."""

    def __init__(self, record: Record, window: int) -> None:
        self._record = record
        self._window = window
        self._interval = 1 / (record.config.data.own_rate or ASSUMED_RATE)
        # These hold the window, and enough frames before it to tell how long a stretch has lasted.
        self._times: deque[float] = deque()  # of the frames that came
        self._taken: deque[tuple[int, Fault]] = deque()  # the frames that the model saw, by their numbers
        self._first = 0  # the number of the oldest frame
        self._doubtful = -1  # that of the newest one with a fault, or after a gap

    def came(self, place: Place) -> None:
        time = place.frame * self._interval if place.time is None else place.time
        if self._times and time - self._times[-1] > measured.BRIDGED_SECONDS:
            self._doubtful = place.frame
        self._times.append(time)

    def took(self, place: Place, fault: Fault) -> None:
        self._taken.append((place.frame, fault))
        if fault not in (Fault.NONE, Fault.STEADY):
            self._doubtful = max(self._doubtful, place.frame)
        while len(self._taken) > self._window + _INTERVALS and self._is_old(self._taken[1][0]):
            self._taken.popleft()
        while self._first < self._taken[0][0]:
            self._times.popleft()
            self._first += 1

    def verdicts(self) -> Verdicts:
        """For the window's frames."""
        if self._doubtful < self._first:  # Judging plain frames would take as long as a small model does.
            return np.full(min(len(self._taken), self._window), measured.MEASURED)
        numbers, kinds = np.array(self._taken).T
        faults = Faults.along(kinds, numbers - self._first, np.array(self._times), is_whole=False)
        return faults.verdicts(self._record.absence, self._record.classes)[-self._window :]

    def _is_old(self, frame: int) -> bool:
        """Also by a count of frames, since a gap in the clock shows only against their usual spacing."""
        start = self._taken[-self._window][0]
        seconds = self._times[start - self._first] - self._times[frame - self._first]
        return seconds > 2 * measured.BRIDGED_SECONDS and start - frame > _INTERVALS


class Stream:
    """Made by `Predictor.stream`. It holds one window's features, and is for one thread at a time."""

    def __init__(self, network: Network, window: int, wait: bool, subject: str | None) -> None:
        if network.record.config.data.per_animal and subject is None:
            raise JaxtdError("The run answers for each animal, so each needs a stream. Give its name as `subject`.")
        self._subject = subject
        record = network.record
        extra = network.extra_frames
        self._network = network
        self._data = record.config.data
        self._window = window
        self._wait = wait
        self._selector = FrameSelector(record.frame_spacing, record.frame_stride, window)
        self._keep = Keeper(network.streams)
        self._kept: deque[stream.Frames] = deque(maxlen=extra + 1)
        self._features: deque[jax.Array] = deque(maxlen=window - extra)
        self._places: deque[Place] = deque(maxlen=window)
        self._read: deque[tuple[int, np.ndarray]] = deque(maxlen=3)  # a per-frame run's last windows, by their start
        # These windows are minutes long, which is too long to wait for a first answer.
        is_long = sequence.described(record.config.model.cell).has_long_windows or self._data.adapt
        self._answers_at_once = network.per_frame and not wait and is_long
        self._since: list[np.ndarray] = []  # the newest frame, or to pool, all from the one that was taken last
        self._taken = 0
        self._repeats = 0
        self._faults = RecentFaults(record, window)
        self._tally = ranges.Tally(record, min(ranges.BLOCK, window))
        self._has_complained = False
        self._fault = Fault.NONE  # of the frame that was taken last

    def push(self, frame: ArrayLike | Mapping[str, float], time: float | None = None) -> BasePrediction | None:
        """Take the next RGB `[height, width, 3]` or grey frame, and its `time` in seconds if that is known.

        A frame of tracks is a row of readings in the order of the run's data.channels, or has them by name. For a
        `subject`, it has those of all animals, by the tracker's names.

        Returns the prediction for the window that it completes, or None if it completes none.
        """
        if not isinstance(time, numbers.Real | None):
            raise JaxtdError(f"A frame's time is {time!r}, but must be seconds, such as time.monotonic().")
        before = self._selector.place
        encoded = stream.first(self._network.streams)
        if self._subject is not None:
            frame = _seen_from(self._subject, frame)
        frame = _readings(frame, encoded) if isinstance(encoded, Tracks) else self._as_pixels(_checked(frame))
        missed, count = self._selector.advance(None if time is None else float(time))
        self._faults.came(self._selector.place)
        for _ in range(missed):
            self._take(before)
        self._since[0 if self._data.pool == 1 else len(self._since) :] = [frame]
        for _ in range(count):
            self._take(self._selector.place)
        if not (missed or count):
            return None
        if self._taken < self._window:
            return self._so_far() if self._answers_at_once and self._features else None
        return self._for_a_frame() if self._network.per_frame else self._for_the_window()

    def _take(self, place: Place) -> None:
        frame = self._since[-1]
        if self._data.pool > 1:
            frame = np.stack(self._since)[leading_up(0, len(self._since) - 1, self._data.pool)]
            del self._since[:-1]
        extra = self._network.extra_frames
        self._repeats = self._repeats + 1 if self._places and self._places[-1] == place else 0
        self._places.append(place)
        self._taken += 1
        has_history = any(each.history for each in self._network.streams.values())
        if self._repeats > max(extra, has_history):  # the encoder would see the same again
            self._features.append(self._features[-1])
        else:
            kept, _, faults = self._keep(frame, self._repeats > 0)
            self._fault = Fault(faults[0])
            self._tally.add(kept)
            self._kept.append(stream.cropped(self._network.streams, kept))
            if len(self._kept) > extra:
                self._features.append(self._network.encode(stream.joined(self._kept)))
        self._faults.took(place, self._fault)
        start = self._taken - self._window
        if self._network.per_frame and self._wait and start >= 0 and start % hop(self._window) == 0:
            self._read.append((start, np.asarray(self._network.read_held(self._features)[0])))

    def _as_pixels(self, frame: np.ndarray) -> np.ndarray:
        frame = crops.cropped(frame, self._data.crop, "the frame") if self._data.crop else frame
        limits = self._data.range
        is_first = self._selector.place.frame < 0
        if not (is_first or limits) and frame.dtype == np.uint8 and frame.shape[-1] == 3:
            return frame
        media = Array("the frame", lambda: frame[None])
        saw_eight_bit = self._network.record.saw_eight_bit
        if is_first and (note := levels.misfit(media, media.timeline(), limits, saw_eight_bit)):
            warn(f"the stream's first frame: {note}.")
        return levels.to_pixels(frame, limits) if limits else next(media.frames(media.timeline()))

    def _for_the_window(self) -> BasePrediction:
        first = self._places[0]
        last = self._places[-1]
        _, activated = self._network.read_held(self._features)
        span = {
            "start": self._time(first),
            "end": self._time(last),
            "start_frame": first.frame,
            "end_frame": last.frame,
        }
        verdict = measured.of_window(self._faults.verdicts())  # The device works meanwhile.
        return self._placed(np.asarray(activated), verdict, span)

    def _so_far(self) -> BasePrediction:
        """For the newest frame of a window that is not full yet."""
        features = padded(
            np.concatenate([each[0] for each in jax.device_get(list(self._features))]), self._features.maxlen or 0
        )
        outputs = self._network.read(features[None], np.arange(self._window)[None] < self._taken)[0]
        return self._at(self._network.task.activate(outputs[self._taken - 1]), -1)

    def _for_a_frame(self) -> BasePrediction:
        if not self._wait:
            return self._at(np.asarray(self._network.read_held(self._features)[1])[-1], -1)
        # The window's first frame is the latest that no window to come will hold.
        first = self._taken - self._window
        weights = window_weights(self._window)
        held = [(first - start, outputs) for start, outputs in self._read if first - start < self._window]
        blend = np.average([outputs[at] for at, outputs in held], 0, [weights[at] for at, _ in held])
        return self._at(self._network.task.activate(blend), 0)

    def _time(self, place: Place) -> float | None:
        rate = self._data.own_rate
        return place.frame / rate if place.time is None and rate else place.time

    def _at(self, activated: np.ndarray, row: int) -> BasePrediction:
        """For that frame of the window."""
        place = self._places[row]
        return self._placed(
            activated, self._faults.verdicts()[[row]], {"frame": place.frame, "time": self._time(place)}
        )

    def _placed(self, activated: np.ndarray, verdict: Verdicts, place: Mapping[str, float | None]) -> BasePrediction:
        if complaint := self._tally.complaint(is_whole=False):
            verdict = np.array([measured.UNMEASURED])
            if not self._has_complained:
                warn(f"the stream: {complaint}, so its answers are {NOT_KNOWN}.")
            self._has_complained = True
        prediction = self._network.task.prediction(measured.answers(activated[None], verdict)[0])
        return dataclasses.replace(prediction, subject=self._subject, **place)  # type: ignore[arg-type]


def _seen_from(subject: str, given: ArrayLike | Mapping[str, float]) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise JaxtdError('To tell the animals apart, give the readings by name, as in {"rat1.nose.x": 412.0, …}.')
    view = focal.View("the frame", [keypoints.spelt(str(name)) for name in given], subject)
    row = view.of(keypoints.without_placeholders(_numbers(given)[None], view.tracked))[0]
    return dict(zip(view.channels, row.tolist()))


def _numbers(given: ArrayLike | Mapping[str, float]) -> np.ndarray:
    try:
        return np.array(list(given.values()) if isinstance(given, Mapping) else given, np.float32).ravel()
    except (TypeError, ValueError) as error:
        raise JaxtdError(f"The frame must be numbers, with NaN for what is missing: {error}.") from error


def _readings(given: ArrayLike | Mapping[str, float], tracks: Tracks) -> np.ndarray:
    row = _numbers(given)
    if isinstance(given, Mapping):
        row = np.append(row, np.float32(1))[tracks.places("the frame", list(map(str, given)))]
    if len(row) != len(tracks.channels):
        raise JaxtdError(
            f"The frame has {len(row)} readings, but the run takes {len(tracks.channels)}: {some(tracks.channels, 9)}."
        )
    return keypoints.without_placeholders(row[None], tracks.channels)[0]


def _checked(given: object) -> np.ndarray:
    """A copy, since cameras write the next frame into the same memory."""
    frame = np.array(given)
    frame = frame[..., None] if frame.ndim == 2 else frame
    if frame.ndim != 3 or frame.shape[-1] not in (1, 3, 4) or frame.dtype.kind not in "buif" or not frame.size:
        what = (
            "None, as when a camera gives nothing"
            if given is None
            else f"{frame.dtype} of shape {np.array(given).shape}"
        )
        raise JaxtdError(f"The frame is {what}. Push one picture at a time: [height, width, 3], or [height, width].")
    return frame[..., :3]
