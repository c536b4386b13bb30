"""What the search says of itself, in a few plain lines, and the winner as a config file."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxtd import tasks
from jaxtd.config import custom, planning, settings
from jaxtd.errors import counted
from jaxtd.evaluation import calibration, intervals
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports.choice import Choice, Tried
from jaxtd.reports.learning import known
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import shown
from jaxtd.selection.leaderboard import Entry, Leaderboard, Outcome
from jaxtd.tasks.frames_to_events import TRANSITIONS
from jaxtd.tasks.task import Task
from jaxtd.training.held_out import HeldOut

LEAST_GAIN = 0.1  # of the way from guessing to a perfect score
DISAGREEMENT = 0.1  # between two scores, from which it is worth a sentence
# These would otherwise be chosen from the data again.
_ALWAYS = (
    "task.per_frame",
    "data.fps",
    "data.frames",
    "data.min_fps",
    "data.size",
    "model.readout",
    "train.batch_size",
)


def config_file(record: Record, run: Run) -> str:
    """What was defined in a Python session is named by the run's copy. No run copies a metric, so that is left out."""
    of_session = {key: name for key, name in custom.used(record.config).items() if custom.is_of_session(name)}
    metrics = {
        name: each for name, each in (record.config.train.metrics or {}).items() if not custom.is_of_session(each)
    }
    config = planning.with_settled(record.config, run.copies_of(of_session))
    values = settings.flatten(config) | {"train.metrics": metrics or None}
    if tasks.of(record).decoder:
        rules = {name: rule for name, rule in record.learnt.items() if name != TRANSITIONS}
        values["task.decoding"] = settings.convert("task.decoding", rules or None)
    own = {
        key: value
        for key, value in values.items()
        if (value != settings.DEFAULTS[key] or key in _ALWAYS) and key not in settings.DEVICES
    }
    lines = "".join(f"    {key!r}: {value!r},\n" for key, value in own.items())
    return (
        '"""The settings that jaxtd chose. `jaxtd train --config` with this file trains the same model again."""\n\n'
        f"from jaxtd import Config, load_config\n\nSETTINGS = {{\n{lines}}}\n\n\n"
        'def get_config() -> Config:\n    return load_config("vgg_gru", SETTINGS)\n'
    )


def so_far(board: Leaderboard, task: Task, out_of_fold: Predictions | None) -> str:
    if not out_of_fold:
        return f"There is a model, from {_names(board)}."
    score = f"{task.metric.title} {shown(known(HeldOut.over_folds(out_of_fold, task).score), task.metric.spec)}"
    if len(board.eligible) == 1:
        return f"The best model so far has {score} over the folds, from {_names(board)}."
    choice = f"Choosing among {len(board.eligible)} recipes anew for each fold"
    return f"The best model so far is from {_names(board)}. {choice} gives {score}."


def of(board: Leaderboard, task: Task, notes: Sequence[str]) -> Choice:
    folds = board.validator.folds
    chosen = [entry.recipe.name for entry, _ in board.chosen]
    if folds.count < 2:
        about = board.chosen[0][0].recipe.about
        reason = f"Nothing can be held out, since {folds.basis}. So the model is {about}, and has no score."
        return Choice([reason, *notes], [], chosen)
    tried = [_tried(entry, board, task, entry.recipe.name in chosen) for entry in board.entries]
    began = "Recipes were tried" if len(board.finished) > 1 else "One recipe was scored"
    lines = [f"{began} on {counted(folds.count, 'fold')}, in which {folds.basis}."]
    for row in tried:
        figures = f"{task.metric.title} {shown(row.score, task.metric.spec)}, loss {shown(row.loss, '.3f')}; "
        lines.append(f"  {row.about}: {figures if row.folds else ''}{row.outcome}")
    if len(board.finished) > 1:
        lines.append(
            f"The least squared error on {task.metric.noun}s that no model had seen came from {_names(board)}."
        )
    scores = {row.name: np.nan if row.score is None else row.score for row in tried}
    lines += [*_other_scenery(board, task, scores), *_learning_curve(board, task, scores), *notes]
    return Choice(lines, tried, chosen, folds.basis)


def _names(board: Leaderboard) -> str:
    if len(board.chosen) == 1:
        return f"the recipe {board.chosen[0][0].recipe.name}"
    *first, last = (f"{entry.recipe.name} ({share.mean():.0%})" for entry, share in board.chosen)
    return f"a blend of {', '.join(first)} and {last}"


def _tried(entry: Entry, board: Leaderboard, task: Task, is_chosen: bool) -> Tried:
    recipe = entry.recipe
    unchosen = Outcome.KNOWS_SCENES if board.knows_scenes(entry) else entry.outcome
    chosen = Outcome.CHOSEN if len(board.finished) > 1 else Outcome.ALONE
    outcome = f"{chosen if is_chosen else unchosen}{': ' if entry.reason else ''}{entry.reason}"
    if entry.validated.out_of_fold is None:
        return Tried(recipe.name, recipe.about, 0, None, None, outcome, recipe.paper)
    alone = _alone(board, task, entry.validated.out_of_fold)
    loss = calibration.loss(task, alone.predictions.predicted, alone.predictions.targets)
    folds = board.validator.folds.count
    return Tried(recipe.name, recipe.about, folds, known(alone.score), loss, outcome, recipe.paper)


def _alone(board: Leaderboard, task: Task, predicted: np.ndarray) -> HeldOut:
    """With its own temperature and decoding, which no clip has chosen for itself."""
    return HeldOut.over_folds(board.blend_over_folds([predicted]), task)


def _other_scenery(board: Leaderboard, task: Task, scores: Mapping[str, float]) -> list[str]:
    """Where the two ways of folding disagree on the leading recipe."""
    leader = next((entry for entry, _ in board.chosen if entry.validated.elsewhere is not None), None)
    if not leader or leader.validated.elsewhere is None:
        return []
    strict = _alone(board, task, leader.validated.elsewhere).score
    if not scores[leader.recipe.name] - strict >= DISAGREEMENT:
        return []
    return [
        f"With whole kinds of scenery held out, {leader.recipe.name} scores {shown(strict, task.metric.spec)}. So "
        "expect less in new places. A `group` column that names each clip's scene or subject would say how much."
    ]


def _learning_curve(board: Leaderboard, task: Task, scores: Mapping[str, float]) -> list[str]:
    """The best solved recipe against itself on half of the clips, scored on the same ones."""
    labels = board.validator.labels
    curves = [
        (entry.recipe.name, entry.validated.halved, entry.validated.out_of_fold)
        for entry in board.eligible
        if entry.validated.halved is not None and entry.validated.out_of_fold is not None
    ]
    if not curves:
        return []
    name, less, more = min(curves, key=lambda curve: calibration.loss(task, curve[2], labels.targets))
    by_row = calibration.losses(task, less, labels.targets) - calibration.losses(task, more, labels.targets)
    gains = np.add.reduceat(by_row, labels.lengths.cumsum() - labels.lengths)
    interval = intervals.jackknife(lambda places: float(gains[places].mean()), labels.groups).interval()
    before = _alone(board, task, less).score
    after = scores[name]
    if board.gain(more) < LEAST_GAIN:
        advice = "Neither beats guessing, so that says nothing of more labels."
    elif after - before >= 0.01 and interval and interval.low > 0:
        advice = "More labels would likely help."
    elif after - before >= 0.01:
        advice = "More labels may help, though that gain is within noise."
    else:
        advice = "More labels of the same kind are unlikely to help much."
    half, whole = (shown(known(score), task.metric.spec) for score in (before, after))
    clips = f"{task.metric.noun}s"
    return [f"With half of the training {clips} {name} scores {half}, and with all of them {whole}. {advice}"]
