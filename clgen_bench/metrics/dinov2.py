"""DINOv2 as the customary Fréchet distance uses it: the class token, of images enlarged bicubically to 224 px."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.functional import normalize

from clgen_bench.errors import UserError, unknown

_SIZES = {size: f"vit_{size}_patch14_dinov2.lvd142m" for size in ("small", "base", "large", "giant")}
_PATCH = 14
_IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


class Dinov2(NamedTuple):
    model: str
    """timm's name for it, or a Hugging Face repository in the format of transformers."""
    size: int

    @classmethod
    def parse(cls, extractor: str) -> "Dinov2":
        if not (found := re.fullmatch(r"dinov2(?::([^@]+))?(?:@(\d+))?", extractor)):
            raise UserError(f"{extractor} is not of the form dinov2:MODEL@PIXELS, such as dinov2:small@224")
        model, size = found[1] or "large", int(found[2] or 224)
        if not size or size % _PATCH:
            raise UserError(f"DINOv2 takes images whose size is a multiple of {_PATCH} pixels, and not {size}")
        return cls(_SIZES.get(model, model.removeprefix("timm/")), size)

    @property
    def is_repository(self) -> bool:
        return "/" in self.model

    @property
    def address(self) -> str:
        return f"https://huggingface.co/{'' if self.is_repository else 'timm/'}{self.model}"

    def from_timm(self, local: dict[str, Any] | None) -> nn.Module:
        import timm

        if not (timm.is_model(self.model) and "dinov2" in self.model):
            raise unknown("DINOv2 model", self.model, [*_SIZES, *timm.list_models("*dinov2*")])
        # With img_size, timm would resample the position embedding as it loads, and its checksum could vary by machine.
        return timm.create_model(
            self.model, pretrained=True, num_classes=0, dynamic_img_size=True, pretrained_cfg_overlay=local
        )

    def from_transformers(self, folder: str | None) -> nn.Module:
        if not find_spec("transformers"):
            raise UserError(f"{self.model} needs transformers; install it with: pip install transformers")
        from transformers import AutoModel

        source = Path(folder).expanduser() if folder else self.model
        network = AutoModel.from_pretrained(source, trust_remote_code=False).float()
        if not network.config.model_type.startswith("dinov2"):
            raise UserError(f"{source} is a {network.config.model_type} model, not DINOv2")
        return _ClassToken(network)

    def prepare(self, images: Tensor) -> Tensor:
        # With antialias, torch has Pillow's bicubic kernel.
        enlarged = F.interpolate(images / 255, (self.size, self.size), mode="bicubic", antialias=True)
        return normalize(enlarged.clamp(0, 1), *_IMAGENET)


class _ClassToken(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).pooler_output
