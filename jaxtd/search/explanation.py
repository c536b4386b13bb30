"""What the search says of itself, in a few plain lines, and the winner as a config file."""

from collections.abc import Sequence

from jaxtd.config import settings
from jaxtd.config.schema import Config
from jaxtd.errors import counted
from jaxtd.evaluation import calibration, intervals
from jaxtd.reports.learning import Estimate, interval_in_words, known
from jaxtd.runs.fileio import JsonObject
from jaxtd.runtime.terminal import shown
from jaxtd.search.choosing import Candidate, Option
from jaxtd.search.folds import Folds

# These would otherwise be chosen from the data again.
_ALWAYS = ("task.per_frame", "data.fps", "data.frames", "data.min_fps", "data.size", "model.readout")


def config_file(config: Config) -> str:
    own = {
        key: value
        for key, value in settings.flatten(config).items()
        if (value != settings.FIELDS[key].default or key in _ALWAYS) and not key.startswith("devices.")
    }
    lines = "".join(f"    {key!r}: {value!r},\n" for key, value in own.items())
    return (
        '"""The settings that jaxtd chose. `jaxtd train --config` with this file trains the same model again."""\n\n'
        f"from jaxtd import Config, load_config\n\nSETTINGS = {{\n{lines}}}\n\n\n"
        'def get_config() -> Config:\n    return load_config("vgg_gru", SETTINGS)\n'
    )


def tried(candidates: Sequence[Candidate], winner: Option, drawn: Folds) -> list[JsonObject]:
    rows, task = [], winner.tuned()
    for each in candidates:
        alone = Option.of([each], sorted(each.runs), drawn) if each.runs else None
        outcome = "chosen" if any(each is member for member in winner.members) else each.outcome or "not chosen"
        rows.append(
            {
                "name": each.recipe.name,
                "about": each.recipe.about,
                "folds": len(each.runs),
                "score": alone and known(alone.found.metric(task)),
                "loss": alone and alone.loss,
                "outcome": outcome,
            }
        )
    return rows


def lines(rows: Sequence[JsonObject], winner: Option, drawn: Folds, expected: Estimate, gain: float) -> list[str]:
    (_, title, spec, *_), done = winner.task.metric, min(len(member.runs) for member in winner.members)
    folds = counted(drawn.count, "fold") if done == drawn.count else f"{done} of {drawn.count} folds"
    found = [f"Recipes were tried on {folds}, in which {drawn.basis}."]
    for row in rows:
        scores = f"{title} {shown(row['score'], spec)}, loss {shown(row['loss'], '.3f')}; " if row["folds"] else ""
        fewer = f"on {counted(row['folds'], 'fold')}, " if 0 < row["folds"] < done else ""
        found.append(f"  {row['about']}: {fewer}{scores}{row['outcome']}")
    names = [member.recipe.name for member in winner.members]
    who = f"The mean of {', '.join(names[:-1])} and {names[-1]}" if names[1:] else f"The recipe {names[0]}"
    found.append(f"{who} won, with the lowest loss on clips that it had not seen: {winner.loss:.3f}.")
    picked = f" It scored {shown((expected.score or 0) + gain, spec)}, of which picking the best adds {gain:{spec}}."
    found.append(
        f"On new data, expect {title} {shown(expected.score, spec)}, with a 95% interval of "
        f"{interval_in_words(expected.interval, spec)}.{picked if gain >= 0.0005 else ''} That is from "
        f"{expected.clips_in_words()}; {expected.baselines_in_words(winner.task)}."
    )
    return found


def learning_curve(winner: Option, leader: Candidate, half: Candidate, drawn: Folds) -> str:
    """The leading recipe against itself on half of the clips, scored on the same ones."""
    if not half.runs:
        return "There was no time, or too little data, to see whether more labels would help."
    task, (less, more) = winner.tuned(), (Option.of([e], sorted(half.runs), drawn) for e in (half, leader))
    ends = more.found.lengths.cumsum() - 1
    gains = (calibration.losses(task, less.found) - calibration.losses(task, more.found)).cumsum()[ends]
    gains[1:] -= gains[:-1].copy()
    interval = intervals.jackknife(lambda places: float(gains[places].mean()), more.found.groups).interval()
    before, after = (option.found.metric(task) for option in (less, more))
    if more.gain < 0.02:
        advice = "Neither beats guessing, so check the labels before adding more."
    elif after - before >= 0.01 and interval and interval.low > 0:
        advice = "More labels would likely help."
    elif after - before >= 0.01:
        advice = "More labels may help, though that gain is within noise."
    else:
        advice = "More labels of the same kind are unlikely to help much."
    spec, name = task.metric.spec, leader.recipe.name
    return (
        f"With half of the training clips {name} scores {shown(known(before), spec)}, and with all of them "
        f"{shown(known(after), spec)}, on {counted(len(half.runs), 'fold')}. {advice}"
    )
