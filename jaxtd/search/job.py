"""What the data asks for: the task, video or tracks, and the rate and size at which to see it. Rules decide all."""

import contextlib
import functools
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from jaxtd import tasks
from jaxtd.annotations import advice
from jaxtd.annotations.clips import Clip, Listing, without_test
from jaxtd.annotations.read import list_clips
from jaxtd.annotations.table import WHOLE, LabelType, WrongTask
from jaxtd.annotations.tables import cells
from jaxtd.config import settings
from jaxtd.config.loading import load_config
from jaxtd.config.schema import Config
from jaxtd.data import adapting, examples
from jaxtd.data.sampling import Sampler
from jaxtd.errors import BadClip, JaxtdError, counted, some
from jaxtd.media.arrays import Array
from jaxtd.media.series import Series
from jaxtd.media.spans import Excerpt, file_of
from jaxtd.runtime import host

Settings = dict[str, object]
MINUTES, POWER_OF_A_GPU = 10.0, 20
CLIP_FPS, CLIP_FRAMES, FEWEST_FRAMES, WINDOW = 10, 48, 4, 17  # of a clip with one label: at most, at least, at once
FRAMES_A_MINUTE = 3000  # that two cores decode and encode in under half of that time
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
)


@dataclass(frozen=True)
class Job:
    settings: Settings  # that all recipes share, with the user's own
    listing: Listing
    measured: adapting.Measured  # a sample of the training clips
    shape: tuple[int, int] | None  # of the usual frame; None for tracks
    choices: list[str]  # sentences on what was taken where the data allows several readings

    @property
    def per_frame(self) -> bool:
        return self.settings["task.per_frame"] is True

    @functools.cached_property
    def training(self) -> list[Clip]:
        return without_test(self.listing.clips)

    @property
    def fps(self) -> float:
        return settings.convert("data.fps", self.settings["data.fps"]) or 1.0

    @property
    def frames(self) -> float:
        """That the model sees of the usual training clip, on average."""
        return statistics.fmean(max((timeline.seconds or 0) * self.fps, 1) for _, timeline in self.measured)

    def in_words(self) -> list[str]:
        kind, names = self.settings["task.kind"], sorted({v.name for c in self.training for v in c.values} - {""})
        what = {"classify": "one of", "multilabel": "any of", "regress": "the value of"}.get(str(kind), f"{kind} of")
        named = f"{what} {some(names, 6)}" if kind != "regress" or re.search(r"[^\W\d]", "".join(names)) else "numbers"
        unit = "recording" if self.per_frame else "clip"
        source = "tracks" if self.shape is None else "video of {1}x{0} pixels".format(*self.shape)
        is_timed = all(timeline.is_timed for _, timeline in self.measured)
        rate = adapting.rate_in_words(self.fps, is_timed)
        tests = len(self.listing.clips) - len(self.training)
        aside = f" {counted(tests, f'test {unit}')} play no part in the choice." if tests else ""
        return [
            f"For each {'frame' if self.per_frame else 'clip'}, predict {named}. There are "
            f"{counted(len(self.training), unit)} to learn from, as {source}. The model sees {rate}.{aside}",
            *self.choices,
        ]


def power() -> float:
    """The machine's speed, where two cores are 1."""
    return POWER_OF_A_GPU if host.has_cuda() and host.gpus() else (host.cores() / 2) ** 0.8


def read(given: Mapping[str, object], minutes: float, power: float) -> Job:
    """`given` are the user's settings."""
    found, listing, choices = _task(given)
    if "data.tracks" not in given and any(map(holds_tracks, listing.clips[:: len(listing.clips) // 5 + 1])):
        found["data.tracks"] = True
    shared: Settings = {
        "data.adapt": True,
        "data.merge_val": True,
        "data.val_share": 0.15 * ("train.patience" in given),
    }
    shared = {**shared, **found, **given}
    config = _config(shared)
    shared |= {"task.per_frame": config.task.per_frame, "task.kind": config.task.kind}
    measured = adapting.measure(config, listing.clips)
    if not measured:
        raise JaxtdError(f"None of the clips can be read. `jaxtd inspect {config.data.path}` says why.")
    shape = None if config.data.tracks else adapting.usual_shape(config, measured)
    if "data.fps" not in given:
        shared["data.fps"] = _fps(config, measured, shape, len(listing.clips), minutes * power)
    return Job(shared, listing, measured, shape, choices)


def holds_tracks(clip: Clip) -> bool:
    try:
        return isinstance(media := file_of(clip.media), Series | Array) and bool(media.timeline().channels)
    except BadClip:
        return False


def _config(chosen: Mapping[str, object]) -> Config:
    """With the settings that say how to read the data."""
    keys = [*(f"data.{name}" for name in (*_READING, "tracks", "adapt", "fps")), "task.kind", "task.per_frame"]
    own = {key: chosen[key] for key in (*keys, "task.targets") if key in chosen}
    return settings.anchor(load_config("vgg_gru", {"model.encoder": "none", **own}))


def _task(given: Mapping[str, object]) -> tuple[Settings, Listing, list[str]]:
    for tracks in ({},) if "data.tracks" in given else ({}, {"data.tracks": True}):
        readings = list(_readings(_config({**tracks, **given}), given))
        if readings:
            break
    else:  # This names what is wrong with the data, or reads it with a warning.
        config = _config(given)
        listing = list_clips(config.data, None, tasks.label_type(config))
        tasks.for_clips(config, listing.clips, listing.classes)
        return {}, listing, []
    # One span in each file is how published sets trim their clips. More of them are events.
    (found, listing), choices = readings[0], []
    if found["task.kind"] == "multilabel" and all(map(_is_one_number, listing.clips)):  # too many to be classes
        found, listing = next((each for each in readings if each[0]["task.kind"] == "regress"), readings[0])
    spans = Counter(clip.file for clip in listing.clips if isinstance(clip.media, Excerpt))
    if spans and (events := next((each for each in readings if each[0]["task.per_frame"]), None)):
        if max(spans.values()) > 1:
            found, listing = events
            choices.append("The spans are taken as events. To label each as a clip, give --task.per_frame false.")
        else:
            choices.append("Each span is taken as a clip. To find events in whole files, give --task.per_frame true.")
    if found["task.kind"] == "regress" and len(listing.classes) > 1 and "task.targets" not in given:
        choices.append(f"All columns of numbers are predicted. For fewer, give --task.targets {listing.classes[0]}.")
    rivals = {each["task.kind"] for each, _ in readings if each["task.per_frame"] == found["task.per_frame"]}
    if found["task.kind"] != "regress" and "regress" in rivals:
        choices.append("The labels are taken as names. If they are measurements, give --task.kind regress.")
    return {**tracks, **found}, listing, choices


def _is_one_number(clip: Clip) -> bool:
    return len(clip.values) == 1 and cells.is_number(clip.values[0].name)


def _readings(config: Config, given: Mapping[str, object]) -> Iterator[tuple[Settings, Listing]]:
    """Under which the labels make sense, and that agree with what the user has said. The simplest is first."""

    def listed(label_type: LabelType) -> Listing:
        return list_clips(config.data, None, label_type)

    for per_frame in [config.task.per_frame] if "task.per_frame" in given else [False, True]:
        for label_type, listing in advice.fitting(listed, per_frame, config.task.columns):
            found: Settings = {"task.kind": advice.kind_of(label_type), "task.per_frame": per_frame}
            if label_type.numbers and listing.columns and not config.task.columns:
                found["task.targets"] = ",".join(listing.classes)
            is_wanted = "task.kind" not in given or config.task.kind == found["task.kind"]
            if is_wanted and _suits(settings.override(config, found), listing):
                yield found, listing


def _suits(config: Config, listing: Listing) -> bool:
    try:
        task = tasks.for_clips(config, listing.clips, listing.classes)
    except JaxtdError:
        return False
    if config.task.per_frame and config.task.kind == "classify":
        sampler, label_type = Sampler(config.data), tasks.label_type(config)
        for clip in (clip for clip in listing.clips if any(row.span != WHOLE for row in clip.annotations[1:])):
            with contextlib.suppress(JaxtdError):  # Training names other faults.
                (labelled,) = examples.by_frame([clip], task.names, label_type, sampler)
                try:
                    task.targets(labelled.values)
                except WrongTask:  # The labels overlap.
                    return False
    return True


def _fps(
    config: Config, measured: adapting.Measured, shape: tuple[int, int] | None, clips: int, minutes: float
) -> float | None:
    suited = adapting.fps_for(config, measured)
    if shape is None or not suited:
        return suited or CLIP_FPS
    seconds = [timeline.seconds or 0 for _, timeline in measured]
    own, usual = 1 / statistics.median_low(t.interval for _, t in measured if t.interval), statistics.median(seconds)
    affordable = FRAMES_A_MINUTE * minutes / (clips * statistics.fmean(seconds))
    if config.task.per_frame:
        # Small frames cost little, and a much lower rate would lose events.
        affordable = max(affordable * max(160 * 120 / math.prod(shape), 1), suited / 4)
        return round(own / math.ceil(own / min(suited, affordable) - 0.01), 3)
    # Frames without timestamps have usually been thinned already. Even a short clip needs two to show motion.
    most = CLIP_FPS if all(timeline.is_timed for _, timeline in measured) else own
    wanted = min(most, max(CLIP_FRAMES / usual, 2, 2 / max(sorted(seconds)[len(seconds) // 10], 1 / own)), affordable)
    wanted = max(wanted, FEWEST_FRAMES / usual)
    return float(f"{min(wanted, own):.3g}")
