"""The facts that the plan takes from the labels and the files' headers: channels, rates, lengths and shapes."""

import contextlib
import functools
import statistics
from collections import Counter
from collections.abc import Collection, Sequence

from jaxtd import tasks
from jaxtd.annotations.clips import Clip, are_per_animal, without_test
from jaxtd.annotations.table import BACKGROUND, WHOLE
from jaxtd.config import planning
from jaxtd.config.planning import Facts
from jaxtd.config.rates import Recordings
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data import label_channels
from jaxtd.data.label_channels import Timelines
from jaxtd.data.sampling import ASSUMED_RATE, Sampler
from jaxtd.data.threads import in_parallel
from jaxtd.errors import BadClip, JaxtdError, did_you_mean, some
from jaxtd.media import beside, focal, keypoints
from jaxtd.media.arrays import Array
from jaxtd.media.keypoints import keypoint_of, split_channels
from jaxtd.media.series import Series, naming
from jaxtd.media.spans import Excerpt, file_of
from jaxtd.media.timeline import shown_size
from jaxtd.media.tracked import Timed
from jaxtd.media.video import Video
from jaxtd.runtime.terminal import warn
from jaxtd.transforms.tracks import with_animals_of

MOST_MEASURED = 200  # recordings


def facts_of(config: Config, clips: Sequence[Clip], declared: Sequence[str] = ()) -> Facts:
    """Folds are drawn later, so all get the same. `declared` classes may have no row."""
    left = planning.left_to_the_data(config)
    may_be_whole_clips = config.task.per_frame and "task.per_frame" in left
    if may_be_whole_clips and all(row.span == WHOLE for clip in clips for row in clip.annotations):
        return Facts(has_times=False)
    if not (config.data.tracks or left - {"data.pool", "train.epochs"}):
        return Facts()
    if not (measured := measure(config, clips)):  # They are reported when the clips are examined.
        return Facts()
    training = without_test(clips) or clips
    recordings = recordings_of(config, measured, len(training))
    if not config.data.tracks:
        return Facts(recordings=recordings, shape=usual_shape(config, measured) if "data.size" in left else None)
    names = {*declared, *(value.name for clip in clips for value in clip.values)}
    channels = _channels(config, measured, names)
    return Facts(recordings=recordings, channels=channels, per_animal=are_per_animal(training))


def recordings_of(config: Config, measured: Timelines, count: int) -> Recordings:
    timelines = [timeline for _, timeline in measured]
    intervals = [timeline.interval for timeline in timelines if timeline.interval]
    channels = timelines[0].channels
    return Recordings(
        count,
        seconds=[timeline.seconds or 0 for timeline in timelines],
        interval=statistics.median_low(intervals) if intervals else None,
        events=_lengths(measured) if config.task.per_frame else None,
        is_timed=all(timeline.is_timed for timeline in timelines),
        are_tracks=config.data.tracks,
        are_sensors=bool(channels) and not focal.animals_in(channels),
    )


def are_tracks(clips: Sequence[Clip]) -> bool:
    """Or videos that all have a tracker's poses beside them. It goes by five, since one may be unreadable."""
    for clip in clips[:: len(clips) // 5 + 1]:
        media = file_of(clip.media)
        with contextlib.suppress(BadClip):
            if isinstance(media, Series) or (isinstance(media, Array | Timed) and media.timeline().channels):
                return True
    return have_tracks(clips)


def have_tracks(clips: Sequence[Clip]) -> bool:
    """Whether all are whole pictures of videos with poses beside them, other than those that are to be predicted."""

    @functools.cache
    def poses_of(video: str) -> str | None:
        with contextlib.suppress(BadClip):
            return tracks if (tracks := beside.tracks_of(video)) and beside.holds_poses(tracks) else None
        return None

    def is_tracked(clip: Clip) -> bool:
        media = clip.media.whole if isinstance(clip.media, Excerpt) else clip.media
        poses = isinstance(media, Video) and poses_of(media.name)
        return bool(poses) and all(row.origin.source != poses for row in clip.annotations)

    return bool(clips) and all(map(is_tracked, clips))


def measure(config: Config, clips: Sequence[Clip]) -> Timelines:
    """Some from all over, without the test clips."""
    clips = without_test(clips) or clips
    sample = clips[:: -(-len(clips) // MOST_MEASURED)]
    timelines = in_parallel(Sampler(config.data).timeline, [clip.media for clip in sample])
    readable = [(clip, each) for clip, each in zip(sample, timelines) if not isinstance(each, BadClip)]
    return readable if config.task.per_frame else [(clip, each.tracked) for clip, each in readable]


def _channels(config: Config, measured: Timelines, names: Collection[str]) -> str:
    """Never those that hold the labels or targets `names`."""
    channels = _wanted_channels(config, measured)
    label_type = tasks.label_type(config)
    labels = label_channels.by_name(channels, names, label_type)
    if config.data.channels:  # A switch may well mirror a label, so a column that is asked for goes by its name alone.
        if labels:
            raise JaxtdError(
                f"data.channels has {some(labels)}, which would show the model its labels. Leave that out."
            )
        return ",".join(channels)
    others = [name for name in channels if name not in labels]
    labels += label_channels.by_content(others, names, label_type, measured)
    if len(labels) == len(channels):
        raise JaxtdError(
            f"The only columns are {some(labels)}, which hold the labels. Give files with readings, or if these are "
            "readings, name them in data.channels."
        )
    if labels:
        warn(f"these columns hold labels, so the model does not see them: {some(labels, 10)}.")
        channels = [name for name in channels if name not in labels]
    return ",".join(_only_keypoints(channels))


def _only_keypoints(channels: list[str]) -> list[str]:
    """If a tracker's are among them. Read as sensors, they would give the model places and no distances."""
    if not (of_points := keypoints.among(channels)) or not naming.guess(channels).are_keypoints:
        return channels
    if others := [name for name in channels if name not in of_points]:
        warn(f"the model sees the keypoints, and not {some(others, 10)}. To use those, name them in data.channels.")
    return of_points


def _wanted_channels(config: Config, measured: Timelines) -> list[str]:
    """Those that most files have, so that a file which lacks one is named and does not cost the others it."""
    layouts = [timeline.channels for _, timeline in measured]
    usual = statistics.mode(sorted(layouts))
    counts = Counter(name for layout in layouts for name in with_animals_of(usual, layout))
    if not counts:
        raise JaxtdError(
            f"{measured[0][0].media.name} holds pictures, but this config takes tracks. Name the tracker's files "
            "instead, or use --config segment."
        )
    if commas := [name for name in counts if "," in name]:
        raise JaxtdError(f"The name of the channel {commas[0]} has a comma. Rename it.")
    common = [name for name, count in counts.items() if 2 * count >= max(counts.values())]
    if not (wanted := split_channels(config.data.channels)):
        if rare := list(dict.fromkeys(keypoint_of(name) for name in counts if name not in common)):
            warn(f"under half of the files have {some(rare, 10)}, so the model does not see that.")
        return common
    chosen = []
    for name in wanted:
        if not (matching := _named(name, counts)):
            known = list(dict.fromkeys(map(keypoint_of, counts)))
            raise JaxtdError(
                f"data.channels has {name}, but the files have {some(known, 20)}.{did_you_mean(name, known)}"
            )
        chosen += matching
    return list(dict.fromkeys(chosen))


def _named(name: str, channels: Collection[str]) -> list[str]:
    """A channel, a keypoint, an animal, or that keypoint of every animal."""
    if name in channels:
        return [name]
    return [each for each in map(keypoints.spelt, channels) if f".{name}." in f".{each}."]


def names_the_same(setting: str | None, stored: str | None) -> bool:
    """Whether data.channels, as it was given, stands for those that a run stored."""
    channels = split_channels(stored)
    matching = [_named(name, channels) for name in split_channels(setting)]
    return all(matching) and {name for each in matching for name in each} == set(channels)


def _lengths(measured: Timelines) -> list[float]:
    """The seconds of the events that last."""
    lengths = []
    for clip, timeline in measured:
        spans: dict[tuple[object, ...], list[list[float]]] = {}
        # Corrections must not change the rate, or the cached frames would be of no use.
        for row in (row for row in clip.annotations if not row.is_correction):
            start, end, in_frames = row.span
            names = tuple(name for name, value in row.values if value == 1 and name != BACKGROUND)
            if names and end is not None:
                scale = timeline.interval if in_frames else 1
                first = (start or 0) * scale
                after = (end + in_frames) * scale
                runs = spans.setdefault(names, [])
                if runs and row.is_frame_label and 0 <= first - runs[-1][1] + timeline.interval < 3 * timeline.interval:
                    runs[-1][1] = after
                else:
                    runs.append([first, after])
        lengths += [after - first for runs in spans.values() for first, after in runs]
    return lengths


def usual_shape(config: Config, measured: Timelines) -> tuple[int, int]:
    """Of the frames, as they are decoded and cropped."""
    shapes = []
    for clip, timeline in measured[:: -(-len(measured) // 9)]:
        crop = None if timeline.is_cropped else config.data.crop
        with contextlib.suppress(BadClip):
            shapes.append((crop[3], crop[2]) if crop else shown_size(clip.media, timeline))
    if not shapes or any(len(shape) < 2 for shape in shapes):
        return config.data.shape
    return sorted(shapes, key=lambda shape: shape[0] / shape[1])[len(shapes) // 2]


def rate_in_words(fps: float | None, is_timed: bool) -> str:
    if is_timed and fps:
        return f"{fps:.3g} frames a second"
    return "every frame" if (fps or ASSUMED_RATE) == ASSUMED_RATE else f"1 frame in {ASSUMED_RATE / (fps or 1):.3g}"


def in_words(data: DataConfig, is_timed: bool) -> str:
    rate = rate_in_words(data.fps, is_timed)
    size = "" if data.tracks else " of {}x{} pixels".format(*data.shape)
    return f"From the recordings and their labels: the model sees {rate}, {data.frames} at once{size}."
