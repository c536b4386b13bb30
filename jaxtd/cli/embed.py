import io
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.cli import clips
from jaxtd.cli.arguments import Parser, answer
from jaxtd.errors import BadClip, JaxtdError, counted
from jaxtd.runs import fileio
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import progress

if TYPE_CHECKING:
    import numpy as np

    from jaxtd.inference.network import Network
    from jaxtd.media.timeline import Media

FORMAT = 1


def declare(parser: Parser) -> None:
    clips.declare(parser)
    parser.add_argument("--out", type=Path, default=Path("features.npz"), metavar="NPZ", help="[features.npz]")


def run(arguments: Namespace) -> None:
    import numpy as np

    if arguments.out.suffix.lower() != ".npz":
        raise JaxtdError(f"--out is {arguments.out}, but must name an .npz file.")
    if arguments.out.exists() and not _holds_features(arguments.out):
        raise JaxtdError(f"{arguments.out} exists, and holds something other than features. Choose another --out.")
    found = list(clips.found_in(arguments))
    network, failures = clips.network_of(arguments), clips.Failures(len(found))
    names, rows = [], []
    with startup.explaining_failures(), progress("clips", len(found)) as update:
        for done, (media, result) in enumerate(zip(found, _embedded(network, found)), 1):
            if isinstance(result, BadClip):
                failures.add(result)
            else:
                names.append(media.name)
                rows.append(result)
            update(done)
    if rows:
        features, packed = np.concatenate(rows), io.BytesIO()
        arrays = {"format": np.array(FORMAT), "features": features, "paths": np.repeat(names, list(map(len, rows)))}
        if network.per_frame:
            arrays["frames"] = np.concatenate([np.arange(len(some)) for some in rows])
        np.savez(packed, **arrays)  # type: ignore[arg-type]
        fileio.write_whole(arguments.out, packed.getvalue())
        answer(
            arguments,
            {"path": str(arguments.out), "clips": len(names), "shape": features.shape},
            f"Wrote the features of {counted(len(names), 'clip')} to {arguments.out}, with shape {features.shape}.",
        )
    failures.check()


def _holds_features(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"features.npy", "paths.npy", "format.npy"} <= set(archive.namelist())


def _embedded(network: "Network", found: list["Media"]) -> "Iterator[np.ndarray | BadClip]":
    """Each clip's rows."""
    from jaxtd.inference import batches, timelines
    from jaxtd.inference.recording import Recording

    if not network.per_frame:
        for result in batches.results(network, found, embed=True):
            yield result if isinstance(result, BadClip) else result.values[None]
        return
    for media in found:
        try:
            yield timelines.embeddings(network, Recording(network.record, media))
        except BadClip as error:
            yield error
