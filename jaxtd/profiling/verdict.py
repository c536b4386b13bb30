"""From measurements to what limits a loop, and what to change."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from jaxtd.config.schema import DataConfig
from jaxtd.profiling.clock import SETUP_KEYS, Timings
from jaxtd.runtime.terminal import shown

# The share of the loop from which a key is called its limit. Validation is useful work, so it may take more.
_LIMITS = {"input": 0.05, "checkpoint": 0.05, "other": 0.1, "evaluate": 0.25}
_LEAST_SETUP_SECONDS = 10.0  # less is not worth advice, however short a trial run's loop
_REUSED = "On one machine, the next `jaxtd train` of this model reuses the compiled code"
_TO_SHORTEN = {
    "start-up": "It is mostly importing JAX and reading weights. A sweep pays for it once.",
    "decoding": "The cache keeps the frames for the next run. More cores would shorten it.",
    "encoding": "The cache keeps the features. A smaller --data.size or a lighter encoder would shorten it.",
    "compiling": f"{_REUSED}, whatever its fold, seed or learning rate.",
    "training": "Fewer --train.epochs, a smaller model or more devices would shorten it.",
    "scoring": "A larger --train.eval_every, or fewer held-out clips, would shorten it.",
}
CLOCK_KEYS = dict(zip(_TO_SHORTEN, (*SETUP_KEYS, "compute", "evaluate")))  # the nearest to each stage


@dataclass(frozen=True)
class Measurements:
    steady: Timings
    batch_size: float | None  # on average
    data: DataConfig | None = None  # None for a loop that is not jaxtd's
    loader: Mapping[str, float] = field(default_factory=dict)  # thread-seconds a batch: read, decode, augment, transfer
    workers: int = 1
    cores: int = 1
    cacheable: bool = True
    on_cpu: bool = False
    step_alone: float | None = None  # seconds, where the loader competes for the step's cores
    eval_every: int = 1
    checkpoint_every: int = 1
    whole: Timings | None = None  # with what came before the first step

    @property
    def step(self) -> float:
        return self.step_alone or self.steady.seconds["compute"] / self.steady.steps


@dataclass(frozen=True)
class Verdict:
    bound: str | None  # one of the clock's keys
    cause: str | None
    busy: float | None
    advice: str
    flags: list[str] = field(default_factory=list)
    predicted_clips_per_second: float | None = None
    stages: dict[str, float] = field(default_factory=dict)  # seconds, from the command to the report
    largest: str | None = None  # of those


class _Finding(NamedTuple):
    cause: str
    advice: str
    flags: tuple[str, ...] = ()
    loop_after: float | None = None  # seconds that the same steps should take with the advice


def judge(evidence: Measurements | None) -> Verdict:
    """What limited the whole run: what came before the first step, if it outlasted the loop, or the loop's limit."""
    if evidence is None:
        return Verdict(None, None, None, "Too few steps were taken to measure the loop; it takes two.")
    whole = evidence.whole
    loop = _loop(evidence)
    # Compiling is paid once, so a loop that waits for its data is the more useful thing to name.
    is_slight = whole and evidence.steady.seconds[str(loop.bound)] < 0.01 * whole.seconds["compile"]
    keys = ("decode", "encode", *(["compile"] if loop.bound in ("compute", "other") or is_slight else []))
    key = max(keys, key=whole.seconds.__getitem__) if whole else None
    if whole and key and whole.seconds[key] > max(whole.loop, _LEAST_SETUP_SECONDS):
        return _compiling(loop, whole) if key == "compile" else _setup(evidence, key, whole)
    return loop


def with_stages(verdict: Verdict, trained: Timings, ended: Timings) -> Verdict:
    """From the clock at the end of the loop, and at the end of the run."""
    training = trained.loop - trained.seconds["evaluate"]
    stages = dict(zip(_TO_SHORTEN, [*map(ended.seconds.__getitem__, SETUP_KEYS), training, ended.loop - training]))
    return dataclasses.replace(verdict, stages=stages, largest=max(stages, key=stages.__getitem__))


def of_stages(whole: Timings) -> Verdict:
    """For work that is no one loop, the stage that took longest is what limited it."""
    timed = with_stages(judge(None), whole, whole)
    stage = str(timed.largest)
    # Such work has no epochs or validations for the user to cut.
    advice = "More cores or devices would shorten it." if stage in ("training", "scoring") else _TO_SHORTEN[stage]
    return dataclasses.replace(timed, bound=CLOCK_KEYS[stage], cause=stage, busy=whole.busy, advice=advice)


def stages_in_words(verdict: Verdict) -> str:
    if not verdict.largest:
        return ""
    spent = ", ".join(f"{stage} {seconds:,.1f} s" for stage, seconds in verdict.stages.items() if seconds >= 0.05)
    advice = verdict.advice if verdict.cause == verdict.largest else _TO_SHORTEN[verdict.largest]
    return f"time: {spent}\n  The largest part is {verdict.largest}, with {_largest_share(verdict):.0%}. {advice}"


def _largest_share(verdict: Verdict) -> float:
    return max(verdict.stages.values()) / sum(verdict.stages.values())


def _compiling(loop: Verdict, whole: Timings) -> Verdict:
    spent = whole.seconds["compile"]
    advice = (
        f"Compiling took {spent:,.1f} s, {spent / sum(whole.seconds.values()):.0%} of the run, and the loop "
        f"{whole.loop:,.1f} s. It does not grow with the run. {_REUSED}."
    )
    return Verdict("compile", "before the first step", loop.busy, advice)


def _setup(evidence: Measurements, key: str, whole: Timings) -> Verdict:
    spent = whole.seconds[key]
    cached = evidence.cacheable and evidence.data and evidence.data.cache != "off"
    doing, faster = {
        "decode": ("Decoding the clips", "more cores, or `jaxtd prepare` before the job that holds the devices"),
        "encode": (
            "Computing the frozen encoder's features",
            "more devices, or a smaller --data.size (or --model.focus)",
        ),
    }[key]
    again = "The cache keeps them for the next run." if cached else "They are not cached, so each run pays again."
    advice = (
        f"{doing} before the first step took {spent:,.1f} s, {spent / sum(whole.seconds.values()):.0%} of the run, and "
        f"the loop {whole.loop:,.1f} s. {again} To shorten it takes a smaller --data.max_frames, {faster}."
    )
    flags = ["--data.cache", "auto"] if evidence.cacheable and not cached else []
    return Verdict(key, "before the first step", evidence.steady.busy, advice, flags)


def _loop(evidence: Measurements) -> Verdict:
    steady = evidence.steady
    over = {key: steady.seconds[key] for key, limit in _LIMITS.items() if steady.seconds[key] > limit * steady.loop}
    # Validation that starves is the loader's doing, if training starves too.
    if "input" in over and "evaluate" in over and steady.evaluating < _LIMITS["evaluate"] * steady.loop:
        del over["evaluate"]
    bound = max(over, key=over.__getitem__, default="compute")
    finding = {
        "input": _input,
        "evaluate": _validation,
        "checkpoint": _checkpoints,
        "other": _host,
        "compute": _compute,
    }[bound](evidence)
    clips = (evidence.batch_size or 0) * steady.steps
    predicted = clips / finding.loop_after if clips and finding.loop_after else None
    return Verdict(bound, finding.cause, steady.busy, finding.advice, list(finding.flags), predicted)


def rate(steady: Timings | None, batch_size: float | None) -> float | None:
    return steady.steps * batch_size / steady.loop if steady and batch_size else None


def headline(verdict: Verdict, clips_per_second: float | None, unit: str = "clips") -> str:
    """One sentence on speed. Where the run's stages are known, it names the largest."""
    largest = verdict.largest
    share = f"{_largest_share(verdict):.0%} of the {sum(verdict.stages.values()):,.0f} s" if largest else ""
    if largest and verdict.cause in (largest, None):
        return f"limited by {largest}, which took {share}"
    if verdict.bound is None:
        return f"none. {verdict.advice}"
    limit = f"limited by {verdict.bound} ({verdict.cause})"
    is_of_loop = verdict.bound not in SETUP_KEYS
    if largest and CLOCK_KEYS[largest] != verdict.bound and not (is_of_loop and largest == "training"):
        limit += (
            f" within the loop, though {largest} took {share}" if is_of_loop else f", though {largest} took {share}"
        )
    return f"{limit}; devices busy {verdict.busy:.0%}, {shown(clips_per_second, ',.1f')} {unit}/s"


def has_own_advice(verdict: Verdict) -> bool:
    """The line on time has the advice on the largest stage, and a step that is not kept waiting needs no other."""
    if verdict.cause in (verdict.largest, None):
        return False
    if not verdict.largest or verdict.flags:
        return True
    return verdict.bound != "compute" and not (
        verdict.bound in SETUP_KEYS and verdict.bound == CLOCK_KEYS[verdict.largest]
    )


def in_words(verdict: Verdict, clips_per_second: float | None, unit: str = "clips") -> str:
    lines = [f"verdict: {headline(verdict, clips_per_second, unit)}"]
    if not has_own_advice(verdict):
        return lines[0]
    lines.append(f"  {verdict.advice}")
    predicted = verdict.predicted_clips_per_second
    if verdict.bound != "compute" and (verdict.flags or predicted):
        change = f"Add {' '.join(verdict.flags)}" if verdict.flags else "Without that wait"
        gain = (
            f": predicted {predicted:,.1f} {unit}/s ({predicted / clips_per_second:.1f}x)"
            if predicted and clips_per_second
            else ""
        )
        lines.append(f"  {change}{gain}.")
    return "\n".join(lines)


def _share(evidence: Measurements, key: str) -> str:
    return f"{evidence.steady.seconds[key] / evidence.steady.loop:.0%} of the loop"


def _compute(evidence: Measurements) -> _Finding:
    faster = f"{'a GPU, ' if evidence.on_cpu else ''}more devices, a smaller model or smaller frames"
    advice = f"The step itself takes {_share(evidence, 'compute')}, as it should. To go faster takes {faster}."
    return _Finding("step", advice, loop_after=evidence.steady.loop)


def _validation(evidence: Measurements) -> _Finding:
    share = _share(evidence, "evaluate")
    if evidence.data is None:  # Someone else's loop has none of jaxtd's flags.
        return _Finding("validation", f"Validation takes {share}. Validate less often, or on less.")
    factor, loop_after = _less_often(evidence.steady, "evaluate", aim=0.1)
    advice = f"Validation, every {evidence.eval_every} steps, takes {share}. Validate less often."
    return _Finding("validation", advice, ("--train.eval_every", str(evidence.eval_every * factor)), loop_after)


def _checkpoints(evidence: Measurements) -> _Finding:
    factor, loop_after = _less_often(evidence.steady, "checkpoint", aim=0.02)
    every = evidence.checkpoint_every * factor
    flags: tuple[str, ...] = ("--train.checkpoint_every", str(every))
    if evidence.eval_every < every:  # A new best is saved too.
        flags += ("--train.eval_every", str(every))
    share = _share(evidence, "checkpoint")
    advice = f"The devices waited for checkpoints {share}. Save less often, or to a faster disk."
    return _Finding("write", advice, flags, loop_after)


def _less_often(steady: Timings, key: str, aim: float) -> tuple[int, float]:
    """How many times rarer a pause must be to take `aim` of the rest, and the loop's seconds then."""
    spent = steady.seconds[key]
    rest = steady.loop - spent
    factor = max(2, math.ceil(spent / (aim * rest)))
    return factor, rest + spent / factor


def _host(evidence: Measurements) -> _Finding:
    waited = f"The devices waited for the host between steps {_share(evidence, 'other')}. "
    if evidence.data is None:
        advice = waited + "Do not read a step's results right after sending it, and move other work out of the loop."
        return _Finding("host", advice, loop_after=evidence.steady.loop - evidence.steady.seconds["other"])
    flags = ("--train.batch_size", str(4 * (evidence.batch_size or 1)))
    return _Finding("dispatch", waited + "The steps are too short to hide the cost of sending them.", flags)


def _input(evidence: Measurements) -> _Finding:
    steady = evidence.steady
    data = evidence.data
    costs = evidence.loader
    waited = f"The devices had no batch {_share(evidence, 'input')}"
    others = steady.evaluating * evidence.step * steady.steps / max(steady.seconds["compute"], 1e-9)
    others += steady.seconds["checkpoint"] + (0 if evidence.on_cpu else steady.seconds["other"])
    fed = evidence.step * steady.steps + others
    if data is None or not costs:
        cure = "Decode once into a cache and prefetch in the background, as jaxtd.Loader does, or add workers."
        return _Finding("loader", f"{waited}. {cure}", (), fed)
    workers = max(evidence.workers, 1)
    making = costs["read"] + costs["decode"] + costs["augment"]
    if costs["transfer"] > making / workers:
        remedy = "A larger batch needs fewer copies" if evidence.on_cpu else "Check the link's width in nvidia-smi -q"
        return _Finding("transfer", f"{waited}: copying one to them takes {costs['transfer']:.3f} s. {remedy}.")
    cause = max(("read", "decode", "augment"), key=costs.__getitem__)
    doing = {"read": "reading", "decode": "decoding", "augment": "data.augment"}[cause]
    facts = (
        f"{waited}: {doing} one takes {costs[cause]:.3f} s on each of {workers} worker(s), and a step "
        f"{evidence.step:.3f} s."
    )
    if cause != "augment" and evidence.cacheable and data.cache == "off":
        return _Finding(cause, f"{facts} The cache decodes each clip only once.", ("--data.cache", "auto"), fed)
    if cause == "decode" and evidence.cacheable and data.cache_format == "jpeg":
        return _Finding(cause, f"{facts} Raw frames need no decoding.", ("--data.cache_format", "raw"), fed)
    # Waiting on a disk needs no core; decoding does.
    more = min(max(math.ceil(1.25 * making / evidence.step), workers + 1), 64 if cause == "read" else evidence.cores)
    remedy = {
        "read": "Keep the cache on a local disk (--data.cache FOLDER)"
        if evidence.cacheable
        else "Speed up the sequence, or give files",
        "decode": "Use more cores" if evidence.cacheable else "Use more cores, or give files, which are cached",
        "augment": "Make it faster; Python loops in it hold the GIL",
    }[cause]
    if more <= workers:
        return _Finding(cause, f"{facts} {remedy}.")
    # More workers end the wait, but not the loader's share of the cores.
    after = max(steady.loop - steady.seconds["input"], making / more * steady.steps + others)
    return _Finding(cause, f"{facts} {remedy}, or add workers.", ("--data.workers", str(more)), after)
