"""A GRU on a frozen ResNet-18, which is not fine-tuned.

It suits a few hundred clips, where what is in view decides. Each frame's features are computed once, so epochs take
seconds even on a CPU. With more data and a GPU, fine-tune the last block: --model.freeze 4 --optim.encoder_lr_scale 0.1
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(frames=16, max_frames=32, size=224),
        model=ModelConfig(
            encoder="resnet18",
            weights="timm/resnet18.a1_in1k",
            freeze="all",
            features="moments",
            differences="signed",  # an image model sees no motion, but the change in its features does
            standardise=True,
            hidden=64,
            readout="mean",
            dropout=0.3,
        ),
        optim=OptimConfig(name="adamw", lr=1e-3, weight_decay=0.05, schedule="cosine"),
        train=TrainConfig(batch_size=16, epochs=30),
    )
