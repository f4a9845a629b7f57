"""Three of the ported networks as one would write them from `torch.nn`."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CLASSES = 100


def _normed(inputs: int, outputs: int, window: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, window, stride, padding=window // 2)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.narrow, self.mix = _normed(inputs, width, 1, stride), _normed(width, width, 3)
        self.widen = _normed(width, 4 * width, 1)
        self.skip = nn.Identity() if inputs == 4 * width else _normed(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.widen(self.mix(self.narrow(x).relu_()).relu_())
        return y.add_(self.skip(x)).relu_()


class ResNet50(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(_normed(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1))
        inputs = 64
        for width, count, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
            for index in range(count):
                self.body.append(Bottleneck(inputs, width, stride if index == 0 else 1))
                inputs = 4 * width
        self.head = nn.Linear(inputs, CLASSES)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Any:
        return self.head(self.body(images.permute(0, 3, 1, 2)).mean((2, 3)))


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(8000, 256)
        self.lstm = nn.LSTM(256, 256, num_layers=2, batch_first=True)
        self.head = nn.Linear(256, CLASSES)

    def forward(self, ids: Tensor) -> Any:
        return self.head(self.lstm(self.embedding(ids))[0][:, -1])


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project, self.join = nn.Linear(256, 3 * 256), nn.Linear(256, 256)
        self.mix = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))
        self.first_norm, self.second_norm = nn.LayerNorm(256), nn.LayerNorm(256)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Tensor) -> Any:
        query, key, value = self.project(x).unflatten(-1, (3, 4, 64)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, dropout_p=0.1)
        x = self.first_norm(x + self.dropout(self.join(attended.transpose(1, 2).flatten(2))))
        return self.second_norm(x + self.dropout(self.mix(x)))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Embedding(8000, 256), *[Encoder() for _ in range(4)])
        self.head = nn.Linear(256, CLASSES)

    def forward(self, ids: Tensor) -> Any:
        return self.head(self.body(ids).mean(1))


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "ResNet50": ResNet50,
    "LSTM": Lstm,
    "Transformer": Transformer,
}
