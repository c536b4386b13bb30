"""Frames from a video file, through PyAV."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from jaxtd.errors import BadClip
from jaxtd.media import container, files, scanning
from jaxtd.media.timeline import OneFile, Timeline

# Decoding through a gap shorter than this costs less than starting again from a keyframe.
_SEEK_SECONDS = 4.0
_LEAD_SECONDS = 3600
_SKIP_FRAMES = 100
_MOST_REMEMBERED = 4_000_000  # frames
_LEAST_COUNTED = 100  # frames, for the memory that a timeline takes by itself
DecodedFrames = Iterator[av.VideoFrame]


@dataclass(frozen=True, slots=True)
class Video(OneFile):
    def timeline(self) -> Timeline:
        return _scanned(self.name, self.stamp())

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        converter = VideoReformatter()  # one for the clip: making one costs more than converting a frame
        with container.opened(self.name, again=not wanted.forgiving) as opened:
            pick = self._by_count if wanted.by_count else self._by_time
            for frame in pick(opened, container.track(self.name, opened, wanted.track), wanted):
                width = max(round(frame.width * wanted.aspect), 1)
                kind = None if wanted.raw else "rgb24"
                pixels = converter.reformat(frame, width=width, format=kind, threads=1).to_ndarray()
                yield _upright(pixels[..., None] if wanted.raw else pixels, frame)

    def _by_count(self, opened: InputContainer, stream: av.VideoStream, wanted: Timeline) -> DecodedFrames:
        packets = _Counting(container.demux(opened, stream))
        starts = wanted.key_frames
        errors: list[str] | None = [] if wanted.forgiving else None
        decoded = enumerate(container.decode(stream, packets, errors))
        at = 0
        for key in wanted.keys.tolist():
            nearest = bisect.bisect_right(starts, key) - 1
            if nearest >= 0 and starts[nearest] - at > _SKIP_FRAMES:
                frames = container.decode(stream, packets.from_key(nearest, stream), errors)
                decoded = enumerate(itertools.dropwhile(lambda frame: not frame.key_frame, frames), starts[nearest])
            at = key
            frame = next((frame for number, frame in decoded if number == key), None)
            if frame is None:
                raise BadClip(self.name, f"truncated: frame {key} cannot be decoded")
            yield frame

    def _by_time(self, opened: InputContainer, stream: av.VideoStream, wanted: Timeline) -> DecodedFrames:
        """For each timestamp, the first frame at or after it."""
        keys = wanted.keys.tolist()
        tick = float(stream.time_base or 1)
        far = _SEEK_SECONDS / tick

        def decode() -> DecodedFrames:
            return container.decode(
                stream, container.demux(opened, stream), [] if wanted.forgiving else None, set(keys)
            )

        decoded = decode()
        frame = None
        at = stream.start_time or 0
        for key in keys:
            if key - at > far and _keyframe_between(stream, at, key):
                decoded, frame = _seek(opened, stream, decode, key, far)
            while frame is None or frame.pts is None or frame.pts < key:
                following = next(decoded, None)
                if following is None:
                    break
                frame = following
            # A last packet or two may hold no picture; more than that is damage.
            if frame is None or frame.pts is None or key - frame.pts > far / 8:
                raise BadClip(self.name, f"truncated: nothing can be decoded at {key * tick:.1f} s")
            at = frame.pts
            yield frame


def _scan(path: str, stamp: object) -> Timeline:
    return scanning.timeline(path)


# Planning, splitting, labels and decoding all ask, and a scan reads the whole file.
_scanned = files.once(_scan, lambda timeline: (_LEAST_COUNTED + len(timeline.keys)) / _MOST_REMEMBERED)


class _Counting:
    """Packets, which can be passed over up to a key frame where there is no seeking."""

    def __init__(self, packets: Iterator[container.Packet]) -> None:
        self._packets = packets
        self._keys = 0

    def __iter__(self) -> Iterator[container.Packet]:
        for packet in self._packets:
            self._keys += container.is_key(packet)
            yield packet

    def from_key(self, number: int, stream: av.VideoStream) -> Iterator[container.Packet]:
        codec = stream.codec_context
        packets = iter(self)
        codec.skip_frame = "ALL"  # the decoder still reads the headers, which may change on the way
        for packet in packets:
            if self._keys > number:
                codec.flush_buffers()
                codec.skip_frame = "DEFAULT"
                return itertools.chain([packet], packets)
            with contextlib.suppress(av.FFmpegError):
                codec.decode(packet)
        return packets


def _seek(
    opened: InputContainer, stream: av.VideoStream, decode: Callable[[], DecodedFrames], key: int, back: float
) -> tuple[DecodedFrames, av.VideoFrame | None]:
    """Land at or before `key`. Formats without an index can overshoot, so go back further until they do not."""
    # Seeking goes by the times of decoding, which begin before those of showing: long before, in a time lapse.
    target = key
    first = (stream.start_time or 0) - _LEAD_SECONDS / float(stream.time_base or 1)
    while True:
        opened.seek(target, stream=stream)
        decoded = decode()
        frame = next(decoded, None)
        if target < first or (frame is not None and frame.pts is not None and frame.pts <= key):
            return decoded, frame
        target = int(key - back)
        back = back * 4


def _keyframe_between(stream: av.VideoStream, at: int, key: int) -> bool:
    """False only where the index shows that a seek would land behind `at`."""
    entries = stream.index_entries
    nearest = entries.search_timestamp(key) if len(entries) else -1
    complete = len(entries) and entries[len(entries) - 1].timestamp >= key
    return not complete or nearest < 0 or entries[nearest].timestamp > at


def _upright(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Apply the display matrix: a phone's rotation tag, or a mirror."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    x_to_x, x_to_y, _, y_to_x, y_to_y = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(x_to_y) > abs(x_to_x):
        return pixels.swapaxes(0, 1)[:: -1 if x_to_y < 0 else 1, :: -1 if y_to_x < 0 else 1]
    return pixels[:: -1 if y_to_y < 0 else 1, :: -1 if x_to_x < 0 else 1]
