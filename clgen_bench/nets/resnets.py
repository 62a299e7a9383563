"""The residual networks that the settings `backbone` and `generator` know by name."""

from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock

from clgen_bench.data.images import ImageShape
from clgen_bench.nets.generators import Generator

_LARGEST_MAP = 64


class ResNet18(nn.Module):
    """The CIFAR form: a 3x3 stem without pooling. It has its own number of filters, whatever `width` is."""

    filters = 64

    def __init__(self, shape: ImageShape, width: int) -> None:
        super().__init__()
        inputs, side = self.filters, max(shape[1:])
        self.layers = nn.Sequential(
            nn.Conv2d(shape.channels, inputs, 3, padding=1, bias=False), nn.BatchNorm2d(inputs), nn.ReLU(inplace=True)
        )
        while side > _LARGEST_MAP:
            self.layers.append(nn.MaxPool2d(3, stride=2, padding=1))
            side = (side + 1) // 2
        self.layers.extend([BasicBlock(inputs, inputs), BasicBlock(inputs, inputs)])
        for _ in range(3):
            outputs, stride = 2 * inputs, 2 if side > 2 else 1  # batch norm cannot train on one pixel of one image
            shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))
            self.layers.extend([BasicBlock(inputs, outputs, stride, shortcut), BasicBlock(outputs, outputs)])
            inputs, side = outputs, (side + 1) // 2

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images).mean((2, 3))


class SlimResNet18(ResNet18):
    """As in Lopez-Paz and Ranzato 2017."""

    filters = 20


class ResNetGenerator(Generator):
    """The paper's generator for 64x64, at any size."""

    always_residual = True
