import contextlib
from argparse import Namespace
from typing import TYPE_CHECKING

from jaxtd.cli import inputs
from jaxtd.cli.arguments import Parser, config_of, overrides, writing_into
from jaxtd.cli.printing import print_result
from jaxtd.config import settings
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError
from jaxtd.runtime.terminal import say

if TYPE_CHECKING:
    from jaxtd.reports.summary import SummaryDict
    from jaxtd.runs.directory import Run


def declare(parser: Parser) -> None:
    parser.add_config()
    parser.add_argument(
        "--minutes", type=float, metavar="M", help="without --config: the time to choose and train in [10]"
    )
    parser.add_output("--workdir", "RUN", "the folder for the results [one under runs/]", is_file=False)
    parser.add_input(
        "--init", "RUN", "go on from this run's model, and without --config, its settings", files=inputs.of_run
    )
    parser.add_trust()
    parser.usage = (
        "jaxtd train --data.path DATA [--minutes M | --config FILE|PRESET | --init RUN] [--section.field VALUE ...]"
    )


def run(arguments: Namespace) -> None:
    config = config_of(arguments) if arguments.config else settings.to_config(overrides(arguments))
    from jaxtd.training.names import check_names

    check_names(config)
    print_result(
        arguments, _fit(arguments, config) if arguments.config or arguments.init else _search(arguments, config), ""
    )


def _named_run(arguments: Namespace, config: Config) -> "Run | None":
    from jaxtd.runs.directory import Run

    if not arguments.workdir:
        return None
    named = Run(arguments.workdir)
    if named.file:
        named.check_writable()
    made = named.for_corrections(config.data.corrections)
    if made is not named:
        say(f"{named} stays as it is. The model that learns from these corrections is {made}.")
    return made


def _fit(arguments: Namespace, config: Config) -> "SummaryDict":
    if arguments.minutes is not None:
        raise JaxtdError(
            "--minutes bounds the search for a recipe, and --config or --init gives one. Keep one of them."
        )
    from jaxtd.runs.directory import Run
    from jaxtd.runtime import startup
    from jaxtd.training import going_on
    from jaxtd.training.plan import default_run, make_plan
    from jaxtd.training.train import fit_since

    with startup.explaining_failures():
        if not arguments.config:
            config = going_on.config_of(Run(arguments.init), overrides(arguments), arguments.trust_code)
        plan = make_plan(config, None, arguments.init, arguments.trust_code)
        made = _named_run(arguments, config) or default_run(plan)
        with writing_into(arguments, made.ledger(), made.results if plan.devices.is_first else []):
            return fit_since(arguments.started, plan, made.path)


def _search(arguments: Namespace, config: Config) -> "SummaryDict":
    if not config.data.path:
        raise JaxtdError("Give your data as --data.path, or try the demonstration with --config vgg_gru.")
    if config.devices.coordinator or config.model.ensemble:
        raise JaxtdError("model.ensemble and devices.coordinator need a --config.")
    from jaxtd.selection import job, search

    if arguments.minutes is not None and not 0 < arguments.minutes <= job.MOST_MINUTES:
        raise JaxtdError(f"--minutes is {arguments.minutes:g}, but must be above 0, and at most {job.MOST_MINUTES:,}.")
    made = _named_run(arguments, config)
    workdir = str(made.path) if made else None
    with contextlib.ExitStack() as stack:
        if made:
            stack.enter_context(writing_into(arguments, made.ledger(), [*made.results, made.chosen_config]))
        minutes = arguments.minutes or job.MINUTES
        return search.search(overrides(arguments), minutes, workdir, arguments.started).to_json()
