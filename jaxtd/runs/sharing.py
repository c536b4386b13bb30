"""The files of a run as someone else gets them: without pictures of its clips, and without its author's paths."""

import csv
import dataclasses
import functools
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from jaxtd.config import planning, settings
from jaxtd.runs import fileio
from jaxtd.runs.directory import ANSWERS, LABELS, OUT_OF_FOLD, Run
from jaxtd.runs.record import Record

_JSON = ("split.json", "summary.json", "figures.json", LABELS)
_LOCAL = (*settings.PATHS, "data.cache", "data.workers", *settings.DEVICES)


def files_of(run: Run, record: Record) -> dict[str, bytes]:
    """All but the weights and a folder's code. `record` has the thresholds of the checkpoint that goes with them."""
    named = [text.removeprefix("hf:") for text in _texts(record.to_json())]
    shorten = _Shortener(run.stored_names(), [*named, run.path, Path.cwd() / "file", Path.home() / "file"])
    config = planning.without(record.config, _LOCAL)
    documents = {name: json.loads((run.path / name).read_bytes()) for name in _JSON if (run.path / name).exists()}
    documents["config.json"] = dataclasses.replace(record, config=config, command=()).to_json()
    if summary := documents.get("summary.json"):
        summary["workdir"] = ""
    files = {name: fileio.to_json(shorten.within(document)).encode() for name, document in documents.items()}
    files |= {name: _arrays(run.path / name, shorten) for name in (ANSWERS, OUT_OF_FOLD) if run.has_answers(name)}
    if run.events.exists():
        rows = csv.reader(io.StringIO(run.events.read_text("utf-8", "replace")))
        files[run.events.name] = fileio.to_bytes(fileio.to_csv(map(shorten.text, row) for row in rows))
    if run.file:  # Its code holds only what is used, and training's is never run in order to be stored again.
        files |= {f"code/{path.name}": path.read_bytes() for path in run.path.glob("code/*.py")}
    if run.metrics.exists():
        files[run.metrics.name] = run.metrics.read_bytes()
    return files


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _arrays(path: Path, shorten: "_Shortener") -> bytes:
    with np.load(path) as stored:
        arrays = dict(stored)
    for name, array in arrays.items():
        if array.dtype.kind == "U":
            arrays[name] = np.array(shorten.within(array.tolist()))
    return fileio.to_npz(arrays)


class _Shortener:
    """A clip keeps only as many of its folders as tell it from the others. Any other path keeps its last name."""

    def __init__(self, clips: Iterable[str], others: Iterable[str | Path]) -> None:
        names = {Path(name) for name in clips if os.path.isabs(name)}
        depth = 1
        while len({name.parts[-depth:] for name in names}) < len(names):
            depth += 1
        self._kept = {str(name.parent): "/".join(name.parts[1:][-depth:-1]) for name in names}
        places = {*(name.parent / "file" for name in names), *(Path(path) for path in others if os.path.isabs(path))}
        folders = {str(folder) for place in places for folder in place.parents[:-1]}
        self._folders = sorted(folders, key=len, reverse=True)
        self.text = functools.cache(self._text)

    def within(self, value: object) -> object:
        """In each key and text of JSON."""
        if isinstance(value, dict):
            return {self.text(key): self.within(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.within(inner) for inner in value]
        return self.text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        folder, name = os.path.split(text)
        if folder in self._kept:
            return os.path.join(self._kept[folder], name)
        # The names of groups are stored in lower case.
        for folder in self._folders if os.sep in text else ():
            if folder.casefold() in text.casefold():
                spellings = "|".join(map(re.escape, (folder, folder.casefold())))
                text = re.sub(rf"(?<!\w)({spellings})(/|(?![\w-]))", "", text)
        return text
