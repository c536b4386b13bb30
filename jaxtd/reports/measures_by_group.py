"""Each measure of each behaviour by group, with every animal as a point."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.annotations import bouts
from jaxtd.annotations.bouts import Ethogram
from jaxtd.errors import JaxtdError
from jaxtd.reports import drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_GROUPS = 24
MOST_LABELS = 40
_MEASURES = {
    "seconds": "Time (s)",
    "share": "Share of time",
    "count": "Bouts",
    "mean_bout": "Mean bout (s)",
    "latency": "Latency (s)",
}
_PANEL_HEIGHT = 1.35  # inches
_GROUP_WIDTH = 0.3  # inches
_LETTER = 0.045  # inches
_SPREAD = 0.22  # of a group's points to each side, where groups are 1 apart


def picture(groups: Mapping[str, Sequence[Ethogram]], column: str, labels: Sequence[str], suffix: str) -> bytes:
    """Of whole sessions. A line marks each group's mean."""
    if len(groups) > MOST_GROUPS:
        raise JaxtdError(f"{column} has {len(groups):,} values, and at most {MOST_GROUPS} are drawn. Group by another.")
    if len(labels) > MOST_LABELS:
        raise JaxtdError(f"The list has {len(labels):,} labels, and at most {MOST_LABELS} are drawn by group.")
    tables = [[list(bouts.table(each, labels, None)) for each in own] for own in groups.values()]
    ticks = [f"{drawing.fitted(name, 24)} ({len(own)})" for name, own in groups.items()]

    def paint(figure: "Figure") -> None:
        width = max(drawing.PAGE_WIDTH, len(_MEASURES) * (_GROUP_WIDTH * len(groups) + 0.5))
        figure.set_size_inches(width, _PANEL_HEIGHT * len(labels) + _LETTER * max(map(len, ticks)) + 0.6)
        figure.set_layout_engine("constrained")
        panels = figure.subplots(len(labels), len(_MEASURES), sharex=True, squeeze=False)
        for number, label in enumerate(labels):
            panels[number, 0].set_ylabel(drawing.fitted(label, 20), fontweight="bold")
            for axes, measure in zip(panels[number], _MEASURES):
                values = [np.array([getattr(rows[number], measure) for rows in own], float) for own in tables]
                _points(axes, values, drawing.colour(number))
                axes.locator_params("y", nbins=4, integer=measure == "count")
        for top, bottom, title in zip(panels[0], panels[-1], _MEASURES.values()):
            top.set_title(title)
            bottom.set_xticks(range(len(ticks)), ticks, rotation=40, ha="right", rotation_mode="anchor")
        figure.supxlabel(f"{drawing.fitted(column, 40)} (n). Lines are means.", fontsize="medium")

    return drawing.picture(paint, suffix)


def _points(axes: "Axes", groups: Sequence[np.ndarray], colour: str) -> None:
    """An animal that never did it has no latency. Where any lacks a value, the panel says how many have one."""
    for place, values in enumerate(groups):
        known = values[np.isfinite(values)]
        offsets = np.linspace(-_SPREAD, _SPREAD, len(known)) if len(known) > 1 else np.zeros(len(known))
        if len(known):
            axes.plot(place + offsets, known, "o", color=colour, markersize=3.5, alpha=0.75, mew=0, clip_on=False)
            axes.hlines(known.mean(), place - 1.5 * _SPREAD, place + 1.5 * _SPREAD, "black", linewidth=1, zorder=3)
        if len(known) < len(values):
            axes.text(place, 1, f"n={len(known)}", transform=axes.get_xaxis_transform(), ha="center", va="top", size=6)
    axes.set_xlim(-0.6, len(groups) - 0.4)
    axes.set_ylim(0, 1.2 * np.nanmax(np.concatenate([[0], *groups])) or 1)
