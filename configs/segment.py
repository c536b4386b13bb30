"""What happens when, from a frozen ResNet-18 and optical flow.

A TCN reads both. The rate, size and window follow from the recordings and the events' lengths. It needs the extra
`flow`.
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TaskConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(adapt=True, frames=160, size=(120, 160), flow_grid=(6, 8), val_share=0.15),
        task=TaskConfig(per_frame=True),
        model=ModelConfig(
            encoder="resnet18",
            weights="timm/resnet18.a1_in1k",
            freeze="all",
            features="average",
            standardise=True,
            instance_norm=True,
            cell="tcn",
            hidden=48,
            bidirectional=True,
            readout="mean",
            channel_dropout=0.65,
        ),
        optim=OptimConfig(name="adamw", lr=4e-3, weight_decay=0.05, schedule="cosine"),
        train=TrainConfig(batch_size=8, steps=600, eval_every=500),
    )
