"""The data frames that the estimators give."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jaxtd.annotations.labelled_span import LabelledSpan, SubjectSpan
from jaxtd.annotations.targets import one_hot
from jaxtd.estimators.labels import Answers
from jaxtd.evaluation.predictions import Predictions
from jaxtd.media import focal
from jaxtd.runs.directory import LabelRow

_NUMBERS = dict.fromkeys(("score", "start", "end"), float) | dict.fromkeys(("clip", "start_frame", "end_frame"), int)


def events(placed_events: Sequence[tuple[int, str, LabelledSpan]], answers: Answers) -> pd.DataFrame:
    """Each comes after the place and the name of its clip."""
    rows = [
        {"clip": place, "path": name, **dataclasses.asdict(event), "label": answers.label(event.label)}
        for place, name, event in placed_events
    ]
    kind = SubjectSpan if answers.task.config.data.per_animal else LabelledSpan
    columns = ["clip", "path", *(field.name for field in dataclasses.fields(kind))]
    return pd.DataFrame(rows, columns=columns).astype(_NUMBERS)


def labels(rows: Sequence[LabelRow], answers: Answers) -> pd.DataFrame:
    """As a list, with a row for each label or number. A column that says nothing is left out."""
    cells = [
        {
            "path": focal.split_name(row.path)[0],
            "label": answers.label(name) if name else None,
            "value": value,
            "start_frame" if row.in_frames else "start": row.start,
            "end_frame" if row.in_frames else "end": row.end,
            "subject": row.subject or None,
            "group": row.group,
            "split": row.split,
        }
        for row in rows
        for name, value in row.values.items() or [("", 1.0)]
    ]
    table = pd.DataFrame(cells).dropna(axis=1, how="all")
    return table.drop(columns="value") if "value" in table and (table["value"] == 1).all() else table


def held_out(
    predictions: Predictions, answers: Answers, groups: Mapping[str, str | None], places: Mapping[str, int]
) -> pd.DataFrame:
    """A row for each clip, or for each frame that the model saw. `places` are the clips' in X, where it had any."""
    task = answers.task
    paths = pd.Series(np.repeat([clip.path for clip in predictions.clips], predictions.lengths))
    split_names = [focal.split_name(clip.path) for clip in predictions.clips]
    files, subjects = (np.repeat(each, predictions.lengths) for each in zip(*split_names))
    about = {"clip": paths.map(places), "path": files, "subject": subjects, "group": paths.map(groups)}
    if frames := [clip.frames for clip in predictions.clips if clip.frames]:
        about["frame"] = np.concatenate([each.numbers for each in frames])
        about["time"] = np.concatenate([each.numbers * np.nan if each.times is None else each.times for each in frames])
    rows = predictions.answers
    predicted = answers.decided(rows, predictions.cross_fitted(task).present(rows, predictions.clips))
    targets = one_hot(predictions.targets, len(task.names))
    names = [task.names[place] for place in answers.order]
    if predicted.ndim == 1:
        said = {"label": answers.decided(targets), "predicted": predicted}
    else:
        said = {f"true({name})": column for name, column in zip(names, targets.T[answers.order])}
        said |= {f"predicted({name})": column for name, column in zip(names, predicted.T)}
    if not task.takes.numbers:
        said |= {f"p({label})": each for label, each in zip(answers.classes, answers.probabilities(rows).T)}
    table = pd.concat([pd.DataFrame(about).dropna(axis=1, how="all"), pd.DataFrame(said)], axis=1)
    return table.sort_values("clip", kind="stable", ignore_index=True) if "clip" in table else table
