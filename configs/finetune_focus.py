"""A GRU on a frozen ResNet-18 that sees only where things move.

It is finetune_motion with each difference cropped, for subjects that are far from a still camera. Frames are kept
larger than the encoder sees them, so that a crop has detail. The features are computed once.
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(frames=13, fps=8, size=256),
        model=ModelConfig(
            encoder="resnet18",
            weights="timm/resnet18.a1_in1k",
            freeze="all",
            features="moments",
            differences="frames",
            focus=160,
            hidden=64,
            readout="mean",
            dropout=0.3,
        ),
        optim=OptimConfig(name="adamw", lr=1e-3, weight_decay=0.05, schedule="cosine"),
        train=TrainConfig(batch_size=16, epochs=30),
    )
