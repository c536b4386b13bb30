"""Which of the labels' files a second list means. That list may lie in another folder, or the data may have moved."""

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable

from jaxtd.annotations.table import Origin
from jaxtd.annotations.tables.cells import plainest
from jaxtd.errors import BadClip
from jaxtd.media import beside
from jaxtd.media.opening import media_of


class ListedFiles:
    def __init__(self, files: Iterable[str]) -> None:
        self._found: dict[str, str | None] = {file: file for file in files}
        self._namesakes: dict[str, list[str]] = defaultdict(list)
        for file in self._found:
            name = os.path.basename(file)
            for spelling in {plainest(name), _recording(name)}:
                self._namesakes[spelling].append(file)

    def find(self, file: str, origin: Origin) -> str | None:
        """The listed file of that name whose folders are most alike, unless the two are there and differ."""
        if file not in self._found:
            name = os.path.basename(file)
            namesakes = self._namesakes.get(plainest(name)) or self._namesakes.get(_recording(name), [])
            shared = {other: shared_folders(file, other) for other in namesakes if _may_be_one(file, other)}
            most = max(shared.values(), default=0)
            nearest = [other for other, count in shared.items() if count == most]
            if nearest[1:]:
                raise origin.error(f"the recording could be {' or '.join(nearest[:3])}. Give its whole path.")
            self._found[file] = nearest[0] if nearest else None
        return self._found[file]


def shared_folders(file: str, other: str) -> int:
    """How many have the same name, counted from the inside."""
    pairs = zip(*(plainest(os.path.dirname(path)).split("/")[::-1] for path in (file, other)))
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _recording(name: str) -> str:
    """The name that a video and its tracks share. In rat1.2, the 2 is no ending."""
    stem, ending = os.path.splitext(name)
    return plainest(beside.without_marks(stem.removesuffix(beside.FILTERED) if ending[1:2].isalpha() else name))


def _may_be_one(file: str, other: str) -> bool:
    if not (os.path.exists(file) and os.path.exists(other)) or os.path.samefile(file, other):
        return True
    if os.path.splitext(file)[1] != os.path.splitext(other)[1]:
        return len({os.path.realpath(beside.video_of(path) or path) for path in (file, other)}) == 1
    with contextlib.suppress(BadClip):
        return media_of(file).digest() == media_of(other).digest()
    return False
