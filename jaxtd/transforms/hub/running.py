"""Running a model with transformers. Importing this takes seconds, and needs the extra."""

import contextlib
import inspect
import math
import threading
from collections.abc import Iterator, Sequence

import cachetools
import numpy as np
import torch
import transformers
import xxhash
from jaxtyping import Float32

from jaxtd.errors import JaxtdError
from jaxtd.transforms.hub import preprocessing
from jaxtd.transforms.hub.locating import Source, first_line
from jaxtd.transforms.hub.preprocessing import Run, Tensors

RUN = 16  # frames, for a model of video that takes any number
MOST_REMEMBERED = 16_384  # runs
# A model that also takes text, or predicts, has one of these for its encoder alone.
_METHODS = ("get_video_features", "get_image_features", "get_vision_features", "forward")
_PIXELS = {"pixel_values", "pixel_values_videos"}
_GRID = "spatial_shapes"  # of the patches, where the pixels come as a row of those. Its values must stay readable.


class HubModel:
    """Making it shows whether the model can work, without its weights. They are fetched for the first frames."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._lock = threading.RLock()
        self._loaded: torch.nn.Module | None = None
        self._remembered = cachetools.LRUCache[bytes, np.ndarray](MOST_REMEMBERED)
        with self._explained():
            self._config = transformers.AutoConfig.from_pretrained(
                source.name, revision=source.revision, trust_remote_code=False
            )
            if hasattr(self._config, "mask_ratio"):  # An autoencoder would see a random quarter of each frame.
                self._config.mask_ratio = 0.0
            with torch.device("meta"):
                hollow = transformers.AutoModel.from_config(self._config, trust_remote_code=False).eval()
            self._method = next(name for name in _METHODS if hasattr(hollow, name))
            if not _PIXELS & inspect.signature(getattr(hollow, self._method)).parameters.keys():
                raise JaxtdError(
                    f"{source.name} is a {self._config.model_type} model, which takes no images or video. Choose one "
                    "that does, such as hf:facebook/dinov2-small."
                )
            self.frames = _frames_in_a_run(self._config)
            self._preprocess = preprocessing.of(source, self._config, self.frames > 1)
            trial = self._preprocess([[np.zeros((240, 320, 3), np.uint8)] * self.frames], True)
            self.sides = _sides(trial, self._config)
            # A mask's values would be read, and without weights a tensor has none.
            unmasked = {name: each for name, each in trial.items() if not name.endswith("_mask")}
            _, self.width = self._features(hollow, unmasked).shape

    def load(self) -> torch.nn.Module:
        with self._lock:
            self._loaded = self._loaded or self._with_weights()
            return self._loaded

    def _with_weights(self) -> torch.nn.Module:
        with self._explained():
            model, report = transformers.AutoModel.from_pretrained(
                self._source.name,
                revision=self._source.revision,
                config=self._config,
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
            )
        # Weights that its file lacks are random. Features must not depend on them, and this shows if they do.
        for name, weight in model.named_parameters():
            if name in report["missing_keys"]:
                weight.detach().fill_(math.nan)
        return model.eval().to(torch.accelerator.current_accelerator(check_available=True) or "cpu")

    def encode(self, runs: Sequence[Run]) -> Float32[np.ndarray, "runs width"]:
        """Their frames have one shape. Windows overlap, and clips in memory have no cache, so it remembers runs."""
        keys = [_key(run) for run in runs]
        with self._lock:
            features_of = {key: self._remembered[key] for key in keys if key in self._remembered}
        if new := {key: run for key, run in zip(keys, runs) if key not in features_of}:
            inputs = self._preprocess(list(new.values()), runs[0][0].shape[:2] != self.sides)
            with self._lock:
                features_of.update(zip(new, self._checked(inputs)))
                self._remembered.update(features_of)
        return np.stack([features_of[key] for key in keys])

    def _checked(self, inputs: Tensors) -> np.ndarray:
        try:
            features = self._features(self.load(), inputs).cpu().numpy()
        except torch.OutOfMemoryError as error:
            raise JaxtdError(
                f"{self._source.name} does not fit on the GPU beside JAX. Give --devices.memory grow."
            ) from error
        if not np.isfinite(features).all():
            raise JaxtdError(f"{self._source.name} lacks some of the weights of its encoder. Choose another model.")
        return features

    @torch.no_grad()
    def _features(self, model: torch.nn.Module, inputs: Tensors) -> torch.Tensor:
        """The class token beside the patches' mean, as DINOv2's heads take them, or else the model's own pooling."""
        device = next(model.parameters()).device
        placed = {name: each if name == _GRID else each.to(device) for name, each in inputs.items()}
        outputs = getattr(model, self._method)(**placed)
        if isinstance(outputs, torch.Tensor):
            return _averaged(outputs)
        states = outputs.last_hidden_state
        if states.ndim == 3 and hasattr(getattr(model, "embeddings", None), "cls_token"):
            patches = states[:, 1 + getattr(self._config, "num_register_tokens", 0) :]
            return torch.cat([states[:, 0], patches.mean(1)], -1)
        pooled = outputs.get("pooler_output")
        return _averaged(states) if pooled is None else pooled.flatten(1)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """transformers would also list each weight that an encoder does not need."""
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            yield
        except JaxtdError:
            raise
        except ImportError as error:
            raise JaxtdError(f"{self._source.name} needs another package. {' '.join(str(error).split())}") from error
        except Exception as error:  # Each of its hundreds of models fails in its own way.
            raise JaxtdError(
                f"transformers {transformers.__version__} cannot run {self._source.name} as an encoder of frames "
                f"({first_line(error)}). Choose another model; jaxtd runs no code that comes with one."
            ) from error
        finally:
            transformers.logging.set_verbosity(verbosity)


def _sides(inputs: Tensors, config: transformers.PreTrainedConfig) -> tuple[int, ...]:
    """The height and width of the frames that the model gets."""
    if _GRID in inputs:
        return tuple((inputs[_GRID][0] * getattr(config, "vision_config", config).patch_size).tolist())
    return next(tuple(inputs[name].shape[-2:]) for name in inputs if name in _PIXELS)


def _frames_in_a_run(config: transformers.PreTrainedConfig) -> int:
    vision = getattr(config, "vision_config", config)
    if hasattr(vision, "frames_per_clip"):  # V-JEPA 2 has no weights for places in time.
        return min(vision.frames_per_clip, RUN)
    return getattr(vision, "num_frames", 1)


def _averaged(states: torch.Tensor) -> torch.Tensor:
    """Over tokens, or over the places of a map whose channels come first."""
    if states.ndim == 3:
        return states.mean(1)
    return states.flatten(2).mean(2) if states.ndim > 3 else states


def _key(run: Run) -> bytes:
    digest = xxhash.xxh3_128(str(run[0].shape).encode())
    for frame in run:
        digest.update(np.ascontiguousarray(frame).data)
    return digest.digest()
