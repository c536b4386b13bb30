from argparse import Namespace

from jaxtd.cli.arguments import Parser, config_of
from jaxtd.cli.printing import print_result
from jaxtd.config import settings
from jaxtd.errors import JaxtdError, counted


def declare(parser: Parser) -> None:
    parser.add_config()


def run(arguments: Namespace) -> None:
    config = settings.anchor(config_of(arguments))
    data = config.data
    if data.path is None or data.cache == "off":
        raise JaxtdError("There is nothing to prepare. Give --data.path, and a --data.cache other than off.")
    from jaxtd.data import dataset, examining
    from jaxtd.data.cache.frames import FrameCache

    config, listing = dataset.listed(config)
    cache = FrameCache(config)
    usable, problems = examining.examine(listing, cache)
    examining.report(problems, len(usable), data)
    facts = {
        "clips": len(usable),
        "cache": str(cache.folder),
        "problems": [problem._asdict() for problem in problems],
    }
    print_result(
        arguments,
        facts,
        f"Ready in {cache.folder}: {counted(len(usable), 'clip')}. Left out: {len(problems):,}.",
    )
