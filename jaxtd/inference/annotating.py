"""What a model says along a recording, in the form that is drawn on it."""

from collections.abc import Sequence

import numpy as np

from jaxtd.inference import timelines
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.reports.overlay import Overlay, of_rows


def of_animals(
    network: Network, recordings: Sequence[Recording], window: int | None = None, stride: int | None = None
) -> Overlay:
    """For the `Recording.each` of one clip, with a lane for each animal, and its answer beside it."""
    said = [along(network, recording, window, stride) for recording in recordings]
    if not recordings[0].subject:
        return said[0]

    said_of = {str(recording.subject): own for recording, own in zip(recordings, said)}

    def tags(row: int) -> dict[str, str]:
        return {subject: f"{subject}: {own.caption(row)}" for subject, own in said_of.items()}

    lanes = [lane for own in said for lane in own.lanes]
    return said[0]._replace(lanes=lanes, caption=lambda row: "   ".join(tags(row).values()), tags=tags)


def along(network: Network, recording: Recording, window: int | None = None, stride: int | None = None) -> Overlay:
    title = recording.subject or ""
    if network.per_frame:
        return of_rows(network.task, recording.spaced(), timelines.activated(network, recording), title)
    answers = list(timelines.timeline(network, recording, window, stride))
    by_name = [getattr(one, "values", None) or vars(one)["probabilities"] for one in answers]
    rows = np.array([list(each.values()) for each in by_name], float)
    middles = np.array([((one.start_frame or 0) + (one.end_frame or 0)) / 2 for one in answers])
    # Each frame shows the window whose middle is nearest.
    return of_rows(network.task, np.append(0, np.ceil((middles[1:] + middles[:-1]) / 2)).astype(int), rows, title)
