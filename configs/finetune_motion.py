"""A GRU on a frozen ResNet-18 that sees differences of frames.

It suits a few hundred clips of actions, from a mostly still camera. A difference shows the outline of whatever moves,
and erases the scene that a small data set would be learnt by. The features are computed once.
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(frames=13, fps=8, size=160),
        model=ModelConfig(
            encoder="resnet18",
            weights="timm/resnet18.a1_in1k",
            freeze="all",
            features="moments",
            differences="frames",
            hidden=64,
            readout="mean",
            dropout=0.3,
        ),
        optim=OptimConfig(name="adamw", lr=1e-3, weight_decay=0.05, schedule="cosine"),
        train=TrainConfig(batch_size=16, epochs=30),
    )
