"""`review`: the ranked stretches as rows, and as a page that plays each. It writes only inside the run's folder."""

import base64
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.annotations.read import list_clips
from jaxtd.annotations.tables import reviewed
from jaxtd.config.schema import DataConfig
from jaxtd.data.sampling import ASSUMED_RATE, Sampler
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.evaluation import stretches
from jaxtd.evaluation.predictions import Predictions, pooled
from jaxtd.inference import annotating, batches, timelines
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media.crops import Cropped
from jaxtd.media.spans import Excerpt, file_of
from jaxtd.media.timeline import Media
from jaxtd.reports import overlay, pages
from jaxtd.reports.overlay import Lane, Overlay
from jaxtd.runs.directory import ANSWERS, OUT_OF_FOLD, Run
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import progress, say, warn
from jaxtd.tasks.results import rows_of

AROUND_SECONDS, LONGEST_SECONDS = 1.5, 12  # of what the page plays
EVENTS_TO_LABEL = 2  # in the length of a stretch that is worth labelling


class Item(NamedTuple):
    kind: str
    stretch: LabelledSpan
    media: Media
    said: Overlay
    label: str | None = None  # that the data gives

    def frames(self, length: int) -> tuple[int, int]:
        """Its first, and the one after its last, in a clip of `length`."""
        edges = np.append(self.said.frames, length)
        first = int(edges[self.stretch.start_frame])
        return first, max(int(edges[self.stretch.after]), first + 1)


def held_out(run: Run) -> Predictions:
    """Of the folds, and of the test clips."""
    parts = [Predictions.from_arrays(run.answers(name)) for name in (OUT_OF_FOLD, ANSWERS) if run.has_answers(name)]
    if not parts:
        raise JaxtdError(
            f"{run} has no held-out predictions. These need labels in two recordings or more, and a training without "
            "--config or a sweep with --data.folds."
        )
    if not run.has_answers(OUT_OF_FOLD):
        say("Only this run's held-out clips can be reviewed. To review all, train without --config.")
    return parts[0] if parts[-1].clips[0].path in {clip.path for clip in parts[0].clips} else pooled(parts)


def suspects(record: Record, found: Predictions, most: int) -> Iterator[Item]:
    task, rows, data = tasks.of(record), rows_of(found.clips), record.config.data
    media = {
        clip.media.name: clip.media
        for clip in list_clips(data, None, tasks.label_type(record.config), is_split_stored=True).clips
    }
    for clip, label, each in stretches.suspects(task, found)[:most]:
        path, frames, _ = found.clips[clip]
        own = rows[clip]
        if path not in media:
            warn(f"{path} is no longer in the data, so it is left out.")
            continue
        said = annotating.of_rows(task, frames.numbers if frames else np.zeros(1, int), found.predicted[own], "model")
        labelled = (
            [Lane("label", found.targets[own][:, task.labels] > 0.5), *said.lanes] if frames and task.labels else []
        )
        yield Item(reviewed.SUSPECT, each, media[path], said._replace(lanes=labelled), label)


def unsure(network: Network, found: Predictions, clips: Sequence[Media], most: int) -> list[Item]:
    task, items = network.task, list[Item]()
    if task.takes.numbers:
        raise JaxtdError(
            "A model of numbers gives no probabilities, so it cannot say where it is unsure. Give only the run."
        )
    length = max(round(EVENTS_TO_LABEL * stretches.usual_length(task, found)), 1)
    with progress("predicting", len(clips)) as update:
        for number, media in enumerate(clips):
            try:
                recording = Recording(network.record, media)
                if network.per_frame:
                    frames, rows = recording.spaced(), timelines.activated(network, recording)
                else:
                    frames, rows = np.zeros(1, int), batches.of_recording(network, recording).values[None]
            except BadClip as error:
                warn(f"left out {error}")
                continue
            said = annotating.of_rows(task, frames, rows, "model")
            said = said if network.per_frame else said._replace(lanes=[])
            items += [Item(reviewed.UNSURE, each, media, said) for each in stretches.unsure(task, rows, length)]
            items = sorted(items, key=lambda item: -stretches.urgency(item.stretch))[:most]
            update(number + 1)
    return items


def described(items: Sequence[Item], data: DataConfig) -> tuple[list[dict[str, object]], list[str]]:
    """A row for each, and its video in base64."""
    rows, videos = [], []
    with progress("drawing", len(items)) as update:
        for done, item in enumerate(items, 1):
            try:
                row, video = _row(item, data), _video(item, data)
            except BadClip as error:
                warn(f"left out {error}")
                continue
            rows.append(row)
            videos.append(video)
            update(done)
    return rows, videos


def page(run: Run, rows: Sequence[Mapping[str, object]], videos: Sequence[str]) -> str:
    return pages.render("review.html", title=f"What to check in {run.name}", items=list(zip(rows, videos)), plays=True)


def _row(item: Item, data: DataConfig) -> dict[str, object]:
    """In the frames and seconds of the whole file."""
    sampler, media = Sampler(data), item.media
    own, whole = sampler.timeline(media), sampler.timeline(file_of(media))
    first, after = (int(whole.keys.searchsorted(own.keys[0])) + each for each in item.frames(len(own.keys)))
    times, inner = sampler.times(whole), media.whole if isinstance(media, Excerpt) else media
    step = whole.interval or 1 / (data.own_rate or ASSUMED_RATE)
    return {
        reviewed.KIND: item.kind,
        "path": os.path.abspath(file_of(media).name),
        "crop": ",".join(map(str, inner.box)) if isinstance(inner, Cropped) else None,
        "start_frame": first,
        "end_frame": after - 1,
        "start": None if times is None else round(float(times[first]), 3),
        "end": None if times is None else round(float(times[after - 1]) + step, 3),
        "label": item.label,
        "predicted": item.stretch.label,
        "score": round(stretches.urgency(item.stretch), 3),
    }


def _video(item: Item, data: DataConfig) -> str:
    timeline, file = Sampler(data).timeline(item.media), io.BytesIO()
    first, after = item.frames(len(timeline.keys))
    rate = 1 / timeline.interval if timeline.interval else data.own_rate or ASSUMED_RATE
    start = max(first - round(AROUND_SECONDS * rate), 0)
    stop = min(after + round(AROUND_SECONDS * rate), max(start + round(LONGEST_SECONDS * rate), first + 1))

    def caption(row: int) -> str:
        is_inside = item.said.lanes and item.stretch.start_frame <= row < item.stretch.after
        return item.said.caption(row) + "   (check this)" * bool(is_inside)

    overlay.write(file, item.media, data, item.said._replace(caption=caption), slice(start, stop), overlay.SMALL_WIDTH)
    return base64.b64encode(file.getvalue()).decode()
