"""What is written for an annotation tool reads back on the same frames."""

import os
from pathlib import Path

import pytest

from jaxtd.annotations.formats.writing import WRITERS, FoundSpan, LabelledRecording
from tests.annotations import tools
from tests.annotations.test_round_trip import LABELS, random_recording


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("seed", range(6))
def test_events_come_back_on_their_frames(suffix, seed):
    recording = random_recording(seed)
    (label, first, last), events = recording.events[0], list(recording.events)
    if seed > 2:
        events.append((LABELS[LABELS.index(label) - 1], first, last))  # two behaviours at once
    tools.video("a b.mov", recording.edges[:-1], recording.rate)
    spans = [FoundSpan(label, first, last + 1, 0.9) for label, first, last in events]
    written = LabelledRecording(os.path.abspath("a b.mov"), recording.edges, spans)
    ((path, text),) = WRITERS[suffix](Path(f"out{suffix}"), [written], LABELS).items()
    path.write_text(text)
    wanted = {label: sorted((a, b) for each, a, b in events if each == label) for label in LABELS}
    assert tools.frames_of(path)[0] == {"a b.mov": wanted}
