"""A frozen encoder as jaxtd runs it. It also saves the weights and the frames, for the peers."""

import json
from pathlib import Path

import jax
import numpy as np
from common import Work, serve, take_turns
from PIL import Image
from sklearn.datasets import load_sample_images

import jaxtd
from jaxtd.inference import network
from jaxtd.models import encoders
from jaxtd.models.encoders.residual import ResidualEncoder
from jaxtd.models.pretrained import published
from jaxtd.runs.record import Record
from jaxtd.runtime import startup


def _network(encoder: str, size: int, precision: str) -> network.Network:
    """With the encoder's usual weights, or if it has none, with random ones."""
    source = encoders.described(encoder).weights
    chosen = {"model.encoder": encoder, "model.weights": source, "model.features": "average", "model.freeze": "all"}
    config = jaxtd.load_config("vgg_gru", chosen | {"data.size": size, "train.precision": precision})
    record = Record(config, ("a", "b"))
    if not source:
        return network.Network(record, network.model_of(record).new_weights(0))
    weights, preprocessing = published.load(config.model, network.weight_shapes(record))
    return network.Network(Record(config, ("a", "b"), preprocessing), weights)


def _frames(count: int, size: int) -> np.ndarray:
    """Parts of scikit-learn's two photographs. Noise would give other errors than real pictures do."""
    photographs = load_sample_images().images
    corners = np.random.default_rng(0).integers(0, (340, 127), (count, 2)).tolist()
    parts = [Image.fromarray(photographs[n % 2][y : y + 300, x : x + 300]) for n, (x, y) in enumerate(corners)]
    return np.stack([part.resize((size, size)) for part in parts])


def _save(made: network.Network, frames: np.ndarray, folder: Path) -> None:
    model = made.record.config.model
    module = encoders.entry(model.encoder).module()
    blocks = module.blocks() if isinstance(module, ResidualEncoder) else []
    units = [
        {
            "block": f"block{number}",
            "layers": [layer._asdict() for layer in unit.layers],
            "residual": unit.residual,
            "projection": unit.projection and unit.projection._asdict(),
        }
        for number, block in enumerate(blocks, 1)
        for unit in block
    ]
    (folder / "encoder.json").write_text(json.dumps({"source": model.weights, "units": units}))
    own = {name.partition("/encoder/")[2]: array for name, array in made.weights.items() if "/encoder/" in name}
    np.savez(folder / "weights.npz", **own)
    scaled = np.asarray(made.streams["frames"].scaled(frames, made.record.preprocessing))
    np.save(folder / "images.npy", np.ascontiguousarray(scaled.transpose(0, 3, 1, 2)))


def turns(folder: str) -> str:
    def prepare(case: str, precision: str) -> Work:
        encoder, size = case.split("@")
        made = _network(encoder, int(size), precision)
        frames = _frames(made.chunk, int(size))
        if precision == "float32":
            _save(made, frames, Path(folder))
        return Work(lambda: made.encode_any({"frames": frames}))

    take_turns(prepare)
    return f"JAX {jax.__version__}"


if __name__ == "__main__":
    startup.own_process()
    serve(globals())
