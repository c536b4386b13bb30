"""A linear head on a frozen ResNet-18, for few clips.

It averages the features and their change over time, so a hundred clips will do if their classes differ in looks. For
DINOv2's features, at several times the cost: --model.encoder dinov2_small --model.weights facebook/dinov2-small
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(frames=16, max_frames=32, size=224),  # as finetune, whose features it shares
        model=ModelConfig(
            encoder="resnet18",
            weights="timm/resnet18.a1_in1k",
            freeze="all",
            features="moments",
            differences="signed",
            standardise=True,
            cell="none",
            readout="mean",
        ),
        optim=OptimConfig(name="adamw", lr=3e-3, weight_decay=0.05, schedule="cosine"),
        train=TrainConfig(batch_size=16, epochs=60),
    )
