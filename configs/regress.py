"""Numbers for a clip, from a small network.

It learns from scratch, and is sized for a CPU. Name the columns with --task.targets, and add --task.per_frame true for
a list with a row for each frame.
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TaskConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(frames=32, size=(48, 64)),
        task=TaskConfig(kind="regress"),
        model=ModelConfig(
            encoder="small",
            width=0.5,
            centre=True,
            differences="features",
            hidden=48,
            bidirectional=True,
            readout="mean",
            dropout=0.3,
        ),
        optim=OptimConfig(name="adamw", lr=2e-3, weight_decay=0.05, schedule="cosine"),
        train=TrainConfig(batch_size=8, epochs=30),
    )
