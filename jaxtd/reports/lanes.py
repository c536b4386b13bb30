"""Labels in time: a block for each recording, with a lane for each label, so that colour is never the only sign."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxtd.reports import drawing, fonts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

EMPTY = "#f2f2f2"
UNKNOWN = "#bdbdbd"
_NAMED_LANE = 0.13  # inches
_THINNEST_LANE = 0.03  # inches
_LEAST_BLOCK = 0.2  # inches
_GAP = 0.07  # inches
_HEADING = 0.28  # inches
_KEY_COLUMNS = 4


class Block(NamedTuple):
    """Each label has an array of stretches, which are rows of a start and an end."""

    title: str
    length: float
    present: Sequence[np.ndarray]
    unknown: Sequence[np.ndarray]
    group: str = ""  # Its name stands above the first of its blocks.


def paint(
    blocks: Sequence[Block],
    labels: Sequence[str],
    figure: "Figure",
    *,
    is_timed: bool = True,
    names_lanes: bool = False,
    width: float = drawing.PAGE_WIDTH,
) -> None:
    """Time is in seconds, or else in frames. Lanes without names are thinner, and have a key above them."""
    from matplotlib.patches import Patch

    names = [drawing.fitted(label, 20) for label in labels]
    count = max(len(names), 1)
    lane = _NAMED_LANE if names_lanes else max(_LEAST_BLOCK / count, _THINNEST_LANE)
    is_first = np.array([block.group != above for block, above in zip(blocks, ["", *(each.group for each in blocks)])])
    tops = np.arange(len(blocks)) * (count * lane + _GAP) + is_first.cumsum() * _HEADING
    longest = max(block.length for block in blocks) or 1
    unit, size = _unit(longest) if is_timed else ("frames", 1)

    key = [] if names_lanes else [Patch(color=drawing.colour(number), label=name) for number, name in enumerate(names)]
    if any(len(stretches) for block in blocks for stretches in block.unknown):
        key.append(Patch(color=UNKNOWN, label="not observed"))
    height = tops[-1] + count * lane + _GAP
    figure.set_size_inches(width, height + 0.55 + 0.2 * -(-len(key) // _KEY_COLUMNS))
    figure.set_layout_engine("constrained")
    axes = figure.add_subplot(xlim=(0, longest / size), ylim=(height, 0), xlabel=f"Time ({unit})", yticks=[])
    axes.spines["left"].set_visible(False)
    if key:
        figure.legend(key, [str(patch.get_label()) for patch in key], loc="outside upper right", ncols=_KEY_COLUMNS)

    for number, name in enumerate(names):
        middles = tops + (number + 0.5) * lane
        whole = [np.array([[0, block.length]]) / size for block in blocks]
        _bars(axes, whole, middles, 0.9 * lane, EMPTY)
        unknown = [block.unknown[number] / size for block in blocks]
        _bars(axes, unknown, middles, (0.4 if names_lanes else 0.9) * lane, UNKNOWN)
        _bars(axes, [block.present[number] / size for block in blocks], middles, 0.9 * lane, drawing.colour(number))
        for middle in middles if names_lanes else ():
            _beside(axes, name, middle, 3)
    indent = 8 + max(map(_points_wide, names), default=0) if names_lanes else 3
    for block, top, is_heading in zip(blocks, tops, is_first):
        if is_heading:
            axes.text(0, top - _GAP, drawing.fitted(block.group, 80), fontsize=9, fontweight="bold")
        _beside(axes, drawing.fitted(block.title, 32), top + count * lane / 2, indent)


def _unit(seconds: float) -> tuple[str, int]:
    if seconds > 3 * 3600:
        return "h", 3600
    return ("min", 60) if seconds > 180 else ("s", 1)


def _bars(axes: "Axes", stretches: Sequence[np.ndarray], middles: np.ndarray, height: float, colour: str) -> None:
    """One path for all blocks, since there may be a hundred thousand bouts."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    starts, ends = np.concatenate(stretches).T
    if not len(starts):
        return
    ends = np.maximum(ends, starts + axes.get_xlim()[1] / 1500)  # A point event still shows.
    tops = np.repeat(middles, [len(own) for own in stretches]) - height / 2
    corners = np.array([(starts, tops), (ends, tops), (ends, tops + height), (starts, tops + height)])
    path = Path.make_compound_path_from_polys(corners.transpose(2, 0, 1))
    axes.add_artist(PathPatch(path, facecolor=colour, linewidth=0, snap=False, in_layout=False))


def _beside(axes: "Axes", text: str, middle: float, indent: float) -> None:
    """To the left of the lanes, by `indent` points."""
    place, *_ = axes.get_yaxis_text1_transform(indent)
    axes.text(0, middle, text, transform=place, ha="right", va="center_baseline", fontsize=7)


def _points_wide(text: str) -> float:
    return fonts.for_pillow(75, text).getlength(text) / 10
