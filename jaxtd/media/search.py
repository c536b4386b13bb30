"""Which of the things under a folder are clips."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from jaxtd.errors import BadClip, some
from jaxtd.media import beside, files, series
from jaxtd.media.images import ImageFiles, ImageFolder, by_clip
from jaxtd.media.opening import kind_of, media_of
from jaxtd.media.series import yolo
from jaxtd.media.timeline import Media, natural

# Files that commonly lie beside clips, and are plainly not clips.
_COMPANIONS = files.LISTS | {
    f".{suffix}"
    for suffix in ("db", "html", "ini", "log", "md", "pdf", "pfsx", "py", "srt", "txt", "vtt", "xml", "yaml", "yml")
}
_COUNTER = re.compile(r"(frame|img|image|t)?[\W\d_]*", re.IGNORECASE)  # frame_3_01 may count seconds and frames
_NO_TRACKS = re.compile(r"(?<![a-z])(labels?|annotations?|events|readme|metadata)(?![a-z])", re.IGNORECASE)
_CLOCK = re.compile(r"\d\d[-_:.hT ]\d\d[-_:.m]\d\d|\d{6}")


@dataclass
class Skipped:
    """What a walk passed over, or was unsure of."""

    strays: list[str] = field(default_factory=list)
    dicom: list[str] = field(default_factory=list)
    parted: list[str] = field(default_factory=list)
    joined: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        texts = [
            (self.dicom, "{}: " + files.DICOM + "."),
            (self.strays, "not taken for clips: {}."),
            (
                self.parted,
                "{}: the images are read as several clips, by their names. To keep a folder whole, use a list.",
            ),
            (
                self.joined,
                "{}: the images are read as one clip, though their names differ. If they are of several, give each "
                "clip a folder.",
            ),
        ]
        return [text.replace("{}", some(paths), 1) for paths, text in texts if paths]


def search(folder: str, skipped: Skipped, above: tuple[str, ...] = (), named: int = -1) -> Iterator[Media]:
    """Every clip under `folder`. A folder with images and no other clips is one, unless their names say more.

    `named` is how many levels down the last folder with a meaning lies, which is expected to hold several clips.
    """
    real = os.path.realpath(folder)
    if real in above:  # a link back up
        return
    entries = sorted(files.visible(folder), key=lambda entry: natural(entry.name))
    pictures = [entry.path for entry in entries if files.suffix(entry.name) in files.IMAGE and not entry.is_dir()]
    # Opening every frame of a folder would take as long as decoding it.
    tried = [*pictures[:2], *pictures[len(pictures) // 2 :][:1], *pictures[-1:]]
    stills = set() if any(kind_of(path) == "clip" for path in dict.fromkeys(tried)) else set(pictures)
    has_clips = False
    images: list[str] = []
    for entry in entries:
        if entry.is_dir():
            for media in search(entry.path, skipped, (*above, real), named - 1):
                has_clips = True
                yield media
            continue
        kind = "image" if entry.path in stills else kind_of_entry(entry.path)
        if kind == "clip":
            has_clips = True
            if not beside.is_drawn_by_a_tracker(entry.path):
                yield media_of(entry.path)
        elif kind:
            {"image": images, "dicom": skipped.dicom}.get(kind, skipped.strays).append(entry.path)
    if has_clips:
        skipped.strays += images
    elif clips := _named_clips(folder, images, named == 0, skipped):
        yield from clips
    elif images or (above and not entries):  # an empty folder is a clip that lost its frames
        yield ImageFolder(folder)


def search_tracks(folder: str, above: tuple[str, ...] = ()) -> Iterator[Media]:
    """Every recording's tracks under `folder`. DeepLabCut writes them as HDF5 and as CSV, and again once filtered."""
    if (real := os.path.realpath(folder)) in above:
        return
    entries = sorted(files.visible(folder), key=lambda entry: natural(entry.name))
    binary = {os.path.splitext(entry.name)[0] for entry in entries if files.suffix(entry.name) in series.HDF5}
    recordings, others = yolo.parted([entry.path for entry in entries])
    yield from map(media_of, recordings)
    wanted = set(without_unfiltered(others))
    for entry in entries:
        stem = os.path.splitext(entry.name)[0]
        suffix = files.suffix(entry.name)
        if entry.is_dir():
            yield from search_tracks(entry.path, (*above, real))
        elif entry.path not in wanted or suffix not in beside.TRACK_SUFFIXES or beside.is_no_poses(entry.path):
            continue
        elif suffix not in series.TEXT or not (stem in binary or _are_labels(entry.path)):
            yield media_of(entry.path)


def _are_labels(path: str) -> bool:
    """Whether its name says so, or is that of a recording whose poses are in another file."""
    stem = os.path.splitext(path)[0]
    if _NO_TRACKS.search(beside.without_marks(os.path.basename(stem))):
        return True
    with contextlib.suppress(BadClip):
        named = filter(None, map(beside.tracks_of, (stem, re.sub(r"[-_. ][^\W\d_]+$", "", stem))))
        if any(tracks != os.path.abspath(path) and beside.holds_poses(tracks) for tracks in named):
            return not beside.holds_poses(path)
    return False


def is_filtered(path: str) -> bool:
    return files.suffix(path) in beside.TRACK_SUFFIXES and os.path.splitext(path)[0].endswith(beside.FILTERED)


def unfiltered_stem(path: str) -> str | None:
    """What all files of one recording's tracks have in common. None for other files."""
    return (
        os.path.splitext(path)[0].removesuffix(beside.FILTERED) if files.suffix(path) in beside.TRACK_SUFFIXES else None
    )


def without_unfiltered(paths: Sequence[str]) -> list[str]:
    """Without the tracks whose filtered twin is among `paths`."""
    filtered = {unfiltered_stem(path) for path in paths if is_filtered(path)}
    return [path for path in paths if is_filtered(path) or unfiltered_stem(path) not in filtered]


def note_on_filtered(paths: Collection[str]) -> list[str]:
    """Says which of the tracks that were found stand for an unfiltered twin."""
    filtered = sorted(filter(is_filtered, paths))
    neighbours = (entry.path for folder in set(map(os.path.dirname, filtered)) for entry in files.visible(folder))
    unused = {unfiltered_stem(path) for path in neighbours if not is_filtered(path) and path not in paths}
    twins = [os.path.basename(path) for path in filtered if unfiltered_stem(path) in unused]
    return [f"filtered tracks are used, and not the unfiltered files beside them: {some(twins)}."] if twins else []


def kind_of_entry(path: str) -> str | None:
    """As `kind_of`, but None for a companion, and a link to nothing is a clip, so that it is reported as missing."""
    suffix = files.suffix(path)
    if suffix not in files.VIDEO and suffix not in files.IMAGE and not os.path.exists(path):
        return "clip"
    return None if suffix in _COMPANIONS or (suffix in series.HDF5 and beside.video_of(path)) else kind_of(path)


def _named_clips(folder: str, images: list[str], is_class: bool, skipped: Skipped) -> list[Media]:
    """Clips from frames named CLIP_0001.jpg. Below a class's own folder that takes more evidence."""
    # MMAction2 keeps optical flow beside the frames.
    numbered = by_clip(path for path in images if not os.path.basename(path).startswith(("flow_x", "flow_y")))
    others = [path for _, path in numbered.pop("", [])]
    count = sum(map(len, numbered.values()))
    if count < 2 * len(numbered) or count <= len(others):
        return []
    if not is_class:
        firsts = {min(frames)[0] for frames in numbered.values()}
        if len(numbered) < 2 or any(map(_CLOCK.search, numbered)):
            return []
        if not (firsts <= {0, 1} and not any(map(_COUNTER.fullmatch, numbered))):
            skipped.joined.append(folder)
            return []
        skipped.parted.append(folder)
    skipped.strays += others
    return [
        ImageFiles(os.path.join(folder, name), tuple(path for _, path in frames))
        for name, frames in sorted(numbered.items(), key=lambda pair: natural(pair[0]))
    ]
