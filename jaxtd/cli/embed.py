import functools
import io
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.cli import clips
from jaxtd.cli.arguments import Parser
from jaxtd.cli.printing import print_result
from jaxtd.errors import BadClip, counted
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import progress

if TYPE_CHECKING:
    import numpy as np

    from jaxtd.inference.network import Network
    from jaxtd.media.timeline import Media

FORMAT = 1


def declare(parser: Parser) -> None:
    clips.declare(parser)
    parser.add_output("--out", "NPZ", "[features.npz]", suffixes=[".npz"], default="features.npz")


def run(arguments: Namespace) -> None:
    import numpy as np

    given = clips.given_in(arguments)
    network = clips.network_of(arguments)
    failures = clips.Failures(len(given))
    names: list[str] = []
    subjects: list[str] = []
    rows: list[np.ndarray] = []
    with startup.explaining_failures(), progress("clips", len(given)) as update:
        for done, (media, result) in enumerate(zip(given, _embedded(network, given)), 1):
            if isinstance(result, BadClip):
                failures.add(media, result)
            else:
                names += [media.name for _ in result]
                subjects += result.keys()
                rows += result.values()
            update(done)
    failures.check_nothing_is_lost(arguments, functools.partial(_has_any, arguments.out))
    features = np.concatenate(rows)
    arrays = {"format": np.array(FORMAT), "features": features, "paths": np.repeat(names, list(map(len, rows)))}
    if network.record.config.data.per_animal:
        arrays["subjects"] = np.array(subjects).repeat(list(map(len, rows)))
    if network.per_frame:
        arrays["frames"] = np.concatenate([np.arange(len(some)) for some in rows])
    packed = io.BytesIO()
    np.savez(packed, **arrays)  # type: ignore[arg-type]
    arguments.outputs.write(arguments.out, packed.getvalue())
    count = len(given) - len(failures.names)
    print_result(
        arguments,
        {"path": str(arguments.out), "clips": count, "shape": features.shape},
        f"Wrote the features of {counted(count, 'clip')} to {arguments.out}, with shape {features.shape}.",
    )
    failures.check()


def _has_any(path: Path, names: list[str]) -> bool:
    import numpy as np

    if not path.stat().st_size:
        return False
    with np.load(path) as earlier:
        return not set(map(os.path.abspath, names)).isdisjoint(map(os.path.abspath, earlier.get("paths", [])))


def _embedded(network: "Network", given: list["Media"]) -> "Iterator[dict[str, np.ndarray] | BadClip]":
    """Each clip's rows, by subject."""
    from jaxtd.inference import timelines, whole_clips
    from jaxtd.inference.recording import Recording
    from jaxtd.media.spans import subject_of

    if not network.per_frame:
        for own in whole_clips.by_animal(network, given, embed=True):
            yield own if isinstance(own, BadClip) else {subject_of(media) or "": one.values[None] for media, one in own}
        return
    for media in given:
        try:
            recordings = Recording.each(network.record, media)
            yield {each.subject or "": timelines.embeddings(network, each) for each in recordings}
        except BadClip as error:
            yield error
