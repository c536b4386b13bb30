"""A narrow VGG16 on differences of frames, from scratch.

Differences erase the scene, so a small data set cannot be learnt by its backgrounds. Use it where classes differ in how
things move, and the camera is mostly still. It is sized for a CPU.
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(frames=9, fps=8, size=64),
        model=ModelConfig(
            encoder="vgg16_bn",
            width=0.125,
            differences="frames",
            features="average",
            hidden=32,
            readout="mean",
            dropout=0.2,
        ),
        optim=OptimConfig(name="adamw", lr=1e-3, weight_decay=0.05, schedule="cosine", warmup=30),
        train=TrainConfig(batch_size=16, epochs=40),
    )
