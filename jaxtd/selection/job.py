"""What the data asks for: the task, video or tracks, and the rate and size at which to see it. Rules decide all."""

import contextlib
import dataclasses
import functools
import math
import re
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jaxtd import tasks
from jaxtd.annotations import corrections
from jaxtd.annotations.clips import Clip, Listing, are_per_animal, without_test
from jaxtd.annotations.formats.python_values import Pairs
from jaxtd.annotations.read import Labels
from jaxtd.annotations.table import Asked, LabelType, every_kind
from jaxtd.annotations.tables import cells
from jaxtd.config import planning, rates, settings
from jaxtd.config.loading import load_config
from jaxtd.config.schema import Config
from jaxtd.data import adapting
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.media.spans import Excerpt

Settings = dict[str, object]
MINUTES = 10.0
MOST_MINUTES = 100_000
CLIP_WINDOW = 17
SHORTEST_WINDOW = 160  # frames of a recording, if it has that many
SMALL_FRAMES = 64 * 64  # pixels, up to which a network that learnt from photographs is of little use
SMALL_WINDOW = 48  # frames, for video that only a small network can learn from
FOLDS_OF_CLIPS = 5
FOLDS_OF_RECORDINGS = 3
_READING = (
    "path",
    "val_path",
    "test_path",
    "root",
    "columns",
    "labels",
    "coder",
    "label_fps",
    "layout",
    "crop",
    "rate",
    "per_animal",
)


@dataclass(frozen=True)
class Job:
    given: Mapping[str, object]  # the user's settings
    settings: Settings  # that all recipes share, with the user's own
    listing: Listing
    recordings: rates.Recordings
    shape: tuple[int, int] | None  # of the usual frame; None for tracks
    choices: list[str]  # sentences on what was taken where the data allows several readings
    labels: Labels | None = None  # from which the listing was made
    devices: int = 1
    has_gpu: bool = False
    signals: str | None = None  # of keypoints, once the clips have been read

    @functools.cached_property
    def shared(self) -> Config:
        """`settings` with their types. The others have their defaults, and no recipe's values."""
        return settings.to_config(self.settings)

    @property
    def has_numbers(self) -> bool:
        return self.shared.task.kind == "regress"

    @property
    def per_frame(self) -> bool:
        return self.shared.task.per_frame

    @property
    def has_given_length(self) -> bool:
        return not self.given.keys().isdisjoint(settings.LENGTHS)

    @functools.cached_property
    def training(self) -> list[Clip]:
        return without_test(self.listing.clips)

    @property
    def fps(self) -> float:
        return self.shared.data.fps or 1.0

    @property
    def frames(self) -> float:
        """That the model sees of the usual training clip, on average."""
        return statistics.fmean(max(seconds * self.fps, 1) for seconds in self.recordings.seconds)

    def with_settings(self, more: Settings) -> "Job":
        return dataclasses.replace(self, settings=self.settings | more)

    def at_rate(self, fps: float) -> "Job":
        """With the window and the pooling that suit that rate, unless the user has given them."""
        job = self.with_settings({"data.fps": fps})
        if self.shape is None and "data.pool" not in self.given:
            job = job.with_settings({"data.pool": self.recordings.pool(fps)})
        return job if "data.frames" in self.given else job.with_settings({"data.frames": _window(job)})

    def slower(self) -> "Job | None":
        """At half the rate. None if the rate is the user's, or the clips or their events would be lost."""
        if "data.fps" in self.given or self.shape is None:
            return None
        if self.per_frame:
            least = self.recordings.fps_of_search() / 4
        else:
            least = rates.FEWEST_SEARCHED / self.recordings.usual_seconds
        return self.at_rate(round(self.fps / 2, 3)) if self.fps / 2 > 0.99 * least else None

    def in_words(self) -> list[str]:
        kind = self.shared.task.kind
        names = sorted({value.name for clip in self.training for value in clip.values} - {""})
        what = {"classify": "one of", "multilabel": "any of", "regress": "the value of"}.get(kind, f"{kind} of")
        named = f"{what} {some(names, 6)}" if kind != "regress" or re.search(r"[^\W\d]", "".join(names)) else "numbers"
        unit = "recording" if self.per_frame else "clip"
        unit = "animal" if are_per_animal(self.training) else unit
        source = "tracks" if self.shape is None else "video of {1}x{0} pixels".format(*self.shape)
        rate = adapting.rate_in_words(self.fps, self.recordings.is_timed)
        if (pool := self.shared.data.pool) != 1:
            rate += f", each pooled from {pool} readings"
        tests = len(self.listing.clips) - len(self.training)
        aside = f" The choice does not see the {counted(tests, f'test {unit}')}." if tests else ""
        return [
            f"For each {'frame' if self.per_frame else 'clip'}, predict {named}. The data lists "
            f"{counted(len(self.training), unit)} to learn from, as {source}. The model sees {rate}.{aside}",
            *self.choices,
        ]


def read(given: Mapping[str, object], data: Pairs | Labels | None = None) -> Job:
    """`given` are the user's settings. `data` stands in place of data.path, or is what `labels_for` has read."""
    labels = data if isinstance(data, Labels) else labels_for(given, data)
    inferred, listing, choices, labels = _task(given, labels)
    if "data.tracks" not in given and adapting.are_tracks(listing.clips):
        inferred["data.tracks"] = True
        if adapting.have_tracks(listing.clips):
            inferred, listing, choices, labels = _task({**given, "data.tracks": True}, labels)
            inferred["data.tracks"] = True
            choices.append("It learns from the tracks beside the videos. For their pictures, give --data.tracks false.")
    # The folds take the place of a validation.
    shared: Settings = {"data.adapt": True, "data.merge_val": True, **inferred, **given}
    shared |= {"data.val_share": 0, "data.folds": None, "train.patience": None}
    if unused := [key for key in ("data.val_share", "train.patience") if key in given]:
        choices.append(f"The folds take the place of a validation, so {' and '.join(unused)} is not used.")
    config = _config(shared)
    shared |= {"task.per_frame": config.task.per_frame, "task.kind": config.task.kind}
    # The labels alone say what the task is.
    corrected = planning.with_given(config, {"data.corrections": given.get("data.corrections")})
    listing = corrections.laid_over(listing, corrected.data, tasks.label_type(config))
    measured = adapting.measure(config, listing.clips)
    if not measured and labels.given is not None:
        listing.clips[0].media.timeline()  # It raises the reason.
    if not measured:
        raise JaxtdError(f"None of the clips can be read. `jaxtd inspect {config.data.path}` says why.")
    shape = None if config.data.tracks else adapting.usual_shape(config, measured)
    folds = given.get("data.folds") or (FOLDS_OF_RECORDINGS if config.task.per_frame else FOLDS_OF_CLIPS)
    recordings = adapting.recordings_of(config, measured, len(without_test(listing.clips)))
    job = Job(given, {"train.folds": folds, **shared}, listing, recordings, shape, choices, labels)
    return job.at_rate(config.data.fps or recordings.fps_of_search())


def _config(chosen: Mapping[str, object]) -> Config:
    """With the settings that say how to read the data."""
    keys = [*(f"data.{name}" for name in (*_READING, "tracks", "adapt", "fps")), "task.kind", "task.per_frame"]
    own = {key: chosen[key] for key in (*keys, "task.targets") if key in chosen}
    return settings.anchor(load_config("vgg_gru", {"model.encoder": "none", **own}))


def labels_for(given: Mapping[str, object], data: Pairs | None) -> Labels:
    """For any task that the user has left open. A folder may hold tracks and no videos."""
    config = _config(given)
    stated = tasks.label_type(config)
    each_way = [stated.per_frame] if "task.per_frame" in given else [False, True]
    kinds = [each for per_frame in each_way for each in every_kind(per_frame, stated.columns)]
    asked = Asked(tuple(each for each in kinds if "task.kind" not in given or each.kind == stated.kind))
    try:
        return Labels.read(config.data, data, asked)
    except JaxtdError:
        if "data.tracks" not in given:
            with contextlib.suppress(JaxtdError):
                return Labels.read(dataclasses.replace(config.data, tracks=True), data, asked)
        raise


def _task(given: Mapping[str, object], labels: Labels) -> tuple[Settings, Listing, list[str], Labels]:
    """The simplest that the labels are meant for, and that agrees with what the user has said."""
    for tracks in (labels.data.tracks, True) if "data.tracks" not in given else (_config(given).data.tracks,):
        config = _config({"data.tracks": tracks, **given})
        with contextlib.suppress(JaxtdError):
            seen = labels.for_settings(config.data)
            if reading := _first_reading(config, given, seen, seen.asked.label_types):
                break
    else:  # This names what is wrong with the data, or reads it with a warning.
        config = _config(given)
        meant = next(filter(None, map(labels.suggested, labels.asked.label_types)), None)
        if meant and (meant.per_frame or meant.numbers):
            labels.listing(meant)
        listing = labels.listing(tasks.label_type(config))
        tasks.for_clips(config, listing.clips, listing.classes)
        return {}, listing, [], labels
    choices = []
    numeric = [each for each in seen.asked.label_types if each.numbers]
    if reading[0].several and all(map(_is_one_number, reading[1].clips)):  # too many to be classes
        reading = _first_reading(config, given, seen, numeric) or reading
    # One span in each file is how published sets trim their clips. More of them are events.
    spans = Counter(clip.file for clip in reading[1].clips if isinstance(clip.media, Excerpt))
    in_time = [each for each in seen.asked.label_types if each.per_frame]
    if spans and (events := _first_reading(config, given, seen, in_time)):
        if max(spans.values()) > 1:
            reading = events
            choices.append("The spans are taken as events. To label each as a clip, give --task.per_frame false.")
        else:
            choices.append("Each span is taken as a clip. To find events in whole files, give --task.per_frame true.")
    label_type, listing = reading
    if label_type.numbers and len(listing.classes) > 1 and "task.targets" not in given:
        choices.append(f"All columns of numbers are predicted. For fewer, give --task.targets {listing.classes[0]}.")
    if not label_type.numbers and any(map(seen.suggested, numeric)):
        choices.append("The labels are taken as names. If they are measurements, give --task.kind regress.")
    return ({"data.tracks": True} if tracks else {}) | label_type.settings, listing, choices, seen


def _is_one_number(clip: Clip) -> bool:
    return len(clip.values) == 1 and cells.is_number(clip.values[0].name)


def _first_reading(
    config: Config, given: Mapping[str, object], labels: Labels, label_types: Sequence[LabelType]
) -> tuple[LabelType, Listing] | None:
    for label_type, listing in labels.fitting(label_types):
        is_wanted = "task.kind" not in given or config.task.kind == label_type.kind
        if is_wanted and _suits(planning.with_settled(config, label_type.settings), listing):
            return label_type, listing
    return None


def _suits(config: Config, listing: Listing) -> bool:
    try:
        task = tasks.for_clips(config, listing.clips, listing.classes)
    except JaxtdError:
        return False
    # Where every clip has the same labels, there is nothing to tell apart.
    return config.task.per_frame or not task.takes.several or len({clip.label for clip in listing.clips}) > 1


def _window(job: Job) -> int:
    """One for all recipes, so that any of them can be blended."""
    frames = job.recordings.window(job.fps, SHORTEST_WINDOW)
    if job.shape and not job.per_frame:
        frames = min(max(round(job.recordings.usual_seconds * job.fps), 2), CLIP_WINDOW)
    elif job.shape and (job.has_numbers or math.prod(job.shape) <= SMALL_FRAMES):
        frames = min(frames, SMALL_WINDOW)
    most = job.shared.data.max_frames
    return min(frames, most) if isinstance(most, int) else frames
