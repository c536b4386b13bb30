"""What a data set holds."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from PIL import Image

from jaxtd.config.schema import DataConfig
from jaxtd.data import dataset, sheet, splits
from jaxtd.data.clips import class_order
from jaxtd.data.dataset import Item
from jaxtd.data.loader import Loader, Pixels
from jaxtd.data.store import Store

ON_SHEET = 24


class Survey:
    def __init__(self, data: DataConfig) -> None:
        self._store, self._listing = Store(data), dataset.list_clips(data)
        self._usable, self._problems = dataset.examine(self._listing, self._store)

    def facts(self) -> dict[str, Any]:
        clips, entries = [clip for clip, _ in self._usable], [entry for _, entry in self._usable]
        data, labels = self._store.data, Counter(clip.label for clip in clips)
        listed = Counter(clip.label for clip in self._listing.clips)
        copies = defaultdict(list)
        for clip, entry in self._usable:
            copies[entry.digest].append(clip.media.name)
        return {
            "clips": len(clips),
            "classes": {name: labels[name] for name in class_order(labels, self._listing.classes)},
            "listed": {name: listed[name] for name in class_order(listed, self._listing.classes)},
            "splits": dict(Counter(clip.split for clip in self._listing.clips if clip.split)),
            "groups": len(set(splits.groups(clips, [entry.digest for entry in entries], data.group_pattern))),
            "frames": _spread([entry.length for entry in entries]),
            "seconds": _spread([entry.seconds for entry in entries if entry.seconds is not None]),
            "sizes": dict(Counter(f"{entry.size[1]}x{entry.size[0]}" for entry in entries).most_common()),
            "padded": sum(entry.kept < data.frames for entry in entries),
            "duplicates": [names for names in copies.values() if len(names) > 1],
            "problems": [problem._asdict() for problem in self._problems],
        }

    def contact_sheet(self) -> Image.Image:
        """A training batch of clips from all over the data, from the loader itself."""
        chosen = self._usable[:: -(-len(self._usable) // ON_SHEET)]
        items = [Item(clip, entry, number) for number, (clip, entry) in enumerate(chosen)]
        batch: Any = Loader(Pixels(self._store), self._store.data, len(items)).training(items, 0, range(1))[0]
        clips = [items[number].clip for number in batch.label]
        return sheet.contact_sheet(batch, [f"{clip.label}: {clip.media.name.rpartition('/')[2]}" for clip in clips])


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    return {"min": min(values), "median": statistics.median(values), "max": max(values)} if values else None
