"""What happens when, from a GRU on tracks or sensors.

The rate and the window follow from the recordings and the events' lengths. Labels without times give one answer a clip.
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TaskConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(tracks=True, adapt=True, frames=160, val_share=0.15),
        task=TaskConfig(per_frame=True),
        model=ModelConfig(encoder="none", hidden=48, bidirectional=True, readout="mean", channel_dropout=0.35),
        optim=OptimConfig(name="adamw", lr=5e-3, weight_decay=0.05, schedule="cosine"),
        train=TrainConfig(batch_size=8, steps=600, smoothing=0.15, eval_every=500),
    )
