"""Data sets that tensorflow-datasets has prepared, read without TensorFlow.

TFDS's own readers need TensorFlow for `Video` features and for TFRecord files, so the records are parsed
here. A video is stored as an image a frame, and only the wanted frames are decoded.
"""

import functools
import io
import os
import struct
import threading
import zlib
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import msgspec
import numpy as np
import xxhash

from jaxtd.annotations.table import SPLITS, Annotation, Annotations, unused
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.media import files, images
from jaxtd.media.arrays import Array
from jaxtd.media.timeline import Media, Source, Timeline, natural
from jaxtd.profiling.stopwatch import timed
from jaxtd.runtime.terminal import progress

if TYPE_CHECKING:
    from array_record.python.array_record_module import ArrayRecordReader
    from tensorflow_datasets.proto.tf_feature_pb2 import Feature

T = TypeVar("T")
_Shard: TypeAlias = "_TFRecord | _ArrayRecord"


class _Tensor(msgspec.Struct):
    shape: dict[str, list[int]] = {}
    dtype: str = ""
    encoding: str = "none"


class _Sequence(msgspec.Struct):
    feature: dict[str, object] = {}


class _Spec(msgspec.Struct, rename="camel"):
    """A feature in features.json, which has the field of its kind."""

    video: object = None
    class_label: object = None
    tensor: _Tensor | None = None
    sequence: _Sequence | None = None

    @property
    def is_video(self) -> bool:
        has_images = self.sequence is not None and "image" in self.sequence.feature
        has_four_axes = self.tensor is not None and len(self.tensor.shape.get("dimensions", ())) == 4
        return self.video is not None or has_images or has_four_axes


def locate(name: str) -> Path:
    home = Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()
    folder = prepared_in(str(home / name.replace(":", "/")), depth=2)
    if folder is None:
        raise JaxtdError(
            f"tfds:{name} is not prepared in {home} (TFDS_DATA_DIR sets the place). Preparing videos needs "
            "TensorFlow and ffmpeg, so do it once in another environment: pip install tensorflow "
            f"tensorflow-datasets importlib-resources && tfds build {name} --file_format=array_record"
        )
    return folder


def prepared_in(folder: str, depth: int = 1) -> Path | None:
    """The newest version in `folder`, which may be a data set's, a config's or a version's."""
    for level in range(depth + 1):
        versions = sorted(
            (info.parent for info in Path(folder).glob("*/" * level + "dataset_info.json")),
            key=lambda p: natural(str(p)),
        )
        versions = [
            version for version in versions if (version / "features.json").exists() and "incomplete" not in version.name
        ]
        if len({version.parent for version in versions}) > 1:
            raise JaxtdError(f"{folder} has several configs. Name one, as in {versions[0].parent}.")
        if versions:
            return versions[-1]
    return None


def read(folder: Path) -> Annotations:
    try:
        info = msgspec.json.decode((folder / "dataset_info.json").read_bytes())
        stored = msgspec.json.decode((folder / "features.json").read_bytes())["featuresDict"]["features"]
        features = msgspec.convert(stored, dict[str, _Spec], strict=False)
        sizes = {split["name"]: sum(map(int, split["shardLengths"])) for split in info["splits"]}
    except (msgspec.MsgspecError, ValueError, KeyError, TypeError) as error:
        raise JaxtdError(f"{folder} is not as tensorflow-datasets writes it ({error!r}). Prepare it again.") from error
    kind = info.get("fileFormat", "tfrecord")
    if kind not in _SHARDS:
        raise JaxtdError(f"{folder} is stored as {kind}. Prepare it with --file_format=array_record.")
    video = _only(folder, features, "video", lambda feature: feature.is_video)
    label = _only(folder, features, "label", lambda feature: feature.class_label is not None)
    names_file = folder / f"{label}.labels.txt"
    annotations = Annotations(classes=names_file.read_text("utf-8").splitlines() if names_file.exists() else [])
    others = [split for split in sizes if split not in SPLITS and len(sizes) > 1]
    sizes = {split: size for split, size in sizes.items() if split not in others}
    unlabelled = []
    with progress("indexing", sum(sizes.values())) as update:
        for split, size in sizes.items():
            shards = [_SHARDS[kind](str(path)) for path in sorted(folder.glob(f"*-{split}.{kind}-*"))]
            if sum(map(len, shards)) != size:
                raise JaxtdError(
                    f"{folder} should have {size} {split} examples, but its shards are incomplete. Prepare it again."
                )
            for shard in shards:
                for number in range(len(shard)):
                    media = _media(shard, number, video, features[video])
                    value = _parse(shard, number)[label].int64_list.value[0]
                    if value < 0:
                        unlabelled.append(media.name)
                    else:
                        name = annotations.classes[value] if value < len(annotations.classes) else str(value)
                        annotations.rows.append(Annotation.of_class(media, name, SPLITS.get(split)))
                    update(len(annotations.rows))
    annotations.notes += unused(str(folder), "splits other than train, validation and test", others)
    annotations.notes += unused(str(folder), "unlabelled clips", unlabelled)
    return annotations


def _only(folder: Path, features: dict[str, _Spec], usual: str, fits: Callable[[_Spec], bool]) -> str:
    names = [name for name, feature in features.items() if fits(feature)]
    if usual not in names and len(names) != 1:
        raise JaxtdError(f"{folder} needs one {usual} feature, but has {len(names)} among: {', '.join(features)}.")
    return usual if usual in names else names[0]


class _TFRecord:
    """Records framed by a length and two checksums; their offsets give random access."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._spans = []
        with open(path, "rb") as file:
            at = 0
            size = os.fstat(file.fileno()).st_size
            while at + 16 <= size:
                file.seek(at)
                (length,) = struct.unpack("<Q", file.read(8))
                if at + length + 16 <= size:
                    self._spans.append((at + 12, length))
                at += length + 16

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, number: int) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self._spans[number][0])
            return file.read(self._spans[number][1])


class _ArrayRecord:
    def __init__(self, path: str) -> None:
        self.path = path

    def __len__(self) -> int:
        return self._using(lambda reader: reader.num_records())

    def __getitem__(self, number: int) -> bytes:
        return self._using(lambda reader: reader.read([number])[0])

    def _using(self, use: Callable[["ArrayRecordReader"], T]) -> T:
        """Readers are not shared between threads, and thousands of shards cannot all stay open."""
        from array_record.python.array_record_module import ArrayRecordReader

        try:
            if getattr(_thread, "shard", None) is not self:
                _thread.shard = self
                _thread.reader = ArrayRecordReader(self.path, "readahead_buffer_size:0")
            return use(_thread.reader)
        except RuntimeError as error:
            raise BadClip(self.path, f"cannot be read: {error}") from error


_thread = threading.local()
_SHARDS: dict[str, Callable[[str], _Shard]] = {"tfrecord": _TFRecord, "array_record": _ArrayRecord}


def _parse(shard: _Shard, number: int) -> Mapping[str, "Feature"]:
    from google.protobuf.message import DecodeError
    from tensorflow_datasets.proto import tf_example_pb2

    with files.reading(shard.path), timed("read"):
        record = shard[number]
    try:
        example = tf_example_pb2.Example.FromString(record)
    except DecodeError as error:
        raise BadClip(f"{shard.path}#{number}", "the record is damaged; prepare the data set again") from error
    return example.features.feature


def _media(shard: _Shard, number: int, key: str, feature: _Spec) -> Media:
    name = f"{shard.path}#{number}"
    if feature.tensor:
        return Array(name, functools.partial(_tensor, shard, number, key, feature.tensor), shard.path)
    return _EncodedFrames(name, shard, number, key)


def _tensor(shard: _Shard, number: int, key: str, spec: _Tensor) -> np.ndarray:
    record = _parse(shard, number)
    shape = spec.shape.get("dimensions", [])
    if f"{key}/shape" in record:
        shape = list(record[f"{key}/shape"].int64_list.value)
        key = f"{key}/value"
    if spec.encoding == "none":
        return np.array(record[key].int64_list.value or record[key].float_list.value, spec.dtype).reshape(shape)
    stored = record[key].bytes_list.value[0]
    return np.frombuffer(zlib.decompress(stored) if spec.encoding == "zlib" else stored, spec.dtype).reshape(shape)


@dataclass(frozen=True, slots=True)
class _EncodedFrames:
    name: str
    shard: _Shard
    number: int
    key: str

    def source(self) -> Source:
        return Source((self.shard.path,), f"#{self.number}/{self.key}")

    def stamp(self) -> str:
        return files.stamp(self.shard.path, self.name)

    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(b"".join(self._encoded()))

    def timeline(self) -> Timeline:
        encoded = self._encoded()
        with images.decoding(self.name, "frame 0"):
            deep = images.is_deep(images.opened(io.BytesIO(encoded[0]), self.name))
        return Timeline(np.arange(len(encoded)), deep=deep)

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        encoded = self._encoded()
        return (images.decode(encoded[key], self.name, f"frame {key}", wanted.raw) for key in wanted.keys.tolist())

    def _encoded(self) -> Sequence[bytes]:
        frames = _parse(self.shard, self.number)[self.key].bytes_list.value
        if not frames:
            raise BadClip(self.name, "empty: it has no frames")
        return frames
