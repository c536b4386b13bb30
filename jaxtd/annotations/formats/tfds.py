"""Data sets that tensorflow-datasets has prepared, read without TensorFlow.

TFDS's own readers need TensorFlow for `Video` features and for TFRecord files, so the records are parsed
here. A video is stored as an image a frame, and only the wanted frames are decoded.
"""

import functools
import io
import json
import os
import struct
import threading
import zlib
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import xxhash

from jaxtd.annotations.table import SPLITS, Annotation, Annotations
from jaxtd.errors import BadClip, JaxtdError, counted
from jaxtd.media import files, images
from jaxtd.media.arrays import Array
from jaxtd.media.timeline import Media, Source, Timeline, natural
from jaxtd.profiling.stopwatch import timed
from jaxtd.runtime.terminal import progress

if TYPE_CHECKING:
    from array_record.python.array_record_module import ArrayRecordReader
    from tensorflow_datasets.proto.tf_feature_pb2 import Feature

T = TypeVar("T")
_Spec: TypeAlias = dict[str, Any]  # a feature in features.json: TFDS nests these freely
_Shard: TypeAlias = "_TFRecord | _ArrayRecord"


def locate(name: str) -> Path:
    home = Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()
    found = prepared_in(str(home / name.replace(":", "/")), depth=2)
    if found is None:
        raise JaxtdError(
            f"tfds:{name} is not prepared in {home} (TFDS_DATA_DIR sets the place). Preparing videos needs "
            "TensorFlow and ffmpeg, so do it once in another environment: pip install tensorflow "
            f"tensorflow-datasets importlib-resources && tfds build {name} --file_format=array_record"
        )
    return found


def prepared_in(folder: str, depth: int = 1) -> Path | None:
    """The newest version in `folder`, which may be a data set's, a config's or a version's."""
    for level in range(depth + 1):
        found = sorted(
            (info.parent for info in Path(folder).glob("*/" * level + "dataset_info.json")),
            key=lambda p: natural(str(p)),
        )
        found = [
            version for version in found if (version / "features.json").exists() and "incomplete" not in version.name
        ]
        if len({version.parent for version in found}) > 1:
            raise JaxtdError(f"{folder} has several configs. Name one, as in {found[0].parent}.")
        if found:
            return found[-1]
    return None


def read(folder: Path) -> Annotations:
    try:
        info = json.loads((folder / "dataset_info.json").read_bytes())
        features = json.loads((folder / "features.json").read_bytes())["featuresDict"]["features"]
        sizes = {split["name"]: sum(map(int, split["shardLengths"])) for split in info["splits"]}
    except (ValueError, KeyError, TypeError) as error:
        raise JaxtdError(f"{folder} is not as tensorflow-datasets writes it ({error!r}). Prepare it again.") from error
    kind = info.get("fileFormat", "tfrecord")
    if kind not in _SHARDS:
        raise JaxtdError(f"{folder} is stored as {kind}. Prepare it with --file_format=array_record.")
    video = _only(
        folder,
        features,
        "video",
        lambda f: "video" in f or "image" in f.get("sequence", {}).get("feature", {}) or len(_shape(f)) == 4,
    )
    label = _only(folder, features, "label", lambda feature: "classLabel" in feature)
    names_file = folder / f"{label}.labels.txt"
    annotations = Annotations(classes=names_file.read_text("utf-8").splitlines() if names_file.exists() else [])
    with progress("indexing", sum(sizes.values())) as update:
        for split, size in sizes.items():
            if split not in SPLITS and len(sizes) > 1:
                annotations.notes.append(
                    f"the split {split} of {folder} is not train, validation or test, and is not used."
                )
                continue
            shards = [_SHARDS[kind](str(path)) for path in sorted(folder.glob(f"*-{split}.{kind}-*"))]
            if sum(map(len, shards)) != size:
                raise JaxtdError(
                    f"{folder} should have {size} {split} examples, but its shards are incomplete. Prepare it again."
                )
            unlabelled = 0
            for shard in shards:
                for number in range(len(shard)):
                    media = _media(shard, number, video, features[video])
                    value = _parse(shard, number)[label].int64_list.value[0]
                    if value < 0:
                        unlabelled += 1
                    else:
                        name = annotations.classes[value] if value < len(annotations.classes) else str(value)
                        annotations.rows.append(Annotation.of_class(media, name, SPLITS.get(split)))
                    update(len(annotations.rows))
            if unlabelled:
                annotations.notes.append(
                    f"{folder} has {counted(unlabelled, f'{split} clip')} without a label, left out."
                )
    return annotations


def _only(folder: Path, features: dict[str, _Spec], usual: str, fits: Callable[[_Spec], bool]) -> str:
    names = [name for name, feature in features.items() if fits(feature)]
    if usual not in names and len(names) != 1:
        raise JaxtdError(f"{folder} needs one {usual} feature, but has {len(names)} among: {', '.join(features)}.")
    return usual if usual in names else names[0]


def _shape(feature: _Spec) -> list[int]:
    return list(map(int, feature.get("tensor", {}).get("shape", {}).get("dimensions", [])))


class _TFRecord:
    """Records framed by a length and two checksums; their offsets give random access."""

    def __init__(self, path: str) -> None:
        self.path, self._spans = path, []
        with open(path, "rb") as file:
            at, size = 0, os.fstat(file.fileno()).st_size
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
                _thread.shard, _thread.reader = self, ArrayRecordReader(self.path, "readahead_buffer_size:0")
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
    if "tensor" in feature:
        return Array(name, functools.partial(_tensor, shard, number, key, feature), shard.path)
    return _EncodedFrames(name, shard, number, key)


def _tensor(shard: _Shard, number: int, key: str, feature: _Spec) -> np.ndarray:
    record, shape, spec = _parse(shard, number), _shape(feature), feature["tensor"]
    if f"{key}/shape" in record:
        shape, key = list(record[f"{key}/shape"].int64_list.value), f"{key}/value"
    encoding = spec.get("encoding", "none")
    if encoding == "none":
        return np.array(record[key].int64_list.value or record[key].float_list.value, spec["dtype"]).reshape(shape)
    stored = record[key].bytes_list.value[0]
    return np.frombuffer(zlib.decompress(stored) if encoding == "zlib" else stored, spec["dtype"]).reshape(shape)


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
