"""Any timm model as a network from our images to features."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench.data.images import ImageShape
from clgen_bench.errors import UserError, unknown

_downloads = ContextVar("downloads", default=True)


@contextmanager
def without_downloads() -> Iterator[None]:
    """For networks that are about to receive a saved state, which has their weights."""
    token = _downloads.set(False)
    try:
        yield
    finally:
        _downloads.reset(token)


class TimmModel(nn.Module):
    """It gets images in colour and normalised as timm prescribes, and resized to `size` if that is given."""

    mean: Tensor
    spread: Tensor

    def __init__(self, name: str, shape: ImageShape, pretrained: bool, size: int | None) -> None:
        import timm

        super().__init__()
        if not timm.is_model(name):  # which also refuses addresses such as hf-hub:, whose content anyone may choose
            raise unknown("timm model", name, timm.list_models())
        if "." in name and name not in (tagged := timm.list_models(f"{name.partition('.')[0]}.*", include_tags=True)):
            raise unknown("timm model", name, tagged)
        made_for = timm.get_pretrained_cfg(name)
        if pretrained and not (made_for and made_for.has_weights):
            raise UserError(f"timm has no pretrained weights for {name}")
        fixed = made_for is not None and made_for.fixed_input_size
        own_size = made_for.input_size[1:] if made_for and (pretrained or fixed) else shape[1:]
        self.size = (size, size) if size else tuple(own_size)
        try:
            options = {"img_size": size} if fixed and size else {}
            self.model = timm.create_model(name, pretrained and _downloads.get(), num_classes=0, **options)  # type: ignore[arg-type]
        except Exception as error:
            what = f"load the weights of {name} from https://huggingface.co/timm" if pretrained else f"build {name}"
            raise UserError(f"cannot {what} ({type(error).__name__}: {str(error).partition(chr(10))[0]})") from None
        expects = timm.data.resolve_model_data_config(self.model)
        self.register_buffer("mean", torch.tensor(expects["mean"])[:, None, None])
        self.register_buffer("spread", torch.tensor(expects["std"])[:, None, None])

    def forward(self, images: Tensor) -> Tensor:
        images = ((images + 1) / 2 - self.mean) / self.spread  # grey spreads over the three channels
        if images.shape[2:] != self.size:
            images = F.interpolate(images, self.size, mode="bilinear")
        return self.model(images)
