"""A small network on optical flow, for dark or varied scenes.

It learns from scratch, and is sized for a CPU. Flow keeps how things move, and nothing of how they look. It is computed
once, by OpenCV: pip install '.[flow]'
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(flow=True, frames=17, fps=10, size=(24, 32)),
        model=ModelConfig(
            encoder="small",
            width=0.5,
            features="max",
            differences="features",
            hidden=48,
            bidirectional=True,
            readout="mean",
            dropout=0.2,
        ),
        optim=OptimConfig(name="adamw", lr=3e-3, weight_decay=0.05, schedule="cosine"),
        train=TrainConfig(batch_size=16, epochs=60, label_smoothing=0.1),
    )
