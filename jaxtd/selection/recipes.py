"""The recipes that a search tries, cheapest first. A new one is a line in one of the lists here."""

import functools
from typing import NamedTuple

from jaxtd.config.schema import HUB, READINGS, Config, ModelConfig
from jaxtd.errors import JaxtdError
from jaxtd.models.encoders import ENCODERS
from jaxtd.models.parts import Paper, Use
from jaxtd.models.sequence import SEQUENCE_MODELS
from jaxtd.selection.job import Job, Settings
from jaxtd.selection.recipe import Recipe, Trait, config_of, traits_of

BRIEF = 0.55  # of the usual steps. With more, a network learns a few recordings of animals by heart.
_EVENTS = Trait.FRAMES | Trait.LABELS
_V_JEPA = Paper(
    "Assran M, Bardes A, Fan D, et al",
    2025,
    "V-JEPA 2: Self-supervised video models enable understanding, prediction and planning. arXiv:2506.09985.",
)


def _with_each(use: Use, *recipes: Recipe) -> list[Recipe]:
    """The recipes with each part that suits `use`. After the first part, their names end in the part's."""
    choices: dict[str, Settings] = {}
    for name, part in ENCODERS.items():
        if part.suits is use:
            frozen: Settings = {"model.weights": part.weights, "model.freeze": "all"}
            choices[name] = {"model.encoder": name} | ({} if use is Use.SCRATCH else frozen)
    choices |= {name: {"model.cell": name} for name, part in SEQUENCE_MODELS.items() if part.suits is use}
    return [
        recipe._replace(name=f"{recipe.name}-{name}" if number else recipe.name, settings=recipe.settings | choice)
        for number, (name, choice) in enumerate(choices.items())
        for recipe in recipes
    ]


_ON_FRAMES = "{encoder} on the frames"
_ON_DIFFERENCES = "{encoder} on the frames' differences"
_SOLVED: Settings = {"model.cell": "ridge", "model.encoder": "none"}
_BARE: Settings = _SOLVED | {"data.signals": READINGS}
_CHANGES: Settings = _SOLVED | {"model.features": "average", "model.differences": "frames"}
_FOCUS: Settings = _CHANGES | {"model.focus": 128}
_WIDE_FOCUS: Settings = _CHANGES | {"model.focus": 176}
_FLIPPED: Settings = _SOLVED | {"data.flip": True}
_CENTRED: Settings = _SOLVED | {"model.centre": True}
_LOOKS: Settings = _SOLVED | {"model.features": "moments"}
_VIDEO: Settings = {"model.encoder": f"{HUB}facebook/vjepa2-vitl-fpc64-256", "model.whole_frames": True}
_ANYWHERE: Settings = {"data.shift": 0.15, "data.zoom": 0.15, "model.features": "max", "data.flip": True}
_MOVED: Settings = {"data.shift": 0.08, "data.flip": True, "train.seed": 1}
_PLAIN: Settings = {
    "model.features": "moments",
    "model.differences": "signed",
    "model.standardise": True,
    "train.batch_size": 16,
}

_FLOW: Settings = {"data.flow": True, "data.size": (24, 32), "model.encoder": "histograms"}
_MIRRORED: Settings = {"data.flip": True, "model.channel_dropout": 0.25}
_RELATIVE: Settings = {"model.instance_norm": True}
_ON_FEATURES: Settings = {"model.cell": ModelConfig.cell, "data.flow_grid": None, "model.features": "moments"}


def built_in() -> list[Recipe]:
    return sorted([*_of_tracks(), *_solved_of_video(), *_networks_of_video()], key=lambda recipe: recipe.stage)


def _of_tracks() -> list[Recipe]:
    statistics = "statistics and random convolutions"
    network = functools.partial(Recipe, 3, preset="tracks")
    return [
        Recipe(1, "readings", f"{statistics} of the readings", Trait.SENSORS | Trait.CLIPS, _BARE),
        Recipe(1, "signals", f"{statistics} of the tracks", Trait.TRACKS, _SOLVED),
        Recipe(1, "signals-mirrored", "statistics that ignore sides", Trait.KEYPOINTS | Trait.CLIPS, _FLIPPED),
        Recipe(1, "places", "statistics of where the animals are", Trait.PLACES, _SOLVED, sees_body=False),
        network("places-gru", "{cell} on where the animals are", Trait.PLACES, {}, length=BRIEF, sees_body=False),
        *_with_each(
            Use.TRACKS,
            network("mirrored", "{cell} that ignores sides", Trait.KEYPOINTS, _MIRRORED, length=BRIEF),
            network("tracks", "{cell} on the tracks", Trait.TRACKS, {}),
        ),
        network("tracks-relative", "{cell} on how the tracks stand out", Trait.TRACKS, _RELATIVE),
    ]


def _solved_of_video() -> list[Recipe]:
    small_copy = "statistics of a small copy of the frames"
    flow = "statistics of the optical flow"
    distant = Trait.DISTANT | Trait.CLIPS
    return [
        Recipe(1, "pixels", small_copy, Trait.NO_FLOW | Trait.CLIPS, _SOLVED, 16**2),
        Recipe(1, "pixels", small_copy, Trait.VIDEO | Trait.FRAMES, _CENTRED, 16**2),
        Recipe(1, "flow-statistics", flow, Trait.FLOW, _SOLVED | _FLOW),
        Recipe(1, "flow-map", f"{flow} at each place", Trait.FLOW | Trait.FRAMES, _FLOW | _SOLVED),
        *_with_each(Use.LOOKS, Recipe(2, "probe", _ON_FRAMES, Trait.FROZEN, _LOOKS, 128**2)),
        *_with_each(
            Use.MOTION,
            Recipe(1, "focus", "{encoder} on where things move", distant, _FOCUS, 256**2),
            Recipe(2, "differences", _ON_DIFFERENCES, Trait.LARGE | Trait.CLIPS, _CHANGES, 128**2),
            Recipe(2, "focus-wide", "{encoder} around where things move", distant, _WIDE_FOCUS, 256**2),
        ),
        *_with_each(Use.DETAILS, Recipe(5, "details", _ON_FRAMES, Trait.LARGE, _LOOKS, 224**2)),
        Recipe(6, "vjepa2", "V-JEPA 2 on short runs of frames", Trait.HUB, _LOOKS | _VIDEO, paper=_V_JEPA),
    ]


def _networks_of_video() -> list[Recipe]:
    clips = Trait.VIDEO | Trait.CLIPS
    numbers = Trait.VIDEO | Trait.FRAMES | Trait.NUMBERS
    events = functools.partial(Recipe, 4, suits=Trait.VIDEO | _EVENTS, pixels=32**2, preset="events")
    return [
        Recipe(3, "segment", "{cell} on {encoder} and optical flow", Trait.FLOW | _EVENTS, {}, 120 * 160, "segment"),
        Recipe(3, "segment-gru", "{cell} on {encoder}", Trait.LARGE | _EVENTS, _ON_FEATURES, 128**2, "segment"),
        events("events", _ON_FRAMES, settings={}),
        events("events-anywhere", "{encoder} that ignores places and mirroring", settings=_ANYWHERE),
        events("events-mirrored", "{encoder} on mirrored and shifted frames", settings=_MOVED),
        Recipe(4, "regress", _ON_FRAMES, numbers, {"train.steps": 800}, 48 * 64, "regress"),
        Recipe(4, "flow", "{encoder} on optical flow", Trait.FLOW | Trait.CLIPS, {"train.steps": 450}, preset="flow"),
        *_with_each(Use.SCRATCH, Recipe(7, "small", _ON_FRAMES, clips, _PLAIN, 40**2, "regress")),
        Recipe(7, "motion", _ON_DIFFERENCES, clips, {}, 48**2, "motion"),
    ]


RECIPES = built_in()


class Planned(NamedTuple):
    """A recipe, for one job."""

    name: str
    about: str
    stage: int
    config: Config
    paper: Paper | None = None

    @property
    def download(self) -> str | None:
        """What it needs from the Hub."""
        return str(self.config.model.encoder) if self.config.model.is_from_hub else self.config.model.weights


def for_job(job: Job) -> tuple[list[Planned], dict[str, str]]:
    """Those that suit it, and by name, why the user's settings rule others out."""
    planned: list[Planned] = []
    reasons = {}
    traits = traits_of(job)
    for recipe in (recipe for recipe in RECIPES if recipe.suits in traits):
        try:
            config = config_of(recipe, job)
        except JaxtdError as error:
            reasons[recipe.name] = str(error)
            continue
        about = recipe.in_words(config.model.encoder, config.model.cell)
        if config not in [each.config for each in planned]:
            planned.append(Planned(recipe.name, about, recipe.stage, config, recipe.paper))
    if not planned:
        raise JaxtdError(next(iter(reasons.values())))
    return planned, reasons
