"""Each clip's streams: decoded once into the cache, or with the cache off, whenever they are needed."""

import contextlib
import dataclasses
import io
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from jaxtd import transforms
from jaxtd.config import settings
from jaxtd.config.architecture import Timing
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data.cache import bound, entries, hashes, pruning
from jaxtd.data.cache.memory_maps import Maps
from jaxtd.data.cache.threads import in_parallel, in_turn
from jaxtd.data.measured import Packed, packed
from jaxtd.data.sampling import Sampler
from jaxtd.errors import BadClip, JaxtdError, counted, writing
from jaxtd.media import images, levels
from jaxtd.media.levels import Levels
from jaxtd.media.timeline import Duration, Media, Timeline
from jaxtd.runtime import host
from jaxtd.runtime.terminal import amount, progress, say
from jaxtd.transforms import decoding, pixels, stream
from jaxtd.transforms.decoding import Wanted
from jaxtd.transforms.stream import Frames, Kept

READING = 7  # raise it when some file is to give other frames than it did
_JPEG_SHARE = 0.15  # of the raw size, generously
_ELSEWHERE = "use --data.cache FOLDER, --data.cache_format jpeg or --data.cache off"


class Entry(NamedTuple):
    """One stream of a clip."""

    shape: tuple[int, ...]  # of a kept frame
    path: str | None = None  # in the cache
    table: int = 0


class ClipInfo(NamedTuple):
    """A usable clip, and where its kept frames are."""

    kept: int
    stride: int  # see Sampler.keep
    length: int  # of the original, in frames
    seconds: float | None
    digest: str
    note: str
    content: str = ""  # see hashes.FileHash
    levels: Levels | None = None  # if it is not 8-bit
    size: tuple[int, int] = (0, 0)  # of the original frames
    streams: Mapping[str, Entry] = {}
    duration: Duration = Duration()
    timeline: Timeline | None = None  # of the kept frames, if not in the cache
    faults: Packed = ()  # of the kept frames

    @property
    def key(self) -> str:
        """The surest sign of equal content that it has."""
        return self.content or self.digest


Found = list[ClipInfo | BadClip]


def folder_of(data: DataConfig) -> Path | None:
    return {"off": None, "auto": host.cache_home()}.get(data.cache, Path(data.cache))


class FrameCache:
    """A clip that is not 8-bit has two entries: its levels, and its frames under the range that all clips' decide."""

    def __init__(
        self,
        config: Config,
        process: tuple[int, int] = (0, 1),
        timing: Timing = Timing(),
        beside: Sequence[Config] = (),
    ) -> None:
        """`process` is this one's number, and how many prepare the same clips together.

        Whenever it decodes a clip, the configs `beside` it get their streams from the same pass.
        """
        self.config = config
        self.streams = transforms.of(config)
        self.extra_frames = transforms.extra_frames(config)
        self.timing = timing
        self.folder = folder_of(config.data)
        self._process = process
        self._maps = Maps()
        self._beside = [FrameCache(other) for other in beside if self.folder and folder_of(other.data)]
        self._settings = {name: self._settings_of(name) for name in self.streams}
        if self.folder:
            with contextlib.suppress(OSError):
                self.folder.mkdir(parents=True, exist_ok=True)
        for folder in {self.folder or host.cache_home(), host.cache_home()}:  # the latter has the compiled programs
            pruning.hold(folder, self)

    @property
    def data(self) -> DataConfig:
        return self.config.data

    @property
    def stream(self) -> stream.InputStream:
        """The one that the encoder sees."""
        return stream.first(self.streams)

    @property
    def sampler(self) -> Sampler:
        return Sampler(self.data, self.timing)

    def retime(self, timing: Timing, clips: Sequence[tuple[Media, ClipInfo]]) -> list[ClipInfo]:
        """Take up a timing that was measured on `clips`. The few that it gives other frames are decoded again."""
        self.timing, infos = timing, [info for _, info in clips]
        changed = [number for number, info in enumerate(infos) if self._is_retimed(info.length, info.seconds)]
        for number, info in zip(changed, self.prepare([clips[number][0] for number in changed])):
            if isinstance(info, BadClip):
                raise info
            infos[number] = info
        return infos

    def prepare(self, clips: Sequence[Media], training: Callable[[Found], Sequence[ClipInfo]] | None = None) -> Found:
        """Decode whatever is not in the cache. With the cache off this keeps nothing, but finds the same bad clips.

        An unset range becomes that of the clips that `training` picks. Without that, each clip gets its own scale.
        """
        found = self._stage(clips, {})
        deep = {n: info for n, info in enumerate(found) if isinstance(info, ClipInfo) and info.levels}
        if deep and training and not self.data.range:
            measured = [info.levels for info in training(found) if info.levels]
            limits = levels.common_range(measured or [info.levels for info in deep.values() if info.levels])
            for cache in (self, *self._beside):
                cache.config = settings.override(cache.config, {"data.range": cache.data.range or limits})
                cache.streams = transforms.of(cache.config)
            say("The data is not 8-bit. From the training clips, data.range is {:.9g},{:.9g}.".format(*limits))
        measures = {clips[number].name: info.levels for number, info in deep.items()}
        for number, info in zip(deep, self._stage([clips[number] for number in deep], measures)):
            found[number] = info
        return found

    def measure_or_decode(self, clips: Sequence[Media]) -> None:
        """As `prepare` does, but a clip that is not 8-bit is only measured until data.range is known."""
        if self.data.range:
            self.prepare(clips)
        else:
            self._stage(clips, {})

    def identity(self, info: ClipInfo) -> list[object]:
        """Equal only for equal kept frames."""
        retimed = self._is_retimed(info.length, info.seconds)
        return [part for name in self.streams for part in self._identity(name, info.key, bool(info.levels), retimed)]

    def fill(self, out: Frames, media: Media, info: ClipInfo, numbers: np.ndarray, where: tuple[float, float]) -> None:
        """Write the kept frames `numbers`, cropped at `where`, to the start of each of `out`."""
        decoded = self._decoded(media, info, numbers)
        for name, own in self.streams.items():
            if decoded or not self._fill_from_map(out[name], name, info, numbers, where):
                kept = decoded[name] if decoded else self._read(name, media, info, numbers)
                out[name][: len(numbers)] = own.crop(kept, where)

    def frames(self, media: Media, info: ClipInfo, numbers: np.ndarray) -> np.ndarray:
        """The kept frames `numbers` of the encoder's stream, valid until this thread next reads from the cache."""
        name = self.stream.name
        decoded = self._decoded(media, info, numbers)
        return decoded[name] if decoded else self._read(name, media, info, numbers)

    def inputs(self, media: Media, info: ClipInfo, numbers: np.ndarray) -> Frames:
        """Those frames as the network takes them outside training."""
        out = stream.blank(self.streams, len(numbers))
        self.fill(out, media, info, numbers, stream.CENTRE)
        return out

    def _fill_from_map(
        self, out: np.ndarray, name: str, info: ClipInfo, numbers: np.ndarray, where: tuple[float, float]
    ) -> bool:
        shape, path, table = info.streams[name]
        if not path or self._is_jpeg(name):
            return False
        if not (mapped := self._maps.get(path, table, (info.kept, *shape), self.streams[name].dtype)):
            return False
        cropped = self.streams[name].crop(mapped.frames, where)
        for row, number in enumerate(numbers.tolist()):
            if not mapped.is_whole(number):
                self._maps.drop(path)
                return False
            out[row] = cropped[number]
        return True

    def _decoded(self, media: Media, info: ClipInfo, numbers: np.ndarray) -> Frames | None:
        """None for a clip that is in the cache."""
        if info.timeline is None:
            return None
        # The kept frames before count, whether or not they are asked for.
        history = max(each.history for each in self.streams.values())
        read = np.arange(max(int(numbers[0]) - history, 0), numbers[-1] + 1) if history else numbers
        wanted = Wanted(self.streams, read, {name: entry.shape for name, entry in info.streams.items()})
        frames = [kept.frame for kept in decoding.kept_frames(media, info.timeline, wanted)]
        return stream.stacked([frames[number] for number in numbers - read[0]] if history else frames)

    def _read(self, name: str, media: Media, info: ClipInfo, numbers: np.ndarray) -> np.ndarray:
        shape, path, table = info.streams[name]
        try:
            stored = entries.read(str(path), table, numbers.tolist())
        except entries.Damaged:
            stored = self._read_rebuilt(name, media, info, numbers)
        if self._is_jpeg(name):
            return np.stack([images.decode(frame.tobytes(), media.name, "a frame") for frame in stored.each])
        return stored.joined.view(self.streams[name].dtype).reshape(len(numbers), *shape)

    def _read_rebuilt(self, name: str, media: Media, info: ClipInfo, numbers: np.ndarray) -> entries.StoredFrames:
        if info.content and self._content(media, media.stamp()) != info.content:
            raise BadClip(media.name, "it has changed since the run began")
        rebuilt = self.make(media, info.levels, damaged=name).streams[name]
        try:
            return entries.read(str(rebuilt.path), rebuilt.table, numbers.tolist())
        except entries.Damaged:
            raise JaxtdError(
                f"The cache in {self.folder} does not keep what is written to it. Check its disk, or {_ELSEWHERE}."
            ) from None

    def _stage(self, clips: Sequence[Media], measures: Mapping[str, Levels | None]) -> Found:
        """Without `measures`, clips that are not 8-bit are only measured."""

        def make(media: Media) -> ClipInfo:
            content = self._content(media, media.stamp())  # It may be known under another name.
            return self._stored_for_all(content, bool(measures)) or self.make(media, measures.get(media.name))

        known = in_parallel(lambda media: self._look_up(media, bool(measures)), clips, chunk=256)
        found = {number: info for number, info in enumerate(known) if info is not None}
        missing = [number for number in in_turn(clips, *self._process) if number not in found]
        if self.folder and missing:
            self.announce([clips[number] for number in missing], bool(measures))
        made = in_parallel(make, [clips[number] for number in missing], max(self.data.workers or 0, host.cores()))
        with (
            progress("decoding" if self.folder else "checking clips", len(missing)) as update,
            contextlib.closing(made),
        ):
            for done, (number, info) in enumerate(zip(missing, made), 1):
                found[number] = info
                update(done)
        return [found[number] for number in range(len(clips))]

    def _is_jpeg(self, name: str) -> bool:
        return self.data.cache_format == "jpeg" and self.folder is not None and pixels.is_plain(self.streams[name])

    def _is_retimed(self, length: int, seconds: float | None) -> bool:
        return self.sampler.plan(length, seconds) != Sampler(self.data).plan(length, seconds)

    def _settings_of(self, name: str) -> tuple[object, ...]:
        """With the range, all that decides that stream's kept frames."""
        data = self.data
        keeps_all = self.sampler.most_kept == sys.maxsize  # The length of a window then does not matter.
        return (
            self.streams[name].cache_key,
            self.sampler.most_kept,
            data.fps and (data.fps, None if keeps_all else data.frames),
            self._is_jpeg(name),
            data.cover and not data.fps and (data.frames, data.min_fps),
            *([data.crop, data.rate, data.adapt] if data.crop or data.rate or data.adapt else []),
        )

    def _identity(self, name: str, content: str, ranged: bool, retimed: bool) -> list[object]:
        timing = [dataclasses.astuple(self.timing)] if retimed else []
        return [READING, content, self._settings[name], *([self.data.range] if ranged else []), *timing]

    def _path(self, name: str, content: str, ranged: bool, retimed: bool) -> str | None:
        if not (self.folder and content):
            return None
        return entries.entry_path(self.folder, *self._identity(name, content, ranged, retimed))

    def _content(self, media: Media, stamp: str | None) -> str:
        if not (self.folder and stamp):
            return ""
        return hashes.recall(self.folder, media, stamp) or hashes.learn(self.folder, media, stamp)

    def _stored(self, name: str, content: str, ranged: bool) -> ClipInfo | None:
        """With that stream alone."""
        info = _read(name, self._path(name, content, ranged, retimed=False))
        if self.timing != Timing() and (info is None or self._is_retimed(info.length, info.seconds)):
            info = _read(name, self._path(name, content, ranged, retimed=True))
        return info

    def _stored_for_all(self, content: str | None, ranged: bool) -> ClipInfo | None:
        """None unless every stream is there, those of the configs beside this one too."""
        found = []
        for cache in (self, *self._beside):
            for name in cache.streams:
                if not (info := cache._stored(name, content or "", ranged)):
                    return None
                found.append(info)
        return _joined(found[: len(self.streams)])

    def _look_up(self, media: Media, ranged: bool) -> ClipInfo | None:
        """Without reading the clip."""
        if not (self.folder and (stamp := media.stamp())):
            return None
        return self._stored_for_all(hashes.recall(self.folder, media, stamp), ranged)

    def make(self, media: Media, measured: Levels | None = None, damaged: str | None = None) -> ClipInfo:
        """Decode the streams that are missing. A clip that is not 8-bit is only measured, unless it has been."""
        stamp = media.stamp()
        content, timeline = self._content(media, stamp), media.timeline()
        only_measure = timeline.deep and not measured
        found = levels.measure(media, timeline) if only_measure else measured
        clip = ClipInfo(0, 0, len(timeline.keys), None, media.digest(), timeline.note, content, found)
        with writing(str(self.folder), _ELSEWHERE), contextlib.ExitStack() as stack:
            writers: dict[str, entries.Writer] = {}
            stack.callback(_close, writers)
            caches = [self, *self._beside] if content else [self]
            orders = [cache._order(clip, timeline, bool(measured), damaged, writers) for cache in caches]
            waiting = [order for order in orders if order.wanted.streams and not only_measure]
            for number, kept in decoding.for_several(media, timeline, [order.wanted for order in waiting]):
                waiting[number].add(kept)
            if media.stamp() != stamp:
                raise BadClip(media.name, "it changed while it was being read")
            shown = _shown_size(media, timeline) if waiting and timeline.aspect != 1 else None
            made = [order.finish(shown) for order in orders]
        return made[0]

    def _order(
        self, clip: ClipInfo, timeline: Timeline, ranged: bool, damaged: str | None, writers: dict[str, entries.Writer]
    ) -> "_Order":
        """For its streams that are neither stored nor among the `writers`, by path, which gain theirs."""
        timeline = self.sampler.timed(timeline)
        positions, stride = self.sampler.keep(timeline)
        misfit = levels.note(clip.levels, self.data.range) if ranged and clip.levels else ""
        note = "; ".join(filter(None, [clip.note, misfit]))
        info = clip._replace(
            kept=len(positions), stride=stride, seconds=timeline.seconds, note=note, duration=timeline.duration
        )
        retimed = self._is_retimed(info.length, info.seconds)
        if not clip.content:
            return _Order(info._replace(timeline=timeline.select(positions)), Wanted(self.streams, positions))
        missing: dict[str, stream.InputStream] = {}
        order = _Order(info, Wanted(missing, positions), jpeg=set(filter(self._is_jpeg, self.streams)))
        for name, own in self.streams.items():
            path = str(self._path(name, clip.content, ranged, retimed))
            if name != damaged and (stored := _read(name, path)):
                order.stored.append(stored)
            elif path not in writers:
                order.writers[name] = writers[path] = entries.Writer(path)
                missing[name] = own
        return order

    def announce(self, missing: list[Media], ranged: bool) -> None:
        """Estimate the size from a few clips, and stop before filling a disk."""
        assert self.folder
        sizes = in_parallel(lambda media: self._size(media, ranged), missing[:: len(missing) // 8 + 1])
        needed = len(missing) * np.mean([size if isinstance(size, int) else 0 for size in sizes])
        is_jpeg = any(map(self._is_jpeg, self.streams))
        if not needed:
            return
        with writing(self.folder, _ELSEWHERE):
            self.folder.mkdir(parents=True, exist_ok=True)
        entries.sweep(self.folder)
        free = bound.available(self.folder)
        if needed > 0.9 * free:
            raise JaxtdError(
                f"The cache needs about {amount(needed)}, and {self.folder} has {amount(free)} free. Use "
                "--data.cache FOLDER on a larger disk, --data.cache_format jpeg (lossy, about a tenth of the size), "
                "a smaller --data.max_frames, or --data.cache off; or make room with `jaxtd cache --prune`."
            )
        say(
            f"Decoding {counted(len(missing), 'clip')} once, into about {amount(needed)} of "
            f"{'lossy JPEG' if is_jpeg else 'raw'} frames in {self.folder}/{entries.FOLDER}. "
            "`jaxtd cache` shows and prunes it."
        )

    def _size(self, media: Media, ranged: bool) -> int:
        content = self._content(media, media.stamp())
        if not content or self._stored_for_all(content, ranged):
            return 0
        timeline = media.timeline()
        if timeline.deep and not ranged:
            return 0
        sizes = {}
        for cache in (self, *self._beside):
            frame = next(decoding.kept_frames(media, timeline, Wanted(cache.streams, np.array([0])))).frame
            count = len(cache.sampler.keep(cache.sampler.timed(timeline))[0])
            for name in (name for name in frame if not cache._stored(name, content, ranged)):
                sizes[cache._settings[name]] = frame[name].nbytes * count * (_JPEG_SHARE if cache._is_jpeg(name) else 1)
        return int(sum(sizes.values()))


def prepare(configs: Sequence[Config], clips: Sequence[Media]) -> None:
    """Fill the caches of all `configs` in one pass. It only saves time, so bad clips are named when they are used."""
    data = configs[0].data
    if folder_of(data) and (data.channels or not data.tracks):  # Tracks wait until their channels are chosen.
        on_disk = [media for media in clips if media.source().paths]
        FrameCache(configs[0], beside=configs[1:]).measure_or_decode(on_disk)


@dataclasses.dataclass
class _Order:
    """What one config wants of a clip's decoding."""

    info: ClipInfo
    wanted: Wanted
    jpeg: set[str] = dataclasses.field(default_factory=set)
    stored: list[ClipInfo] = dataclasses.field(default_factory=list)  # of its other streams
    writers: dict[str, entries.Writer] = dataclasses.field(default_factory=dict)
    faults: bytearray = dataclasses.field(default_factory=bytearray)
    first: Kept | None = None

    def add(self, kept: Kept) -> None:
        self.first = self.first or kept
        self.faults.append(kept.fault)
        for name, writer in self.writers.items():
            writer.add(_as_jpeg(kept.frame[name]) if name in self.jpeg else kept.frame[name])

    def finish(self, shown: tuple[int, int] | None) -> ClipInfo:
        """`shown` is the size of the frames in a player, if their pixels are not square."""
        info = (
            self.info._replace(size=shown or self.first.size, faults=packed(self.faults)) if self.first else self.info
        )
        shapes = {name: self.first.frame[name].shape if self.first else () for name in self.wanted.streams}
        if info.timeline:
            return info._replace(streams={name: Entry(shape) for name, shape in shapes.items()})
        facts = {key: value for key, value in info._asdict().items() if key not in ("streams", "timeline")}
        written = [
            _info(name, own.finish(facts | {"shape": shapes[name]}), own.path) for name, own in self.writers.items()
        ]
        return _joined([*written, *self.stored] or [info])


def _close(writers: Mapping[str, entries.Writer]) -> None:
    for writer in writers.values():
        writer.close()


def _shown_size(media: Media, timeline: Timeline) -> tuple[int, int]:
    with contextlib.closing(media.frames(timeline.select(np.array([0])))) as frames:
        return next(frames).shape[:2]


def _joined(infos: Sequence[ClipInfo]) -> ClipInfo:
    return infos[0]._replace(streams={name: entry for info in infos for name, entry in info.streams.items()})


def _read(name: str, path: str | None) -> ClipInfo | None:
    try:
        return _info(name, entries.describe(path), path) if path else None
    except entries.Damaged:
        return None


def _info(name: str, facts: entries.Description, path: str) -> ClipInfo:
    entry = Entry(tuple(facts.pop("shape")), path, facts.pop("table"))
    info = ClipInfo(**facts, streams={name: entry})
    return info._replace(
        size=(info.size[0], info.size[1]),
        levels=Levels(*info.levels) if info.levels else None,
        duration=Duration(*info.duration),
        faults=tuple(map(tuple, info.faults)),
    )


def _as_jpeg(frame: np.ndarray) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(frame).save(encoded, "JPEG", quality=90)
    return encoded.getvalue()
