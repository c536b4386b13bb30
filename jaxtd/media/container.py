"""Opening a video file with PyAV, and decoding its packets."""

import io
import os
import re
import struct
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from typing import BinaryIO, TypeAlias, TypedDict, cast

import av
from av.container import InputContainer
from av.video.frame import PictureType

from jaxtd.errors import BadClip, is_passing
from jaxtd.media import files
from jaxtd.media.timeline import MAX_PIXELS, check_size
from jaxtd.profiling.stopwatch import timed

Packet: TypeAlias = "av.Packet[av.VideoStream]"
# A file is read as the bytes it holds: no protocol may be opened, so a playlist leads nowhere.
_OPTIONS = {"protocol_whitelist": "none", "max_pixels": str(MAX_PIXELS)}
_NO_PROBING = {"skip_frame": "all", "probesize": "32"}
_TEXT_ART = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw a text file as a video
_PROGRESSIVE = (0, 1)  # FFmpeg's field orders "unknown" and "progressive"
# How files begin in the formats whose readers stop where the first of several joined files ends.
_BEGINNINGS = {
    "mov": rb"\0\0\0[\x10-\x40]ftyp",
    "flv": rb"FLV\x01.\0\0\0\x09",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "ivf": rb"DKIF\0\0\x20\0",
}
_TAIL_BYTES = 64 << 20  # more than the index that may follow a file's last frame


class _Leniency(TypedDict, total=False):
    metadata_errors: str


# Before version 19, PyAV fails on metadata that is not UTF-8 unless told otherwise.
_LENIENT: _Leniency = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class _TimedFile(io.FileIO):
    def read(self, size: int | None = -1) -> bytes:
        with timed("read"):
            return super().read(size)

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return super().seek(offset, whence)
        except OSError:  # a damaged index points anywhere; FFmpeg copes with a refusal
            return -1


@contextmanager
def opened(path: str, again: bool = False) -> Iterator[InputContainer]:
    with files.reading(path):
        with timed("read"):
            files.stamp(path, path)
            file = _TimedFile(path)
        with file:
            if files.is_dicom(path):
                raise BadClip(path, files.DICOM)
            if _is_cut_short(file):
                raise BadClip(path, "truncated: the file ends before the length its header gives")
            # Opening decodes frames to learn about the stream. MP4's header has all that decoding needs.
            options = _OPTIONS | _NO_PROBING if again and os.pread(file.fileno(), 4, 4) == b"ftyp" else _OPTIONS
            try:
                with av.open(file, "r", options=options, buffer_size=1 << 18, **_LENIENT) as container:
                    yield container
            except av.FFmpegError as error:
                raise BadClip(path, f"cannot be decoded: {error.strerror}") from error


def tracks(path: str, container: InputContainer) -> list[av.VideoStream]:
    streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
    if not streams or container.format.name in _TEXT_ART:
        raise BadClip(path, "no video stream: it holds sound only" if container.streams.audio else "no video stream")
    return streams


def track(path: str, container: InputContainer, index: int) -> av.VideoStream:
    """Ready for decoding."""
    stream = container.streams[index]
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise BadClip(path, "no decoder for its codec; convert it to H.264")
    codec = stream.codec_context
    check_size(path, codec.height, codec.width)
    codec.options = {"max_pixels": str(MAX_PIXELS)}
    codec.thread_count = 1  # clips are decoded side by side instead
    return stream


def is_interlaced(stream: av.VideoStream) -> bool:
    return stream.codec_context.field_order not in _PROGRESSIVE


def demux(container: InputContainer, *streams: av.VideoStream) -> Iterator[Packet]:
    """FFmpeg marks for discarding what an edit list cuts, but in fragmented MP4, whatever follows a clock's restart."""
    fragmented = None
    for packet in container.demux(streams):
        if packet.is_discard and fragmented is None:
            with open(container.name, "rb") as file:
                fragmented = re.search(b"(?s)mvex....(trex|mehd)", file.read(1 << 16)) or False
        if packet.is_discard and fragmented:
            kept = cast(Packet, av.Packet(bytes(packet)))
            kept.stream = packet.stream
            kept.pts = packet.pts
            kept.dts = packet.dts
            kept.is_keyframe = packet.is_keyframe
            packet = kept
        yield packet


def is_followed(container: InputContainer, place: int) -> bool:
    """Whether another file begins after `place`, which is that of the last packet."""
    if not (beginning := _BEGINNINGS.get(container.format.name.partition(",")[0])):
        return False
    with open(container.name, "rb") as file:
        file.seek(place)
        tail = file.read(min(_TAIL_BYTES, max(os.fstat(file.fileno()).st_size - place, 0)))
    return re.search(beginning, tail, re.DOTALL) is not None


def is_key(packet: Packet) -> bool:
    return bool(packet.size) and packet.is_keyframe and not packet.is_discard


def decode(
    stream: av.VideoStream, packets: Iterable[Packet], errors: list[str] | None, wanted: Set[int] | None = None
) -> Iterator[av.VideoFrame]:
    """Given a list for `errors`, packets that cannot be decoded are passed over.

    Given the `wanted` timestamps, other frames may be left out: H.264 marks those that none depends on.
    """
    codec = stream.codec_context
    can_skip = codec.name == "h264" and not is_interlaced(stream) and stream.container.format.name != "avi"
    # Until a key frame, H.264's and HEVC's decoders hold back what they cannot complete. Others draw it on grey.
    whole = codec.name in ("h264", "hevc")
    for number, packet in enumerate(packets):
        whole |= number == 0 and packet.is_keyframe
        if can_skip and wanted is not None:
            codec.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        try:
            frames = codec.decode(packet)
        except av.FFmpegError as error:
            if errors is None or is_passing(error):
                raise
            errors.append(str(error))
            continue
        for frame in frames:
            whole |= frame.pict_type not in (PictureType.P, PictureType.B)
            if whole:
                yield frame


def _is_cut_short(file: BinaryIO) -> bool:
    """Whether an MP4, AVI or Matroska file is shorter than it says. FFmpeg would just stop early."""
    size = os.fstat(file.fileno()).st_size
    head = file.read(256)
    declared = 0
    if head[:4] == b"RIFF" and head[4:8] != b"\xff" * 4:
        declared = int.from_bytes(head[4:8], "little")
    elif head[:4] == b"\x1a\x45\xdf\xa3" and (segment := head.partition(b"\x18\x53\x80\x67")[2]):
        width = 9 - segment[0].bit_length()
        unknown = (1 << 7 * width) - 1  # as written by a live recording
        declared = int.from_bytes(segment[:width]) & unknown
        declared = 0 if declared == unknown else declared
    elif head[4:8] == b"ftyp":
        while declared + 16 <= size:
            file.seek(declared)
            length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
            length = long_length if length == 1 else length
            # Phones append data of their own, which is no box.
            if length < 8 or (declared + length > size and kind not in (b"mdat", b"moov", b"moof")):
                break
            declared += length
    file.seek(0)
    return declared > size
