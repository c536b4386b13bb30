"""A paragraph for a paper's methods, and what it should cite."""

from typing import NamedTuple

from jaxtd.config import ensembles
from jaxtd.config.schema import Config
from jaxtd.errors import counted
from jaxtd.models import encoders, sequence
from jaxtd.models.parts import Paper
from jaxtd.reports.learning import SPLITS, interval_in_words
from jaxtd.reports.summary import Summary
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.task import Task

_JAX = Paper("Bradbury et al.", 2018, "JAX: composable transformations of Python+NumPy programs. Software.")
_FLOW = Paper("Kroeger et al.", 2016, "Fast optical flow using dense inverse search. ECCV.")
_LIMITS = Paper("Bland and Altman", 1986, "Statistical methods for assessing agreement. The Lancet 327.")
_CONCORDANCE = Paper("Lin", 1989, "A concordance correlation coefficient to evaluate reproducibility. Biometrics 45.")
_BLENDING = Paper("Caruana et al.", 2004, "Ensemble selection from libraries of models. ICML.")
_DECODINGS = {
    "thresholds": "a threshold and a least length for each label",
    "viterbi": "Viterbi decoding",
    "argmax": "each frame's likeliest class",
}


class Methods(NamedTuple):
    text: str
    references: list[str]


class _Citing:
    def __init__(self) -> None:
        self.references: set[str] = set()

    def __call__(self, paper: Paper | None) -> str:
        if paper is None:
            return ""
        self.references.add(f"{paper.authors} ({paper.year}). {paper.title}")
        return f" ({paper.authors}, {paper.year})"


def paragraph(record: Record, task: Task, summary: Summary) -> Methods:
    cite, config, versions = _Citing(), record.config, record.versions
    models = list(dict.fromkeys(_model(each, cite) for each in ensembles.members(config) or [config]))
    rate = f", at {1 / record.frame_spacing:.3g} frames a second" if record.frame_spacing else ""
    several = f"averaged the predictions of {len(record.members)} models:" if record.members else "was"
    sentences = [
        f"Each {'frame' if config.task.per_frame else 'clip'} was labelled with jaxtd {versions.get('jaxtd', '')}, "
        f"on JAX {versions.get('jax', '')}{cite(_JAX)} and Flax {versions.get('flax', '')}{rate}.",
        f"The model {several} {'; and '.join(models)}.",
    ]
    if summary.search and (tried := sum(bool(each.folds) for each in summary.search.tried)) > 1:
        sentences.append(
            f"The model was chosen among {counted(tried, 'recipe')} by the cross-validated loss{cite(_BLENDING)}. The "
            "cross-validated score allows for that choice."
        )
    for split, held in summary.learning.scores.items() if summary.learning else ():
        name = "cross-validated" if summary.search and split == "val" else SPLITS[split]
        _, title, spec, *_ = task.metric
        clips = held.clips_in_words().replace("clip", "recording" if config.task.per_frame else "clip")
        interval = f" (95% jackknife interval {interval_in_words(held.interval, spec)})" if held.interval else ""
        sentences.append(f"The {name} {title} was {shown(held.score, spec)}{interval}, on {clips}.")
    if task.decoder:
        sentences.append(
            f"Frames were joined into events by {_DECODINGS[task.decoder.method()]}. Totals were compared with the "
            f"labels' by limits of agreement{cite(_LIMITS)} and by concordance{cite(_CONCORDANCE)}."
        )
    return Methods(" ".join(sentences), sorted(cite.references))


def _model(config: Config, cite: _Citing) -> str:
    data = config.data
    model = config.model
    cell = sequence.described(model.cell)
    head = cell.title + cite(cell.paper)
    if data.tracks:
        return f"{head} on features derived from the tracks"
    seen = "the differences between frames" if model.encodes_differences else "frames"
    seen = f"the optical flow{cite(_FLOW)} between frames" if data.flow else seen
    seen += " of {} × {} pixels".format(*data.shape[::-1])
    seen += f", beside their optical flow{cite(_FLOW)}" if data.flow_grid else ""
    encoder = encoders.described(model.encoder)
    if model.encoder in ("none", "histograms"):
        return f"{head} on {encoder.title} of {seen}"
    weights = (
        f", with the{' frozen' if model.freeze == 'all' else ''} weights {model.weights}," if model.weights else ""
    )
    return f"{head} on the features that {encoder.title}{cite(encoder.paper)}{weights} finds in {seen}"
