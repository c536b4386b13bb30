"""Each clip's streams: decoded once into the cache, or with the cache off, whenever they are needed."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jaxtd import transforms
from jaxtd.config.architecture import Timing
from jaxtd.config.schema import Config
from jaxtd.data.cache import entries, filling, hashes, pruning, room
from jaxtd.data.cache.index import ELSEWHERE, Index, folder_of, stored_for_all
from jaxtd.data.cache.info import ClipInfo, Examined
from jaxtd.data.cache.memory_maps import Maps
from jaxtd.data.sampling import ASSUMED_RATE
from jaxtd.data.threads import in_parallel, in_turn
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.media import images, levels
from jaxtd.media.levels import Levels
from jaxtd.media.timeline import Media
from jaxtd.runtime import host
from jaxtd.runtime.terminal import progress, say
from jaxtd.transforms import decoding, pixels, stream
from jaxtd.transforms.decoding import Wanted
from jaxtd.transforms.stream import Frames

_MANY_FILES = 500  # So many files of tracks are short ones, over which threads would only wait for each other.
_SHOWN = 112  # pixels on each side of a frame that stands for its features


class FrameCache(Index):
    """A clip that is not 8-bit has two entries: its levels, and its frames under the range that all clips' decide."""

    def __init__(
        self,
        config: Config,
        process: tuple[int, int] = (0, 1),
        timing: Timing = Timing(),
        beside: Sequence[Config] = (),
        assumed_rate: float = ASSUMED_RATE,
    ) -> None:
        """`process` is this one's number, and how many prepare the same clips together.

        Whenever it decodes a clip, the configs `beside` it get their streams from the same pass.
        """
        super().__init__(config, timing, assumed_rate)
        self.extra_frames = transforms.extra_frames(config)
        self._process = process
        self._maps = Maps()
        self._beside = [Index(other) for other in beside if self.folder and folder_of(other.data)]
        folders = {index.folder for index in self.indexes if index.folder}
        for folder in folders:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        for folder in {*folders, host.cache_home()}:  # the latter has the compiled programs
            pruning.hold(folder, self)

    @property
    def indexes(self) -> list[Index]:
        """All that a decoding serves."""
        return [self, *self._beside]

    @property
    def stream(self) -> stream.InputStream:
        """The one that the encoder sees."""
        return stream.first(self.streams)

    def retime(self, timing: Timing, clips: Sequence[tuple[Media, ClipInfo]]) -> list[ClipInfo]:
        """Take up a timing that was measured on `clips`. The few that it gives other frames are decoded again."""
        self.timing = timing
        infos = [info for _, info in clips]
        changed = [number for number, info in enumerate(infos) if self.is_retimed(info.length, info.seconds)]
        for number, info in zip(changed, self.prepare([clips[number][0] for number in changed])):
            if isinstance(info, BadClip):
                raise info
            infos[number] = info
        return infos

    def prepare(
        self, clips: Sequence[Media], training: Callable[[Examined], Sequence[ClipInfo]] | None = None
    ) -> Examined:
        """Decode whatever is not in the cache. With the cache off this keeps nothing, but finds the same bad clips.

        An unset range becomes that of the clips that `training` picks. Without that, each clip gets its own scale.
        """
        infos = self._examined(clips, {})
        deep = {n: info for n, info in enumerate(infos) if isinstance(info, ClipInfo) and info.levels}
        if deep and training and not self.data.range:
            measured = [info.levels for info in training(infos) if info.levels]
            limits = levels.common_range(measured or [info.levels for info in deep.values() if info.levels])
            for index in self.indexes:
                index.take_range(limits)
            say("The data is not 8-bit. From the training clips, data.range is {:.9g},{:.9g}.".format(*limits))
        measures = {clips[number].name: info.levels for number, info in deep.items()}
        for number, info in zip(deep, self._examined([clips[number] for number in deep], measures)):
            infos[number] = info
        return infos

    def measure_or_decode(self, clips: Sequence[Media]) -> None:
        """As `prepare` does, but a clip that is not 8-bit is only measured until data.range is known."""
        if self.data.range:
            self.prepare(clips)
        else:
            self._examined(clips, {})

    def identity(self, info: ClipInfo) -> list[object]:
        """Equal only for equal kept frames."""
        retimed = self.is_retimed(info.length, info.seconds)
        identities = (self.stream_identity(name, info.key, bool(info.levels), retimed) for name in self.streams)
        return [part for identity in identities for part in identity]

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

    def pictures(self, media: Media, info: ClipInfo, numbers: np.ndarray, cropped: bool = False) -> np.ndarray:
        """What those frames look like. Features show nothing, so the frames that gave them are decoded again."""
        if not self.stream.config.model.is_from_hub:
            kept = self.frames(media, info, numbers)
            return self.stream.picture(self.stream.crop(kept) if cropped else kept)
        shown = pixels.Pixels(Config(data=dataclasses.replace(self.data, size=_SHOWN, resize="stretch")))
        timeline = self.sampler.timed(media.timeline())
        wanted = Wanted({shown.name: shown}, self.sampler.keep(timeline).positions[numbers])
        return stream.joined(kept.frames for kept in decoding.kept_blocks(media, timeline, wanted))[shown.name]

    def inputs(self, media: Media, info: ClipInfo, numbers: np.ndarray) -> Frames:
        """Those frames as the network takes them outside training."""
        out = stream.blank(self.streams, len(numbers))
        self.fill(out, media, info, numbers, stream.CENTRE)
        return out

    def _fill_from_map(
        self, out: np.ndarray, name: str, info: ClipInfo, numbers: np.ndarray, where: tuple[float, float]
    ) -> bool:
        shape, path, table = info.streams[name]
        if not path or self.is_jpeg(name):
            return False
        if not (mapped := self._maps.get(path, table, (info.kept, *shape), self.streams[name].dtype)):
            return False
        if not mapped.are_whole(numbers.tolist()):
            self._maps.drop(path)
            return False
        if shape == out.shape[1:]:  # One call hands the GIL over once, which costs as much as copying a frame.
            mapped.frames.take(numbers, 0, out[: len(numbers)], "clip")
        else:
            cropped = self.streams[name].crop(mapped.frames, where)
            for row, number in enumerate(numbers.tolist()):
                out[row] = cropped[number]
        return True

    def _decoded(self, media: Media, info: ClipInfo, numbers: np.ndarray) -> Frames | None:
        """None for a clip that is in the cache."""
        if info.timeline is None:
            return None
        # The kept frames before count, whether or not they are asked for.
        history = max(each.history for each in self.streams.values())
        read = np.arange(max(int(numbers[0]) - history, 0), numbers[-1] + 1) if history else numbers
        shapes = {name: entry.shape for name, entry in info.streams.items()}
        wanted = Wanted(self.streams, read, shapes, np.arange(info.kept))
        frames = stream.joined(kept.frames for kept in decoding.kept_blocks(media, info.timeline, wanted))
        return {name: own[numbers - read[0]] for name, own in frames.items()} if history else frames

    def _read(self, name: str, media: Media, info: ClipInfo, numbers: np.ndarray) -> np.ndarray:
        """A damaged entry is made again."""
        with contextlib.suppress(entries.Damaged):
            return self._stored(name, media, info, numbers)
        if info.content and self.content(media, media.stamp()) != info.content:
            raise BadClip(media.name, "it has changed since the run began")
        try:
            return self._stored(name, media, self.make(media, info.levels, damaged=name), numbers)
        except entries.Damaged:
            raise JaxtdError(
                f"The cache in {self.folder} does not keep what is written to it. Check its disk, or {ELSEWHERE}."
            ) from None

    def _stored(self, name: str, media: Media, info: ClipInfo, numbers: np.ndarray) -> np.ndarray:
        shape, path, table = info.streams[name]
        if not self.is_jpeg(name):
            return entries.read_frames(str(path), table, numbers, shape, self.streams[name].dtype)
        encoded = entries.read(str(path), table, numbers.tolist()).each
        return np.stack([images.decode(frame.tobytes(), media.name, "a frame") for frame in encoded])

    def _examined(self, clips: Sequence[Media], measures: Mapping[str, Levels | None]) -> Examined:
        """From the cache, or by decoding. Without `measures`, clips that are not 8-bit are only measured."""

        def make(media: Media) -> ClipInfo:
            content = self.content(media, media.stamp())  # It may be known under another name.
            return stored_for_all(self.indexes, content, bool(measures)) or self.make(media, measures.get(media.name))

        known = in_parallel(lambda media: self._look_up(media, bool(measures)), clips, chunk=256)
        info_at = {number: info for number, info in enumerate(known) if info is not None}
        missing = [number for number in in_turn(clips, *self._process) if number not in info_at]
        if self.folder and missing:
            room.announce(self.indexes, [clips[number] for number in missing], bool(measures))
        is_light = self.data.tracks and len(missing) > _MANY_FILES
        threads = 1 if is_light else max(self.data.workers or 0, host.cores())
        made = in_parallel(make, [clips[number] for number in missing], threads)
        with (
            progress("decoding" if self.folder else "checking clips", len(missing)) as update,
            contextlib.closing(made),
        ):
            for done, (number, info) in enumerate(zip(missing, made), 1):
                info_at[number] = info
                update(done)
        return [info_at[number] for number in range(len(clips))]

    def _look_up(self, media: Media, ranged: bool) -> ClipInfo | None:
        """Without reading the clip."""
        if not (self.folder and (stamp := media.stamp())):
            return None
        return stored_for_all(self.indexes, hashes.recall(self.folder, media, stamp), ranged)

    def make(self, media: Media, measured: Levels | None = None, damaged: str | None = None) -> ClipInfo:
        """Decode the streams that are missing. A clip that is not 8-bit is only measured, unless it has been."""
        return filling.make(self.indexes, media, measured, damaged)


def prepare(configs: Sequence[Config], clips: Sequence[Media]) -> None:
    """Fill the caches of all `configs` in one pass. It only saves time, so bad clips are named when they are used."""
    data = configs[0].data
    if folder_of(data) and (data.channels or not data.tracks):  # Tracks wait until their channels are chosen.
        on_disk = [media for media in clips if media.source().paths]
        FrameCache(configs[0], beside=configs[1:]).measure_or_decode(on_disk)
