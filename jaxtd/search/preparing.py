"""Before any recipe is tried: whether the time can be enough, what can be downloaded, and decoding the clips once."""

import math
import threading
import time
from collections.abc import Sequence

from jaxtd import transforms
from jaxtd.annotations.clips import without_test
from jaxtd.annotations.table import BACKGROUND
from jaxtd.config import settings
from jaxtd.data import dataset as datasets
from jaxtd.data.cache import together
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.dataset import Dataset
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.models.pretrained.locating import locate
from jaxtd.runtime import host
from jaxtd.search.job import Job
from jaxtd.search.recipes import Recipe

TIMED_CLIPS, TIMED_FRAMES = 5, 24
LEAST_SECONDS = 25.0  # for the smallest search, beside decoding


def decoding_seconds(job: Job, recipes: Sequence[Recipe]) -> float:
    """For each clip, with all cores at work. It is measured on the start of a few."""
    configs, seconds = [recipe.config for recipe in recipes], []
    if configs[0].data.tracks:
        return 0.0
    transform, caches = transforms.for_all(configs), [FrameCache(config) for config in configs]
    for clip, timeline in job.measured[:: -(-len(job.measured) // TIMED_CLIPS)]:
        started, positions = time.perf_counter(), caches[0].sampler.keep(timeline)[0]
        if all(cache.look_up(clip.media, False) for cache in caches):
            seconds.append(0.0)
            continue
        try:
            times = [
                time.perf_counter()
                for _ in transform.kept_frames(clip.media, timeline.select(positions[:TIMED_FRAMES]))
            ]
        except BadClip:
            continue
        each = (times[-1] - times[0]) / max(len(times) - 1, 1)
        seconds.append(min(times[0] - started, 10 * each or 1) + each * job.frames)
    return sum(seconds) / max(len(seconds), 1) / min(host.cores(), len(job.listing.clips))


def check_time(minutes: float, left: float, decoding: float) -> None:
    if decoding + LEAST_SECONDS > left:
        enough = max(math.ceil((2.5 * decoding + 2 * LEAST_SECONDS) / 60), math.floor(minutes) + 1)
        raise JaxtdError(
            f"--minutes {minutes:g} cannot cover one pass over the data, which takes about "
            f"{(decoding + LEAST_SECONDS) / 60:,.1f} minutes here. Give --minutes {enough} or more."
        )


def downloadable(recipes: Sequence[Recipe], seconds: float) -> tuple[list[Recipe], str]:
    """Those whose weights are here after at most `seconds`, and why others' are not."""
    sources, here, reasons = {recipe.config.model.weights or "" for recipe in recipes} - {""}, {""}, []

    def fetch() -> None:
        for source in sorted(sources):
            try:
                locate(source)
                here.add(source)
            except JaxtdError as error:
                reasons.append(str(error))

    # A daemon, since without a network the hub's client goes on trying for minutes.
    (thread := threading.Thread(target=fetch, daemon=True)).start()
    thread.join(seconds)
    kept = [recipe for recipe in recipes if (recipe.config.model.weights or "") in here]
    late = f"{', '.join(sorted(sources - here))} did not arrive from Hugging Face within {seconds:.0f} s."
    return kept, "" if len(kept) == len(recipes) else next(iter(reasons), late)


def decode(job: Job, recipes: Sequence[Recipe]) -> tuple[list[Recipe], Dataset]:
    """The training clips, for all recipes. Also returns those with the data's range, if it is not 8-bit."""
    media = [clip.media for clip in job.training]
    together.prepare([recipe.config for recipe in recipes], media)
    plainest = min(recipes, key=lambda recipe: bool(recipe.config.data.flow))
    dataset = datasets.load(
        settings.override(plainest.config, {"data.val_share": 0, "data.folds": None}), choose=without_test
    )
    if limits := dataset.cache.data.range:
        recipes = [each._replace(config=settings.override(each.config, {"data.range": limits})) for each in recipes]
        together.prepare([recipe.config for recipe in recipes], media)
    if job.per_frame and job.settings["task.kind"] == "classify":  # A part of the recordings may leave no gaps.
        background = {"task.background": job.settings.get("task.background", BACKGROUND in dataset.task.names)}
        recipes = [each._replace(config=settings.override(each.config, background)) for each in recipes]
    return list(recipes), dataset
