from argparse import Namespace

from jaxtd.cli.arguments import Parser, answer, config_of


def declare(parser: Parser) -> None:
    parser.add_config(required=True)
    parser.add_argument("--workdir", metavar="RUN", help="the run's directory [runs/CONFIG-HASH]")
    parser.add_argument("--init", metavar="RUN", help="start from this run's model")
    parser.add_trust()


def run(arguments: Namespace) -> None:
    config = config_of(arguments)
    from jaxtd.training.names import check_names

    check_names(config)
    from jaxtd.runtime import startup
    from jaxtd.training.plan import make_plan
    from jaxtd.training.train import fit_since

    with startup.explaining_failures():
        plan = make_plan(config, None, arguments.init, arguments.trust_code)
        summary = fit_since(arguments.started, plan, arguments.workdir)
    answer(arguments, summary, "")
