"""The numbers behind the report's pictures."""

import numpy as np

from jaxtd.annotations.targets import FrameTimes
from jaxtd.evaluation.for_report import figures


def test_a_timeline_with_too_many_bouts_ends_early_and_lacks_none_until_then(monkeypatch):
    monkeypatch.setattr(figures, "_MOST_SPANS", 3)
    true = [(0, 1, "a"), (4, 5, "a"), (8, 9, "a"), (2, 3, "b"), (6, 7, "b")]
    sides = {"true": true, "predicted": [(5, 9, "b")]}
    timeline = figures._timeline("a.mp4", FrameTimes(np.arange(10), None), ["a", "b"], sides)
    assert timeline.series == {"true": [(0, 1, 0), (4, 5, 0), (2, 3, 1)], "predicted": [(5, 6, 1)]}
    assert (timeline.title, timeline.length) == ("a.mp4 (in part)", 6)
