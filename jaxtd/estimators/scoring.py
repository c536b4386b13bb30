"""scikit-learn's default scores, for labels of frames and sets of labels too. What y leaves unknown does not count."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import metrics

from jaxtd.annotations.formats.python_values import Label
from jaxtd.annotations.tables import cells
from jaxtd.estimators.labels import Answers
from jaxtd.tasks.results import Scores


def score(
    labels: list[Label], predicted: np.ndarray | list[np.ndarray], answers: Answers, weights: ArrayLike | None
) -> float:
    are_frames = isinstance(predicted, list)
    if are_frames:
        true = [_rows(label, answers)[: len(frames)] for label, frames in zip(labels, predicted)]
        said = np.concatenate([frames[: len(rows)] for frames, rows in zip(predicted, true)])
        weights = None if weights is None else np.repeat(weights, list(map(len, true)))
        rows = np.concatenate(true)
    else:
        rows = _rows(labels, answers)
        said = np.asarray(predicted)
    said = said.reshape(rows.shape)
    each = np.ones(len(rows)) if weights is None else np.asarray(weights)
    is_known = ~pd.isna(rows)
    if answers.task.takes.numbers:
        is_known &= ~np.isnan(said)
        columns = zip(rows.T, said.T, is_known.T)
        return float(
            np.mean([metrics.r2_score(a[known], b[known], sample_weight=each[known]) for a, b, known in columns])
        )
    if are_frames:
        is_known &= ~np.isin(rows, [value for value in pd.unique(rows.ravel()) if _is_unknown(value)])
    return float(np.average(((rows == said) | ~is_known).all(1), weights=each * is_known.any(1)))


def _rows(labels: Label, answers: Answers) -> np.ndarray:
    """Of the clips, or of one clip's frames, with the columns that `predict` gives."""
    names = [answers.task.names[place] for place in answers.order]
    rows = pd.DataFrame(labels).to_dict("records") if isinstance(labels, Mapping) else list(labels)  # type: ignore[arg-type]
    if isinstance(rows[0], Mapping):
        rows = pd.DataFrame(rows).rename(columns=str)[names].to_numpy()
    elif answers.task.takes.several and not answers.form.has_columns:
        sets = [set(row) if isinstance(row, Iterable) and not isinstance(row, str) else {row} for row in rows]
        rows = [[label in present for label in answers.classes] for present in sets]
    return np.array(rows, float if answers.task.takes.numbers else object).reshape(len(rows), -1)


def _is_unknown(label: object) -> bool:
    return label == -1 or (isinstance(label, str) and cells.is_unlabelled(label))


def headline(scores: Scores) -> float:
    """Of an evaluation. For several labels, that is the mean average precision."""
    key = next(key for key in ("accuracy", "frame_accuracy", "mean_r2", "map") if hasattr(scores, key))
    return np.nan if (value := getattr(scores, key)) is None else value
