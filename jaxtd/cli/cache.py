from argparse import Namespace
from typing import TYPE_CHECKING

from jaxtd.cli.arguments import Parser, config_of
from jaxtd.cli.printing import print_result
from jaxtd.config import settings
from jaxtd.errors import JaxtdError
from jaxtd.runtime.terminal import amount

if TYPE_CHECKING:
    from jaxtd.data.cache.layout import File

_KINDS = ("frames", "features", "compiled")


def declare(parser: Parser) -> None:
    parser.add_argument(
        "--prune",
        action="store_true",
        help="remove what is long unused, past the limit, or made from files that changed or went",
    )
    parser.add_argument("--clear", action="store_true", help="remove all that jaxtd has put there")
    parser.add_input("--config", "FILE|PRESET", "a config that names the cache")
    parser.add_settings(["data.cache"])


def run(arguments: Namespace) -> None:
    from jaxtd.data.cache import bound, pruning
    from jaxtd.data.cache.index import folder_of

    folder = folder_of(settings.anchor(config_of(arguments)).data)
    if folder is None:
        raise JaxtdError("data.cache is off. Give --data.cache auto, or a folder.")
    removing = arguments.prune or arguments.clear
    removed = pruning.remove(folder, everything=arguments.clear) if removing else []
    held = pruning.contents(folder)

    def count(files: list["File"]) -> dict[str, int]:
        return {"bytes": sum(file.size for file in files), "entries": sum(file.kind in _KINDS for file in files)}

    kinds = {kind: count([file for file in held if file.kind == kind]) for kind in _KINDS}
    total = count(held)
    freed = count(removed)
    prunable = count(pruning.prunable(folder, held))
    rows = kinds | {"in all": total} | ({"removed": freed} if removing else {"to prune": prunable})
    lines = [f"  {name:9}{row['entries']:>10,} {amount(row['bytes']):>10}" for name, row in rows.items()]
    limit = bound.limit(folder, total["bytes"])
    lines.append(
        f"It is kept within {bound.SHARE:.0%} of the disk's free space, counted with its own, which is now "
        f"{amount(limit)}. What has gone unused the longest is removed first."
    )
    facts = {"folder": str(folder), **total, "kinds": kinds, "removed": freed, "prunable": prunable}
    facts |= {"share": bound.SHARE, "limit": limit}
    print_result(arguments, facts, "\n".join([str(folder), *lines]))
