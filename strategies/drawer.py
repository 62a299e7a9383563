"""What the generators of `introgan-plus` share: each learns the classes of one experience, and is then frozen."""

from typing import Any

import torch
from torch import Tensor, nn

_INTEGERS = {8: torch.int8, 16: torch.int16}


class Drawer(nn.Module):
    """`forward` draws an image for each label. The parameters whose names end in label_rows belong to its classes."""

    def __init__(self, classes: range) -> None:
        super().__init__()
        self.first_class, self.last_class = classes[0], classes[-1]

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def matrices(self) -> list[Tensor]:
        """The weights whose updates may be orthogonalised."""
        raise NotImplementedError

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        """The parameters for which Adam has other settings than the run's."""
        return []

    def start_from(self, other: "Drawer") -> None:
        shared = {name: weight for name, weight in other.weights().items() if not name.endswith("label_rows")}
        self.load_state_dict(shared, strict=False)

    def large_weights(self) -> list[tuple[nn.Module, str]]:
        """The owner and the name of each parameter that is worth rounding."""
        return [(layer, "weight") for layer in self.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]

    def freeze(self, bits: int) -> None:
        """Below 32 bits, each row of the large weights becomes integers and a scale."""
        self.requires_grad_(False)
        for owner, name in self.large_weights() if bits in _INTEGERS else []:
            weight = getattr(owner, name)
            largest = weight.abs().amax(tuple(range(1, weight.dim())), keepdim=True)
            scale = largest.clamp(min=1e-12) / (2 ** (bits - 1) - 1)
            owner.register_buffer(f"{name}_scale", scale)
            setattr(owner, name, nn.Parameter((weight / scale).round().to(_INTEGERS[bits]), False))

    def weights(self) -> dict[str, Tensor]:
        """All in float32."""
        scales = dict(self.named_buffers())
        return {name: weight * scales.get(f"{name}_scale", 1) for name, weight in self.named_parameters()}

    def draw(self, labels: Tensor) -> Tensor:
        return torch.func.functional_call(self, self.weights(), labels)
