"""The layouts of plain tables, which have a row for each keypoint, each animal or each frame."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxtd.errors import BadClip, some
from jaxtd.media import keypoints
from jaxtd.media.series import clocks, kinds, naming
from jaxtd.media.series.record import Keypoint, Recorded, Track
from jaxtd.media.series.table import Table, TracksFile, Words

_BARE = {"x": "x", "y": "y", "z": "z"} | dict.fromkeys(keypoints.LIKELIHOODS, "likelihood")


def of_table(layout: Callable[[Table], Recorded | None]) -> Callable[[TracksFile], Recorded | None]:
    """The layout gets the file's table, and the columns that are then not used are named."""

    @functools.wraps(layout)
    def read(file: TracksFile) -> Recorded | None:
        table = file.table
        if not (recorded := layout(table)):
            return None
        unused = table.kinds.ignored if recorded.tracks else sorted(table.kinds.ignored + table.kinds.words)
        names = table.header.names
        if ignored := [names[place] for place in unused if kinds.key(names[place]) not in ("", "id")]:
            note = f"these columns hold labels or words, so the model does not see them: {some(ignored, 10)}"
            return recorded._replace(notes=[*recorded.notes, note])
        return recorded

    return read


@of_table
def row_for_each_keypoint(table: Table) -> Recorded | None:
    """sleap-io's points, and what many scripts make of MediaPipe's landmarks."""
    point = _bare_point(table)
    named = _words(table, of_points=True)
    if not (point and named):
        return None
    nodes = named[0]
    when = clocks.of(table, is_tracked=True, is_by_animal=True)
    tracks = [
        Track(animal, [point._replace(name=nodes.cells[node])], _in_order(table, when.frames, own))
        for animal, rows in _by_animal(table, when.frames * len(nodes.cells) + nodes.codes)
        for node, own in _groups(nodes.codes[rows], rows)
    ]
    return Recorded(table.values, when.frames, tracks, clock=when.clock, notes=when.notes)


@of_table
def row_for_each_animal(table: Table) -> Recorded | None:
    """SLEAP's CSV, and what many scripts make of YOLO's results."""
    animals, others = naming.by_animal(_readings(table))
    centre = _bare_point(table)
    if not _words(table) or len(animals) > 1 or not _repeats(table):
        return None
    if not (animals or (centre and centre.z is None)):
        raise BadClip(
            table.header.path,
            "it has a row for each animal or sensor; give each its own file, or its own columns. If its rows are "
            "keypoints, name their column keypoint",
        )
    named = [table.header.names[place] for place in table.words]
    if not animals and not any(kinds.WHO.fullmatch(kinds.key(name)) for name in named):
        raise BadClip(table.header.path, f"its {named[0]} may name animals or keypoints; rename it track or keypoint")
    points = next(iter(animals.values()), [centre] if centre else [])
    when = clocks.of(table, is_tracked=True, is_by_animal=True)
    tracks = [Track(name, points, _in_order(table, when.frames, rows)) for name, rows in _by_animal(table, when.frames)]
    taken = {*when.columns, *(column for point in points for column in point[1:])}
    unused = [name for name, place in others.items() if place not in taken]
    notes = [f"the model sees the keypoints, and not {some(unused, 10)}"] if unused else []
    return Recorded(table.values, when.frames, tracks, clock=when.clock, notes=when.notes + notes)


@of_table
def row_for_each_frame(table: Table) -> Recorded:
    """DeepLabCut, Lightning Pose, SimBA, MediaPipe's landmarks side by side, and sensors."""
    readings = _readings(table)
    guess = naming.Guess(True) if table.header.is_trackers else naming.guess(list(readings))
    is_tracked = guess.are_keypoints
    when = clocks.of(table, is_tracked, is_by_animal=False)
    readings = {name: place for name, place in readings.items() if place not in when.columns}
    animals, sensors = naming.by_animal(readings) if is_tracked else ({}, readings)
    rows = np.arange(len(when.frames))
    tracks = [track for name, points in animals.items() for track in _of_slot(table, Track(name, points, rows))]
    written = {table.header.names[place]: place for place in table.kinds.numbers}
    notes = [*when.notes, guess.doubt] if guess.doubt else when.notes
    return Recorded(table.values, when.frames, tracks, sensors, written, when.clock, notes=notes)


def _readings(table: Table) -> dict[str, int]:
    return naming.distinct(table.header.path, ((place, table.header.names[place]) for place in table.kinds.readings))


def _bare_point(table: Table) -> Keypoint | None:
    """Of columns that are named just x and y."""
    parts = {_BARE.get(kinds.key(name)): place for name, place in reversed(_readings(table).items())}
    if not {"x", "y"} <= parts.keys():
        return None
    return Keypoint("centre", parts["x"], parts["y"], parts.get("z"), parts.get("likelihood"))


def _words(table: Table, of_points: bool = False) -> list[Words]:
    """The columns that say of which animal a row is, or else of which keypoint."""
    names = table.header.names
    return [
        words
        for place, words in table.words.items()
        if bool(kinds.POINT.fullmatch(kinds.key(names[place]))) == of_points
    ]


def _repeats(table: Table) -> bool:
    """Whether rows of one frame or time are of different animals, or the animals take turns."""
    names = kinds.counter_names(table.header, table.kinds).values()
    if any(map(kinds.FRAME.fullmatch, names)):
        frames = clocks.counted(table, is_tracked=True)
        return frames is not None and len(np.unique(frames)) < len(frames)
    moments = next(iter([*(table.exact[place] for place in table.kinds.clocks), *table.dates.values()]), None)
    for words in _words(table):
        changes = np.diff(words.codes) != 0
        if not 1 < len(words.cells) <= len(changes) / 2:
            continue
        if changes.mean() > 0.25 or (moments is not None and (np.diff(moments)[changes] < 0).any()):
            return True
    return False


def _by_animal(table: Table, moments: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each one's rows, by the column that best tells apart the rows of a moment."""
    nobody = Words(np.zeros(len(moments), int), [""])
    columns = [words for words in _words(table) if len(words.cells) < max(len(moments), 3)]
    who = max(columns, key=lambda words: len(np.unique(moments * len(words.cells) + words.codes)), default=nobody)
    for code, rows in _groups(who.codes, np.arange(len(moments))):
        if name := who.cells[code]:
            yield name.removesuffix(".0"), rows
            continue
        # Animals that were found but not tracked are numbered anew in each frame.
        rows = rows[moments[rows].argsort(kind="stable")]
        ranks = np.arange(len(rows)) - moments[rows].searchsorted(moments[rows])
        yield from ((f"untracked_{rank}", own) for rank, own in _groups(ranks, rows))


def _groups(codes: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = codes.argsort(kind="stable")
    distinct, firsts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(rows[order], firsts[1:]))


def _in_order(table: Table, frames: np.ndarray, rows: np.ndarray) -> np.ndarray:
    rows = rows[frames[rows].argsort(kind="stable")]
    if len(again := np.flatnonzero(np.diff(frames[rows]) == 0)):
        raise table.fault(
            int(rows[again[0] + 1]),
            f"is of the same animal and frame as line {table.lines[rows[again[0]]]}; remove one, or give each "
            "recording its own file",
        )
    return rows


def _of_slot(table: Table, track: Track) -> Sequence[Track]:
    """sleap-io's frames have slots, such as inst0, and say in each row which track is in a slot."""
    names = table.header.names
    slot = f"{track.animal}.track"
    if slot not in names or not (words := table.words.get(names.index(slot))):
        return [track]
    named = [
        track._replace(animal=words.cells[code], rows=rows)
        for code, rows in _groups(words.codes, track.rows)
        if words.cells[code]
    ]
    return named or [track]
