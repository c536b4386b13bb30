"""Train models of video with the devices kept busy. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxtd.config.loading import load_config
    from jaxtd.config.schema import Config, DataConfig, DevicesConfig, ModelConfig, OptimConfig, TaskConfig, TrainConfig
    from jaxtd.diagnostics.watch import watch
    from jaxtd.errors import JaxtdError
    from jaxtd.estimators.estimators import Classifier, Regressor, load
    from jaxtd.evaluation.evaluate import evaluate
    from jaxtd.inference.predictor import Predictor
    from jaxtd.loader import Loader
    from jaxtd.media.opening import read_clip
    from jaxtd.models.time_distributed import TimeDistributed
    from jaxtd.tasks.classify import Evaluation, Prediction
    from jaxtd.training.train import fit

__version__ = "0.3.0"
__all__ = [
    "Classifier",
    "Config",
    "DataConfig",
    "DevicesConfig",
    "Evaluation",
    "JaxtdError",
    "Loader",
    "ModelConfig",
    "OptimConfig",
    "Prediction",
    "Predictor",
    "Regressor",
    "TaskConfig",
    "TimeDistributed",
    "TrainConfig",
    "evaluate",
    "fit",
    "load",
    "load_config",
    "read_clip",
    "watch",
]

# Imported on first use, so that `--help` and `monitor` start without JAX.
_HOMES = {
    "Classifier": "estimators.estimators",
    "Evaluation": "tasks.classify",
    "JaxtdError": "errors",
    "Loader": "loader",
    "Prediction": "tasks.classify",
    "Predictor": "inference.predictor",
    "Regressor": "estimators.estimators",
    "TimeDistributed": "models.time_distributed",
    "evaluate": "evaluation.evaluate",
    "fit": "training.train",
    "load": "estimators.estimators",
    "load_config": "config.loading",
    "read_clip": "media.opening",
    "watch": "diagnostics.watch",
} | {name: "config.schema" for name in __all__ if name.endswith("Config")}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxtd' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxtd.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
