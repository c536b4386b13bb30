from argparse import Namespace

from jaxtd.cli.arguments import Parser, answer, config_of, overrides
from jaxtd.config import settings
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError
from jaxtd.runs.fileio import JsonObject


def declare(parser: Parser) -> None:
    parser.add_config()
    parser.add_argument(
        "--minutes", type=float, metavar="M", help="without --config: the time to choose and train in [10]"
    )
    parser.add_argument("--workdir", metavar="RUN", help="the run's directory [runs/CONFIG-HASH]")
    parser.add_argument("--init", metavar="RUN", help="with --config: start from this run's model")
    parser.add_trust()
    parser.usage = (
        "jaxtd train --data.path DATA [--minutes M | --config FILE|PRESET] [options] [--section.field VALUE ...]"
    )


def run(arguments: Namespace) -> None:
    config = config_of(arguments) if arguments.config else settings.override(Config(), overrides(arguments))
    from jaxtd.training.names import check_names

    check_names(config)
    answer(arguments, _fit(arguments, config) if arguments.config else _search(arguments, config), "")


def _fit(arguments: Namespace, config: Config) -> JsonObject:
    if arguments.minutes is not None:
        raise JaxtdError("--minutes bounds the search for a recipe, and --config gives one. Keep one of them.")
    from jaxtd.runtime import startup
    from jaxtd.training.plan import make_plan
    from jaxtd.training.train import fit_since

    with startup.explaining_failures():
        plan = make_plan(config, None, arguments.init, arguments.trust_code)
        return fit_since(arguments.started, plan, arguments.workdir)


def _search(arguments: Namespace, config: Config) -> JsonObject:
    if not config.data.path:
        raise JaxtdError("Give your data as --data.path, or try the demonstration with --config vgg_gru.")
    if arguments.init or config.devices.coordinator or config.model.ensemble:
        raise JaxtdError("--init, model.ensemble and devices.coordinator need a --config.")
    if arguments.minutes is not None and not 0 < arguments.minutes <= 100_000:
        raise JaxtdError(f"--minutes is {arguments.minutes:g}, but must be above 0, and at most 100,000.")
    from jaxtd.search import job, search

    return search.search(overrides(arguments), arguments.minutes or job.MINUTES, arguments.workdir, arguments.started)
