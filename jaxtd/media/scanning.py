"""Finding which frames a video has: from its packets where they can be believed, and otherwise by decoding it.

Headers' frame counts are never believed.
"""

import array
import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import av
import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import container, timestamps
from jaxtd.media.timeline import Note, Timeline

_NONE = -(2**63)  # FFmpeg's mark for no timestamp
_HEAD = 48  # frames decoded to test a doubtful file's packets
_MOST_ASPECT = 4  # of a pixel; no format goes further, so more is a damaged header
_DEEP = ("gray9", "gray1", "grayf32")  # deep colour is for showing, and has a range of its own
_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_HDR = "HDR, read without tone mapping, so colours look flat; convert to SDR if they matter"
_DEEP_COLOUR = "its colour has over 12 bits, cut to 8 without data.range; if the levels matter, save it as grey or .npy"
_TRACKS = "it has several video tracks, and only the default one is read"
_HEADLESS = "it starts between key frames, so it is read, and timed, from the first frame that can be decoded"
_DAMAGED = "it is damaged: some frames are missing, and those up to the next key frame may be smeared"
_JOINED = "it is several files end to end, and only the first is read; keep them apart, or join them with FFmpeg"


@dataclass
class _Packets:
    """A track's packets, in decoding order."""

    pts: "array.array[int]" = field(default_factory=lambda: array.array("q"))
    dts: "array.array[int]" = field(default_factory=lambda: array.array("q"))
    key: bytearray = field(default_factory=bytearray)
    headless: bool | None = None  # the first is no key frame
    corrupt: bool = False
    furthest: int = 1  # where in the file the last one lies

    def add(self, packet: container.Packet) -> None:
        if self.headless is None:
            self.headless = not packet.is_keyframe
        self.corrupt |= packet.is_corrupt
        self.furthest = max(self.furthest, packet.pos or 0)
        if not packet.is_discard:
            self.pts.append(_NONE if packet.pts is None else packet.pts)
            self.dts.append(_NONE if packet.dts is None else packet.dts)
            self.key.append(packet.is_keyframe)

    def has_cut(self) -> bool:
        """Whether the clock breaks off at a packet that needs those before it, as after a dropout."""
        dts = np.array(self.dts)
        steps = np.diff(dts[dts != _NONE])
        keys = np.frombuffer(self.key, bool)[dts != _NONE][1:]
        return len(steps) > 0 and bool((~keys & ((steps < 0) | (steps > 4 * np.median(steps)))).any())


class _Decoded(NamedTuple):
    stamps: np.ndarray
    key_frames: tuple[int, ...]
    failed: bool


class _Track(NamedTuple):
    number: int
    packets: _Packets
    tick: float  # seconds
    zero: float | None  # seconds: where the file's earliest track begins, and a player's clock with it
    rate: float
    reorders: bool
    interlaced: bool
    broadcast: bool  # see timestamps.mend
    avi: bool
    timeless: bool
    has_rate: bool
    deep: bool
    aspect: float
    notes: dict[str, bool]


def timeline(path: str) -> Timeline:
    track = _scan(path)
    packets = track.packets
    decoded = None
    keys = _from_packets(path, track) if not track.timeless and _are_orderly(track) else None
    if keys is None:
        decoded = _decode(path, track.number)
        keys = decoded.stamps
    if not len(keys):
        raise BadClip(path, "cannot be decoded: none of its frames is whole")
    timeless = track.timeless or _NONE in keys
    lost = len(keys) < len(packets.pts)
    headless = lost and bool(packets.headless or not (timeless or packets.pts[0] == min(packets.pts[:16])))
    # Packets without a frame are usual where each field has one, and in AVI.
    missing = lost and not (track.interlaced or track.avi)
    damaged = decoded and (decoded.failed or missing or (packets.corrupt and packets.has_cut()))
    notes = track.notes | {_HEADLESS: headless, _DAMAGED: bool(damaged) and not headless}
    if timeless:
        times = timestamps.Times(np.arange(len(keys)) / track.rate)
    else:
        times = timestamps.mend((keys - keys[0]) * track.tick, track.rate, track.broadcast)
    by_count = bool(timeless or (np.diff(keys) <= 0).any())
    one_for_each = decoded and len(decoded.key_frames) == sum(packets.key) and not (track.avi or damaged)
    return Timeline(
        np.arange(len(keys)) if by_count else keys,
        times.times if track.has_rate else None,
        times.clock,
        start=0.0 if timeless or track.zero is None else max(round(float(keys[0] * track.tick - track.zero), 5), 0.0),
        notes=Note.those_that_hold(notes | {times.note: bool(times.note)}),
        deep=track.deep,
        track=track.number,
        aspect=track.aspect,
        by_count=by_count,
        key_frames=decoded.key_frames if decoded and one_for_each else (),
        forgiving=lost or decoded is not None,
    )


def _scan(path: str) -> _Track:
    with container.opened(path) as opened:
        tracks = container.tracks(path, opened)
        packets_of = {stream.index: _Packets() for stream in tracks}
        for packet in container.demux(opened, *tracks):
            if packet.size:
                packets_of[packet.stream_index].add(packet)
        moving = _moving(tracks, {index: len(packets.pts) for index, packets in packets_of.items()})
        if not moving:
            raise BadClip(path, "it has no frames")
        stream = container.track(path, opened, moving[0])
        packets = packets_of[moving[0]]
        codec = stream.codec_context
        flags = av.format.Flags(opened.format.flags)
        avi = opened.format.name == "avi"
        bare = av.format.Flags.no_timestamps in flags
        deep = codec.format is not None and codec.format.name.startswith(_DEEP)
        aspect = float(stream.sample_aspect_ratio or 1)
        parts = codec.format.components if codec.format else ()
        return _Track(
            stream.index,
            packets,
            tick=float(stream.time_base or 1),
            zero=None if opened.start_time is None else opened.start_time / av.time_base,
            # A stream without a container may give its own rate, where FFmpeg's is always 25.
            rate=float((codec.framerate if bare else None) or stream.average_rate or stream.guessed_rate or 25),
            reorders=codec.has_b_frames,
            interlaced=container.is_interlaced(stream),
            broadcast=av.format.Flags.ts_discont in flags,
            avi=avi,
            # AVI stores no presentation times; with B-frames, FFmpeg's guesses come out of order.
            timeless=bare or (avi and codec.has_b_frames) or _NONE in packets.pts,
            has_rate=not bare or bool(codec.framerate and codec.name != "mjpeg"),
            deep=deep,
            aspect=aspect if 1 / _MOST_ASPECT <= aspect <= _MOST_ASPECT else 1.0,
            notes={
                _HDR: codec.color_trc in _HDR_TRANSFERS,
                _DEEP_COLOUR: not deep and any(part.bits > 12 for part in parts),
                _TRACKS: len(moving) > 1,
                _JOINED: container.is_followed(opened, packets.furthest),
            },
        )


def _moving(tracks: list[av.VideoStream], counts: dict[int, int]) -> list[int]:
    """Without cover pictures and thumbnails, which may differ only in having few frames. A player's choice is first."""
    most = max(counts.values())
    default = [track.index for track in tracks if track.disposition & av.stream.Disposition.default]
    least = {index: min(most, max(2, min(most / 10, 25 if index in default else most))) for index in counts}
    return sorted((n for n, count in counts.items() if count and count >= least[n]), key=lambda n: n not in default)


def _are_orderly(track: _Track) -> bool:
    """Whether each packet has a time of its own, by which its frame can be found."""
    pts = np.array(track.packets.pts)
    dts = np.array(track.packets.dts)
    if track.packets.corrupt or len(np.unique(pts)) < len(pts) or (track.broadcast and track.packets.has_cut()):
        return False
    in_order = timestamps.is_reordered_only(pts) if track.reorders else (np.diff(pts) > 0).all()
    return bool(in_order and (np.diff(dts[dts != _NONE]) >= 0).all())


def _from_packets(path: str, track: _Track) -> np.ndarray | None:
    """The frames' timestamps, or None if the first frames are not those that the packets promise."""
    pts = np.array(track.packets.pts)
    keys = np.sort(pts)
    # Leading frames may refer to what was cut off; fields may have a packet each; and a stream that was put in a
    # container carelessly has its timestamps in decoding order.
    if not (track.packets.headless or keys[0] < pts[0] or track.interlaced or (track.reorders and (keys == pts).all())):
        return keys
    head = _decode(path, track.number, _HEAD).stamps
    keys = keys[keys >= head[0]] if len(head) else keys
    return keys if np.array_equal(keys[:_HEAD], head) else None


def _decode(path: str, track: int, most: int | None = None) -> _Decoded:
    stamps = array.array("q")
    key_frames = list[int]()
    errors = list[str]()
    with container.opened(path) as opened:
        stream = container.track(path, opened, track)
        for frame in itertools.islice(container.decode(stream, container.demux(opened, stream), errors), most):
            if frame.key_frame and frame.pict_type == av.video.frame.PictureType.I:
                key_frames.append(len(stamps))
            stamps.append(_NONE if frame.pts is None else frame.pts)
    return _Decoded(np.array(stamps, np.int64), tuple(key_frames), bool(errors))
