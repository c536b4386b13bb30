import shlex
from argparse import Namespace
from typing import TYPE_CHECKING

from jaxtd.cli import inputs
from jaxtd.cli.arguments import Parser, config_of, overrides
from jaxtd.cli.printing import print_result
from jaxtd.config import planning, settings
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.runtime.terminal import say

if TYPE_CHECKING:
    from jaxtd.diagnostics.inspect_data import Events, Facts
    from jaxtd.selection.job import Job


def declare(parser: Parser) -> None:
    parser.add_input("path", "PATH", "anything that data.path takes", files=inputs.of_run)
    parser.add_output("--sheet", "PNG", "write a picture of clips as the model sees them in training")
    parser.add_output(
        "--picture", "PNG", "write a picture of the frames around each label's spans, and of each recording's timeline"
    )
    parser.add_config()
    parser.usage = "jaxtd inspect PATH [--sheet PNG] [--picture PNG] [--config FILE|PRESET] [--section.field VALUE ...]"


def run(arguments: Namespace) -> None:
    # Looking at data should not fill a disk, unless asked to.
    config = config_of(arguments)
    cache = config.data.cache if "data.cache" in settings.given(config) else "off"
    config = planning.with_given(config, {"data.cache": cache, "data.path": arguments.path})
    arguments.outputs.protect(inputs.of_settings(config))
    from jaxtd import tasks
    from jaxtd.diagnostics.inspect_data import AS_TRACKS, DataInspector
    from jaxtd.reports.label_picture import encoded

    job = None if arguments.config else _job(overrides(arguments) | {"data.path": arguments.path})
    if job and job.shape is None:
        config = planning.with_settled(config, AS_TRACKS)
    if job and not job.per_frame and not tasks.label_type(job.shared).is_one_class:
        config = planning.with_settled(config, tasks.label_type(job.shared).settings)
    has_task = arguments.config or overrides(arguments).keys() & {"task.kind", "task.per_frame"}
    inspector = DataInspector(settings.anchor(config), may_detect=not has_task, labels=job.labels if job else None)
    inspector.look_for_leaks()
    facts = inspector.facts()
    drawings = ((arguments.sheet, inspector.contact_sheet), (arguments.picture, inspector.label_picture))
    pictures = {path: encoded(draw(), path.suffix) for path, draw in drawings if path and facts["clips"]}
    arguments.outputs.write_together(pictures)
    for path in pictures:
        say(f"Wrote {path}")
    picture = {"picture": str(arguments.picture)} if arguments.picture and facts["clips"] else {}
    plan = _plan(job, arguments.path) if job and facts["clips"] else []
    lines = [f"{'' if n else 'plan':11}{line}" for n, line in enumerate(plan)]
    print_result(arguments, {**facts, **picture, "plan": plan}, "\n".join([_in_words(facts, inspector.frames), *lines]))
    if not facts["clips"]:
        fix = "If a list names them, point --data.root at the videos' folder."
        raise JaxtdError(f"No clip is usable. {fix if inspector.are_all_missing else 'See the problems.'}")


def _job(given: dict[str, str]) -> "Job | None":
    """How `train` would take the data without a config."""
    from jaxtd.selection import job

    try:
        return job.read(given)
    except JaxtdError:  # The facts say why.
        return None


def _plan(job: "Job", path: str) -> list[str]:
    from jaxtd.selection import recipes

    try:
        names = [recipe.name for recipe in recipes.for_job(job)[0]]
    except JaxtdError:  # The facts say why.
        return []
    return [*job.in_words(), f"`jaxtd train --data.path {shlex.quote(path)}` tries {some(names, 9)}."]


def _events_in_words(events: "Events | None", preset: str) -> str:
    if not events:
        return ""
    counts = some([f"{name} ({count:,})" for name, count in events["counts"].items()], 30) or "values"
    unknown = f"; {events['unknown']:.0%} of the frames are unknown" if events["unknown"] else ""
    return (
        f"{counts} in {counted(events['recordings'], 'recording')}{unknown}\n"
        f"{'':11}To label every frame with a recipe of your choice: --config {preset} {events['settings']}"
    )


def _in_words(facts: "Facts", frames: int) -> str:
    def listed(counts: dict[str, int], most: int) -> str:
        return some([f"{name} ({count:,})" for name, count in counts.items()], most)

    def spread(of: dict[str, float] | None) -> str:
        return "{min:g} to {max:g}, median {median:g}".format(**{k: round(v, 2) for k, v in of.items()}) if of else ""

    padded = f"; {facts['padded']:,} have under {frames} and are padded" if facts["padded"] else ""
    problems = facts["problems"]
    duplicates = facts["duplicates"]
    rows = {
        "clips": (
            f"{facts['clips']:,} usable of {facts['clips'] + len(problems):,}, "
            + (
                f"in {counted(facts['groups'], 'group')}"
                if facts["groups"] < facts["clips"]
                else "with no groups given"
            )
        ),
        "columns": ", ".join(f"{name} ({role or 'ignored'})" for name, role in facts["columns"].items()),
        "classes": listed(facts["classes"] or facts["listed"], 30),
        "targets": "; ".join(f"{name} {spread(each)}" for name, each in facts["targets"].items()),
        "events": _events_in_words(facts["events"], "tracks" if facts["channels"] else "events"),
        "splits": listed(facts["splits"], 3) or "none given",
        "frames": spread(facts["frames"]) + padded,
        "seconds": spread(facts["seconds"]),
        "sizes": listed(facts["sizes"], 5),
        "channels": some(facts["channels"], 12),
        "duplicates": f"{len(duplicates):,}" + "".join(f"\n  {' = '.join(names)}" for names in duplicates[:20]),
        "problems": f"{len(problems):,}" + "".join(f"\n  {p['path']}: {p['reason']}" for p in problems[:20]),
    }
    rows["training"] = f"would stop: {facts['refusal']}" if facts["refusal"] and facts["clips"] else ""
    more = ["--json names them all."] if max(len(problems), len(duplicates)) > 20 else []
    return "\n".join([*(f"{name:11}{text}" for name, text in rows.items() if text), *more])
