from argparse import Namespace

from jaxtd.cli.arguments import Parser, answer, config_of
from jaxtd.config import settings
from jaxtd.errors import JaxtdError
from jaxtd.runtime.terminal import amount

_KINDS = ("frames", "features", "compiled")


def declare(parser: Parser) -> None:
    parser.add_argument(
        "--prune", action="store_true", help="remove what is long unused, or made from files that changed or went"
    )
    parser.add_argument("--clear", action="store_true", help="remove all that jaxtd has put there")
    parser.add_input("--config", "FILE|PRESET", "a config that names the cache")
    parser.add_settings(["data.cache"])


def run(arguments: Namespace) -> None:
    from jaxtd.data.cache import pruning
    from jaxtd.data.cache.frames import folder_of

    folder = folder_of(settings.anchor(config_of(arguments)).data)
    if folder is None:
        raise JaxtdError("data.cache is off. Give --data.cache auto, or a folder.")
    removing = arguments.prune or arguments.clear
    removed = pruning.remove(folder, everything=arguments.clear) if removing else []
    held = pruning.contents(folder)

    def count(files: list[pruning.File]) -> dict[str, int]:
        return {"bytes": sum(file.size for file in files), "entries": sum(file.kind in _KINDS for file in files)}

    kinds = {kind: count([file for file in held if file.kind == kind]) for kind in _KINDS}
    total, freed, prunable = count(held), count(removed), count(pruning.stale(held))
    rows = kinds | {"in all": total} | ({"removed": freed} if removing else {"to prune": prunable})
    lines = [f"  {name:9}{row['entries']:>10,} {amount(row['bytes']):>10}" for name, row in rows.items()]
    facts = {"folder": str(folder), **total, "kinds": kinds, "removed": freed, "prunable": prunable}
    answer(arguments, facts, "\n".join([str(folder), *lines]))
