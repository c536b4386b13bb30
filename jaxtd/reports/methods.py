"""A paragraph for a paper's methods, and what it should cite."""

from typing import NamedTuple

from jaxtd.config import ensembles
from jaxtd.config.schema import Config
from jaxtd.errors import counted
from jaxtd.reports.learning import SPLITS, interval_in_words
from jaxtd.reports.summary import Summary
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.task import Task

_RESNET = "He et al.", 2016, "Deep residual learning for image recognition. CVPR."
_VGG = "Simonyan and Zisserman", 2015, "Very deep convolutional networks for large-scale image recognition. ICLR."
_PAPERS = {
    "jax": ("Bradbury et al.", 2018, "JAX: composable transformations of Python+NumPy programs. Software."),
    "resnet18": _RESNET,
    "resnet50": _RESNET,
    "vgg16": _VGG,
    "vgg16_bn": _VGG,
    "mobilenetv3_large": ("Howard et al.", 2019, "Searching for MobileNetV3. ICCV."),
    "vit_base": ("Dosovitskiy et al.", 2021, "An image is worth 16x16 words. ICLR."),
    "dinov2_small": ("Oquab et al.", 2024, "DINOv2: learning robust visual features without supervision. TMLR."),
    "gru": ("Cho et al.", 2014, "Learning phrase representations using RNN encoder-decoder. EMNLP."),
    "lstm": ("Hochreiter and Schmidhuber", 1997, "Long short-term memory. Neural Computation 9(8)."),
    "tcn": (
        "Abu Farha and Gall",
        2019,
        "MS-TCN: multi-stage temporal convolutional network for action segmentation. CVPR.",
    ),
    "flow": ("Kroeger et al.", 2016, "Fast optical flow using dense inverse search. ECCV."),
    "limits": ("Bland and Altman", 1986, "Statistical methods for assessing agreement. The Lancet 327."),
    "concordance": ("Lin", 1989, "A concordance correlation coefficient to evaluate reproducibility. Biometrics 45."),
    "blending": ("Caruana et al.", 2004, "Ensemble selection from libraries of models. ICML."),
    "ridge": (
        "Dempster et al.",
        2021,
        "MiniRocket: a very fast (almost) deterministic transform. KDD.",
    ),
}
_CELLS = {
    "gru": "a gated recurrent unit",
    "lstm": "an LSTM",
    "tcn": "a temporal convolutional network",
    "none": "a linear layer",
    "ridge": "kernel ridge regression of statistics and random convolutions",
}
_ENCODERS = {"resnet18": "ResNet-18", "resnet50": "ResNet-50", "mobilenetv3_large": "MobileNetV3", "vit_base": "ViT-B"}
_ENCODERS |= {"vgg16": "VGG16", "vgg16_bn": "VGG16", "dinov2_small": "DINOv2", "small": "a small convolutional network"}
_ENCODERS |= {"histograms": "a set of histograms", "none": "no encoder"}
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

    def __call__(self, key: object) -> str:
        if key not in _PAPERS:
            return ""
        author, year, title = _PAPERS[str(key)]
        self.references.add(f"{author} ({year}). {title}")
        return f" ({author}, {year})"


def paragraph(record: Record, task: Task, summary: Summary) -> Methods:
    cite, config, versions = _Citing(), record.config, record.versions
    models = list(dict.fromkeys(_model(each, cite) for each in ensembles.members(config) or [config]))
    rate = f", at {1 / record.frame_spacing:.3g} frames a second" if record.frame_spacing else ""
    several = f"averaged the predictions of {len(record.members)} models:" if record.members else "was"
    sentences = [
        f"Each {'frame' if config.task.per_frame else 'clip'} was labelled with jaxtd {versions.get('jaxtd', '')}, "
        f"on JAX {versions.get('jax', '')}{cite('jax')} and Flax {versions.get('flax', '')}{rate}.",
        f"The model {several} {'; and '.join(models)}.",
    ]
    if summary.search and (tried := sum(bool(each.folds) for each in summary.search.tried)):
        sentences.append(
            f"The model was chosen among {counted(tried, 'recipe')} by the cross-validated loss{cite('blending')}. The "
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
            f"labels' by limits of agreement{cite('limits')} and by concordance{cite('concordance')}."
        )
    return Methods(" ".join(sentences), sorted(cite.references))


def _model(config: Config, cite: _Citing) -> str:
    data, model = config.data, config.model
    cell = _CELLS.get(str(model.cell), "a custom recurrent cell") + cite(model.cell)
    if data.tracks:
        return f"{cell} on features derived from the tracks"
    seen = (
        f"the optical flow{cite('flow')} between frames"
        if data.flow
        else "the differences between frames"
        if model.encodes_differences
        else "frames"
    )
    frozen = f"{' frozen' if model.freeze == 'all' else ''} weights {model.weights}" if model.weights else ""
    encoder = (
        _ENCODERS.get(str(model.encoder), "a custom encoder")
        + cite(model.encoder)
        + (f", with the{frozen}," if frozen else "")
    )
    beside = f", beside their optical flow{cite('flow')}" if data.flow_grid else ""
    return "{} on the features that {} finds in {} of {} × {} pixels{}".format(
        cell, encoder, seen, *data.shape[::-1], beside
    )
