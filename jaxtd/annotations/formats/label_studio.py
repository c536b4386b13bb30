"""Label Studio's exports as JSON, JSON-MIN and CSV, and its webhooks' payloads."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxtd.annotations import clock, coders
from jaxtd.annotations.formats import events, label_studio_rate, label_studio_tasks
from jaxtd.annotations.formats.events import ToolRow
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.label_studio_tasks import CONTROL, DEFAULT_RATE, LABELS_KEY, Answer, StudioTask
from jaxtd.annotations.formats.rows import Layout
from jaxtd.annotations.table import WHOLE, Annotations, Span
from jaxtd.annotations.tables import cells, columns, records
from jaxtd.annotations.tables.records import Json
from jaxtd.annotations.tables.table import Table
from jaxtd.errors import JaxtdError, some

_OWN = ("label", "coder", "path")
_UPLOAD = re.compile(r"/data/upload/(?:\d+/)?(?:[0-9a-f]{8}-)?(.+)|.*/upload/\d+/[0-9a-f]{8}-(.+)")


class _Answered(NamedTuple):
    """A task, with one of its annotations."""

    video: str
    task: StudioTask
    answer: Answer


def read(file: LabelFile) -> Annotations | None:
    with records.reading(file.path):
        if not (tasks := label_studio_tasks.read(file)):
            return None
        answers = _with_implied_rates(file, _one_answer_each(file, tasks))
        used = (result.control for _, _, answer in answers for result in answer.results if result.labels)
        controls = file.choose("controls", list(dict.fromkeys(used)))
        answers = _without_unread(file, answers, controls)
        labels = [(each, *pair) for each in answers for pair in _labels(file, each)]
        table = records.of_records(file.path, [{"label": label, **_described(each)} for each, label, _ in labels])
    if not (labels and (controls or not file.wanted)):
        return Annotations()
    labelled = [
        ToolRow(number, each.video, texts, span)
        for (each, _, span), number, texts in zip(labels, table.numbers, table.rows)
    ]
    table.idle = table.header or ()
    rates = {each.video: each.task.rate for each in answers if each.task.rate}
    annotations = events.annotate(labelled, table, _layout(table, file), file, rates)
    if all(control.casefold() == CONTROL for control in controls):
        annotations.classes = events.declared_classes(label for task in tasks for label in task.predicted_labels)
    return annotations


def _described(answered: _Answered) -> dict[str, Json]:
    given = {key: value for key, value in answered.task.data.items() if key not in (*_OWN, LABELS_KEY)}
    return {"coder": answered.answer.coder, "path": answered.video, **given}


def _layout(table: Table, file: LabelFile) -> Layout:
    """A task's data is a row of the user's own table, so its group, split, crop and subject are found as in a list."""
    setting = columns.only(file.data.columns, ("group", "split", "crop"))
    table.implied = ",".join([*(f"{role}={role}" for role in _OWN), *(f"{role}=none" for role in columns.TIMES)])
    roles = columns.assign(table, setting, [], file.notes)
    subject = columns.subject(table, setting, roles, [])
    return Layout(roles, subject=subject, single_labels=set(table.column(0)))


def _one_answer_each(file: LabelFile, tasks: Sequence[StudioTask]) -> list[_Answered]:
    by_video: dict[str, list[tuple[StudioTask, Answer]]] = defaultdict(list)
    for task, video in zip(tasks, _located(file, [task.video for task in tasks])):
        by_video[video] += [(task, answer) for answer in task.answers]
    drafts = (os.path.basename(task.video) for task in tasks if task.has_draft)
    file.leave_out("drafts", drafts, "Submit them in Label Studio.")
    file.leave_out(
        "tasks without an annotation", (os.path.basename(video) for video, given in by_video.items() if not given)
    )
    passed_over = []
    kept = []
    is_matched = False
    for video, given in by_video.items():
        # JSON lists the oldest annotation first, and the other formats list it last.
        given.sort(key=lambda each: (not each[1].is_ground_truth, each[1].number))
        named: dict[str, tuple[StudioTask, Answer]] = {}
        for task, answer in given:
            named[f"{answer.coder} again #{len(named)}" if answer.coder in named else answer.coder] = task, answer
        chosen = coders.chosen(named, file.data.coder)
        is_matched |= bool(chosen) and len(named) > 1
        if len(named) > 1 and not chosen:
            passed_over.append(f"{os.path.basename(video)} ({', '.join(named)})")
        kept += [_Answered(video, *named[name]) for name in chosen or list(named)[:1]]
    rivals = [answer.coder for given in by_video.values() if len(given) > 1 for _, answer in given]
    if file.data.coder and rivals and not is_matched:
        known = list(dict.fromkeys(rivals))
        raise JaxtdError(f"data.coder is {file.data.coder}, but the annotators in {file.path} are {some(known, 10)}.")
    advice = "Choose with --data.coder NAME."
    file.leave_out("annotations beside the ground truth or the first", passed_over, advice)
    return kept


def _with_implied_rates(file: LabelFile, answers: list[_Answered]) -> list[_Answered]:
    edges: dict[str, set[int]] = defaultdict(set)
    for video, task, answer in answers:
        if not (file.data.label_fps or task.rate):
            labelled = (span for result in answer.results if result.labels for span in result.spans)
            for period in (span.period for span in labelled if span.in_frames):
                edges[video] |= set(map(int, period))
    rates = label_studio_rate.implied(edges)
    return [
        _Answered(video, task._replace(rate=task.rate or rates.get(video)), answer) for video, task, answer in answers
    ]


def _located(file: LabelFile, videos: list[str]) -> list[str]:
    uploads = _uploads(file, videos)
    located = file.locate(["" if video in uploads else video for video in videos])
    return [uploads.get(video, path) for video, path in zip(videos, located)]


def _uploads(file: LabelFile, videos: Sequence[str]) -> dict[str, str]:
    """An upload is stored behind a hash, with underscores for its spaces and without other punctuation."""
    stored = {video: match[1] or match[2] for video in videos if (match := _UPLOAD.fullmatch(video))}
    held = defaultdict(list)
    for folder, _, listed in os.walk(file.videos) if stored else ():
        for name in listed:
            held[_as_uploaded(name)].append(os.path.join(folder, name))
    upload_at: dict[str, str] = {}
    for video, name in stored.items():
        paths = held.get(_as_uploaded(os.path.basename(video))) or held.get(_as_uploaded(name), [])
        nearest = [path for path in paths if path.count(os.sep) == min(each.count(os.sep) for each in paths)]
        if len(nearest) > 1 or (nearest and upload_at.setdefault(nearest[0], video) != video):
            others = (
                f"also be {nearest[1]}"
                if len(nearest) > 1
                else f"be another video, since {upload_at[nearest[0]]} has that name too"
            )
            raise JaxtdError(
                f"{file.path}: the upload {video} could be {nearest[0]}, but could {others}. Give Label Studio's own "
                "folder of uploads (media/upload) as --data.root."
            )
    return {video: path for path, video in upload_at.items()}


def _as_uploaded(name: str) -> str:
    return re.sub(r"[^-\w.]", "", cells.tidy(name.replace(" ", "_")))


def _without_unread(file: LabelFile, answers: list[_Answered], controls: Sequence[str]) -> list[_Answered]:
    """With only the labels of these controls. An annotation whose results are all of others says nothing of them."""
    kept = []
    unread = []
    others = []
    for video, task, answer in answers:
        name = os.path.basename(video)
        unread += [f"{result.kind} in {name}" for result in answer.results if not result.labels]
        results = [result for result in answer.results if result.labels and result.control in controls]
        if results or not answer.results:
            kept.append(_Answered(video, task, answer._replace(results=results)))
        else:
            others.append(name)
    file.leave_out("results without choices, ranges or times", unread)
    file.leave_out("tasks that have only such results, or those of another control,", others)
    return kept


def _labels(file: LabelFile, answered: _Answered) -> Iterator[tuple[Json, Span]]:
    """An annotation without results has one empty label."""
    video, task, answer = answered
    if not answer.results:
        yield "", WHOLE
    for result in answer.results:
        for span in result.spans:
            if span.in_frames and (rate := _rate_to_convert(file, video, task)):
                span = clock.in_seconds(span, rate)
            yield from ((label, span) for label in result.labels)


def _rate_to_convert(file: LabelFile, video: str, task: StudioTask) -> float | None:
    """Label Studio's frame is the player's time, multiplied by this rate. None where it is the video's own frame."""
    player = clock.of(video)
    video_rate = player.rate if player else file.data.own_rate
    if not (rate := file.data.label_fps or task.rate):
        if not video_rate:  # nothing will be placed in time
            return None
        raise JaxtdError(
            f"{file.path} does not say at what rate Label Studio counted the frames of {os.path.basename(video)}. It "
            f"counts at the frameRate of the project's <Video> tag, or at {DEFAULT_RATE} if that has none, whatever "
            f"the video's own rate (here {video_rate:.5g}). Look under Settings, Labeling Interface, and give that "
            f"number, as in --data.label_fps {DEFAULT_RATE}."
        )
    if player:
        return None if player.start <= 0.5 / player.rate and player.is_counted_at(rate) else rate
    return None if os.path.exists(video) and math.isclose(video_rate or rate, rate, rel_tol=1e-5) else rate
