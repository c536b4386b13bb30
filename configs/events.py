"""What happens when, from a small network on small frames.

It learns a class for each frame from scratch, and is sized for a CPU; raise --data.size where detail matters. A window
is 48 frames: lower --data.fps until that spans an event. For behaviours that overlap, add --task.kind multilabel.
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TaskConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(frames=48, size=32),
        task=TaskConfig(per_frame=True),
        model=ModelConfig(
            encoder="small",
            centre=True,
            features="moments",
            differences="features",
            hidden=48,
            bidirectional=True,
            dropout=0.2,
        ),
        optim=OptimConfig(name="adamw", lr=4e-3, weight_decay=0.05, schedule="cosine"),
        train=TrainConfig(batch_size=8, epochs=20, eval_every=500),
    )
