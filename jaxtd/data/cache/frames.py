"""Each clip's kept frames: decoded once into the cache, or with the cache off, whenever they are needed."""

import contextlib
import dataclasses
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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

READING = 6  # raise it when some file is to give other frames than it did
_JPEG_SHARE = 0.15  # of the raw size, generously
_ELSEWHERE = "use --data.cache FOLDER, --data.cache_format jpeg or --data.cache off"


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
    shape: tuple[int, ...] = ()  # of a kept frame
    size: tuple[int, int] = (0, 0)  # of the original ones
    path: str | None = None  # in the cache
    table: int = 0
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

    def __init__(self, config: Config, process: tuple[int, int] = (0, 1), timing: Timing = Timing()) -> None:
        """`process` is this one's number, and how many prepare the same clips together."""
        data, self.transform = config.data, transforms.of(config)
        self.timing, self.folder, self._process = timing, folder_of(data), process
        self.jpeg = data.cache_format == "jpeg" and self.folder is not None and self.transform.survives_jpeg
        self._maps = Maps()
        # With the range, all that decides the kept frames.
        self.settings = (
            self.transform.cache_key,
            self.sampler.most_kept,
            data.fps and (data.fps, data.frames),
            self.jpeg,
            data.cover and not data.fps and (data.frames, data.min_fps),
            *([data.crop, data.rate, data.adapt] if data.crop or data.rate or data.adapt else []),
        )
        if self.folder:
            with contextlib.suppress(OSError):
                self.folder.mkdir(parents=True, exist_ok=True)
        for folder in {self.folder or host.cache_home(), host.cache_home()}:  # the latter has the compiled programs
            pruning.hold(folder, self)

    @property
    def data(self) -> DataConfig:
        return self.transform.config.data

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
            self.transform = transforms.of(settings.override(self.transform.config, {"data.range": limits}))
            say("The data is not 8-bit. From the training clips, data.range is {:.9g},{:.9g}.".format(*limits))
        measures = {clips[number].name: info.levels for number, info in deep.items()}
        for number, info in zip(deep, self._stage([clips[number] for number in deep], measures)):
            found[number] = info
        return found

    def identity(self, info: ClipInfo) -> list[object]:
        """Equal only for equal kept frames."""
        return self._identity(info.key, bool(info.levels), self._is_retimed(info.length, info.seconds))

    def fill(
        self, out: np.ndarray, media: Media, info: ClipInfo, numbers: np.ndarray, where: tuple[float, float]
    ) -> None:
        """Write the kept frames `numbers`, cropped at `where`, to the start of `out`."""
        path = None if self.jpeg else info.path
        if path and (mapped := self._maps.get(path, info.table, (info.kept, *info.shape), self.transform.dtype)):
            cropped = self.transform.crop(mapped.frames, where)
            for row, number in enumerate(numbers.tolist()):
                if not mapped.is_whole(number):
                    self._maps.drop(path)
                    break
                out[row] = cropped[number]
            else:
                return
        out[: len(numbers)] = self.transform.crop(self.frames(media, info, numbers), where)

    def frames(self, media: Media, info: ClipInfo, numbers: np.ndarray) -> np.ndarray:
        """The kept frames `numbers`, valid until this thread next reads from the cache."""
        if info.timeline is not None:
            in_order = self.transform.history  # the kept frames before count, whether or not they are asked for
            read = np.arange(max(int(numbers[0]) - in_order, 0), numbers[-1] + 1) if in_order else numbers
            decoded = self.transform.kept_frames(media, info.timeline.select(read), info.shape)
            frames = np.stack([kept.frame for kept in decoded])
            return frames[numbers - read[0]] if in_order else frames
        try:
            stored = entries.read(str(info.path), info.table, numbers.tolist())
        except entries.Damaged:
            stored = self._read_rebuilt(media, info, numbers)
        if self.jpeg:
            return np.stack([images.decode(frame.tobytes(), media.name, "a frame") for frame in stored.each])
        return stored.joined.view(self.transform.dtype).reshape(len(numbers), *info.shape)

    def inputs(self, media: Media, info: ClipInfo, numbers: np.ndarray) -> np.ndarray:
        """Those frames as the network takes them outside training."""
        return self.transform.crop(self.frames(media, info, numbers))

    def _read_rebuilt(self, media: Media, info: ClipInfo, numbers: np.ndarray) -> entries.StoredFrames:
        if info.content and self._content(media, media.stamp()) != info.content:
            raise BadClip(media.name, "it has changed since the run began")
        rebuilt = self.make(media, info.levels)
        try:
            return entries.read(str(rebuilt.path), rebuilt.table, numbers.tolist())
        except entries.Damaged:
            raise JaxtdError(
                f"The cache in {self.folder} does not keep what is written to it. Check its disk, or {_ELSEWHERE}."
            ) from None

    def _stage(self, clips: Sequence[Media], measures: Mapping[str, Levels | None]) -> Found:
        """Without `measures`, clips that are not 8-bit are only measured."""

        def make(media: Media) -> ClipInfo:
            return self.search(media, bool(measures)) or self.make(media, measures.get(media.name))

        known = in_parallel(lambda media: self.look_up(media, bool(measures)), clips, chunk=256)
        found = {number: info for number, info in enumerate(known) if info is not None}
        missing = [number for number in in_turn(clips, *self._process) if number not in found]
        if self.folder and missing:
            self._announce([clips[number] for number in missing], bool(measures))
        with progress("decoding" if self.folder else "checking clips", len(missing)) as update:
            made = in_parallel(make, [clips[number] for number in missing], max(self.data.workers or 0, host.cores()))
            for done, (number, info) in enumerate(zip(missing, made), 1):
                found[number] = info
                update(done)
        return [found[number] for number in range(len(clips))]

    def _is_retimed(self, length: int, seconds: float | None) -> bool:
        return self.sampler.plan(length, seconds) != Sampler(self.data).plan(length, seconds)

    def _identity(self, content: str, ranged: bool, retimed: bool) -> list[object]:
        timing = [dataclasses.astuple(self.timing)] if retimed else []
        return [READING, content, self.settings, *([self.data.range] if ranged else []), *timing]

    def _path(self, content: str, ranged: bool, retimed: bool) -> str | None:
        if not (self.folder and content):
            return None
        return entries.entry_path(self.folder, *self._identity(content, ranged, retimed))

    def _content(self, media: Media, stamp: str | None) -> str:
        if not (self.folder and stamp):
            return ""
        return hashes.recall(self.folder, media, stamp) or hashes.learn(self.folder, media, stamp)

    def _stored(self, content: str | None, ranged: bool) -> ClipInfo | None:
        info = _read(self._path(content or "", ranged, retimed=False))
        if info is None or self._is_retimed(info.length, info.seconds):
            info = _read(self._path(content or "", ranged, retimed=True))
        return info._replace(content=content) if info and content else None

    def adopt(self, info: ClipInfo, frames: Iterable[np.ndarray], ranged: bool) -> None:
        """Keep frames that were decoded for another cache, which `info` is from."""
        facts = {key: value for key, value in info._asdict().items() if key not in ("path", "table", "timeline")}
        with writing(str(self.folder), _ELSEWHERE):
            path = self._path(info.content, ranged, self._is_retimed(info.length, info.seconds))
            entries.write(str(path), frames, facts | {"shape": self.transform.shape})

    def look_up(self, media: Media, ranged: bool) -> ClipInfo | None:
        """Without reading the clip."""
        stamp = media.stamp() if self.folder else None
        return self._stored(hashes.recall(self.folder, media, stamp), ranged) if self.folder and stamp else None

    def search(self, media: Media, ranged: bool) -> ClipInfo | None:
        """Without decoding it: its content may be known under another name."""
        return self._stored(self._content(media, media.stamp()), ranged)

    def make(self, media: Media, measured: Levels | None = None) -> ClipInfo:
        """Decode it. A clip that is not 8-bit is only measured, unless it has been."""
        stamp = media.stamp()
        content, timeline = self._content(media, stamp), self.sampler.timeline(media)
        positions, stride = self.sampler.keep(timeline)
        retimed = self._is_retimed(len(timeline.keys), timeline.seconds)
        wanted, path = timeline.select(positions), self._path(content, bool(measured), retimed)
        only_measure = timeline.deep and not measured
        found = levels.measure(media, timeline) if only_measure else measured
        note = "; ".join(filter(None, [timeline.note, levels.note(measured, self.data.range) if measured else ""]))
        info = ClipInfo(
            len(positions), stride, len(timeline.keys), timeline.seconds, media.digest(), note, content, found
        )._replace(duration=timeline.duration)
        facts = {key: value for key, value in info._asdict().items() if key not in ("path", "table", "timeline")}

        def decoded() -> Iterator[np.ndarray]:
            kept = () if only_measure else self.transform.kept_frames(media, wanted)
            faults = bytearray()
            for frame, size, fault in kept:
                if not faults:
                    facts.update(size=size if timeline.aspect == 1 else _shown_size(media, timeline), shape=frame.shape)
                faults.append(fault)
                yield frame
            facts.update(faults=packed(faults))
            if media.stamp() != stamp:
                raise BadClip(media.name, "it changed while it was being read")

        if path is None:
            deque(decoded(), maxlen=0)
            return _info(facts, None)._replace(timeline=wanted)
        with writing(str(self.folder), _ELSEWHERE):
            return _info(entries.write(path, map(_as_jpeg, decoded()) if self.jpeg else decoded(), facts), path)

    def _announce(self, missing: list[Media], ranged: bool) -> None:
        """Estimate the size from a few clips, and stop before filling a disk."""
        assert self.folder
        sizes = in_parallel(lambda media: self._size(media, ranged), missing[:: len(missing) // 8 + 1])
        needed = len(missing) * np.mean([size if isinstance(size, int) else 0 for size in sizes])
        needed *= _JPEG_SHARE if self.jpeg else 1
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
            f"{'lossy JPEG' if self.jpeg else 'raw'} frames in {self.folder}/{entries.FOLDER}. "
            "`jaxtd cache` shows and prunes it."
        )

    def _size(self, media: Media, ranged: bool) -> int:
        if media.stamp() is None or self.search(media, ranged):
            return 0
        timeline = self.sampler.timeline(media)
        if timeline.deep and not ranged:
            return 0
        frame = next(self.transform.kept_frames(media, timeline.select(np.array([0])))).frame
        return frame.nbytes * len(self.sampler.keep(timeline)[0])


def _shown_size(media: Media, timeline: Timeline) -> tuple[int, ...]:
    with contextlib.closing(media.frames(timeline.select(np.array([0])))) as frames:
        return next(frames).shape[:2]


def _read(path: str | None) -> ClipInfo | None:
    try:
        return _info(entries.describe(path), path) if path else None
    except entries.Damaged:
        return None


def _info(facts: entries.Description, path: str | None) -> ClipInfo:
    info = ClipInfo(**facts, path=path)
    info = info._replace(faults=tuple(map(tuple, info.faults)))
    measured = Levels(*info.levels) if info.levels else None
    return info._replace(
        shape=tuple(info.shape), size=(info.size[0], info.size[1]), levels=measured, duration=Duration(*info.duration)
    )


def _as_jpeg(frame: np.ndarray) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(frame).save(encoded, "JPEG", quality=90)
    return encoded.getvalue()
