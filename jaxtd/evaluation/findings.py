"""Reasons to doubt a score. Each gives its evidence and what to change, or None."""

from collections.abc import Callable, Mapping, Sequence

from jaxtd.annotations.metrics import runs
from jaxtd.data.examples import Example, rows
from jaxtd.errors import some
from jaxtd.evaluation.baselines import gain_over_baseline
from jaxtd.reports.learning import SPLITS, Estimate, Finding, FindingKind
from jaxtd.tasks.task import Task

LEAST_LEARNT = 1 / 3  # of the way from the majority's score to a perfect one
LEAST_OVERFIT = 0.15  # by which training scores higher
RARE_SHARE = 1 / 5  # A rare label has at most this share of the commonest's examples.
RARE_COUNT = 100  # It also has fewer than this.


def gap(task: Task, scores: Mapping[str, Estimate], leaks: bool) -> Finding | None:
    val = scores.get("val")
    test = scores.get("test")
    if not (val and test and (_is_above(val, test) or _is_above(test, val))):
        return None
    clips = f"{task.metric.noun}s"
    if _is_above(test, val):
        advice = (
            f"The test {clips} are the easier, so their score may not hold elsewhere. Score more, with --data.folds."
        )
    elif leaks:
        advice = "Believe the lower, and mend the leak before choosing settings by validation."
    else:
        advice = (
            f"Believe the lower: the test {clips} differ from training in a way that the validation {clips} do not. "
            "Hold out whole recordings, days or subjects, with a `group` column or --data.group_pattern."
        )
    return Finding(
        FindingKind.GAP,
        f"{task.metric.title} is {val.score_in_words(task)} on validation and {test.score_in_words(task)} on test, "
        f"which is more than noise. {advice}",
    )


def chance(task: Task, scores: Mapping[str, Estimate]) -> Finding | None:
    """A good score on too few clips is left to its wide interval."""
    for split, held in reversed(list(scores.items())):
        majority = held.baselines.majority
        interval = held.interval
        if (
            majority is None
            or not interval
            or interval.low > majority
            or gain_over_baseline(held.score, majority) >= LEAST_LEARNT
        ):
            continue
        return Finding(
            FindingKind.CHANCE,
            f"{SPLITS[split]} {task.metric.title} {held.score_in_words(task)} "
            f"{'is below' if interval.high < majority else 'cannot be told from'} the {majority:{task.metric.spec}} "
            f"of always giving the {task.metric.baseline}. Check the labels with `jaxtd inspect --sheet`, and compare "
            "other recipes and settings with `jaxtd sweep`.",
        )
    return None


def overfit(task: Task, scores: Mapping[str, Estimate], on_training: Callable[[], Estimate | None]) -> Finding | None:
    """Training clips are scored only if that could matter."""
    split, held = next(iter(scores.items()), ("", None))
    if not held or held.score is None or held.score > 1 - LEAST_OVERFIT:
        return None
    trained = on_training()
    if not trained or not _is_above(trained, held) or (trained.score or 0) < held.score + LEAST_OVERFIT:
        return None
    return Finding(
        FindingKind.OVERFIT,
        f"{task.metric.title} is {trained.score_in_words(task)} on {trained.clips_in_words(task)} from training, but "
        f"{held.score_in_words(task)} on {SPLITS[split]}. More recordings help most. Otherwise raise "
        "--model.dropout or --optim.weight_decay, or stop sooner with --train.epochs or --train.patience.",
    )


def rare_class(task: Task, parts: Mapping[str, Sequence[Example]]) -> Finding | None:
    counts = _occurrences(task, parts["train"])
    most = max(counts.values(), default=0)
    rare = sorted((n, name) for name, n in counts.items() if n <= RARE_SHARE * most and n < RARE_COUNT)
    if not (rare and most):
        return None
    weighted = task.config.train.class_weights != "none"
    return Finding(
        FindingKind.RARE_CLASS,
        f"training has few examples of {some([f'{name} ({n})' for n, name in rare])}, against {most:,} of "
        f"{max(counts, key=counts.__getitem__)}. The overall score can hide how they fare, so read each one's own. "
        f"Label more of them{'' if weighted else ', or set --train.class_weights balanced'}.",
    )


def _occurrences(task: Task, examples: Sequence[Example]) -> dict[str, int]:
    """How many clips, or events, each label has."""
    targets = rows(examples)
    present = {task.names[k]: targets == k if targets.ndim == 1 else targets[:, k] > 0.5 for k in task.labels}
    return {name: len(runs(row)) if examples[0].frames else int(row.sum()) for name, row in present.items()}


def _is_above(one: Estimate, other: Estimate) -> bool:
    return bool(one.interval and other.interval and one.interval.low > other.interval.high)
