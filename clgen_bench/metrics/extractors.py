"""The networks whose features FID compares."""

import hashlib
import io
import json
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.config.protocol import FidSettings
from clgen_bench.devices.arithmetic import exact_arithmetic
from clgen_bench.errors import UserError, unknown
from clgen_bench.files import cache_path, read_or_make, safe_name
from clgen_bench.metrics.dinov2 import Dinov2
from clgen_bench.metrics.resnet18 import SUITS_THIS_CPU, QuickResNet18

_TIMM = {"resnet18": ("resnet18.a1_in1k", 64), "inception-tv": ("inception_v3.tv_in1k", None)}
_CPU_BATCH_PIXELS = 2**19
"""Larger batches fall out of the processor's cache."""


class Extractor:
    """uint8 images -> float32 features."""

    def __init__(self, settings: FidSettings, device: torch.device) -> None:
        self.bfloat16 = settings.precision == "bfloat16"
        dino = Dinov2.parse(settings.extractor) if settings.extractor.startswith("dinov2") else None
        load = (
            partial(_dinov2, dino)
            if dino
            else _standard_inception
            if settings.extractor == "inception"
            else _timm_model
        )
        with forked_rng(0, device):  # building a network draws random weights
            network, self._prepare, size = load(settings)
        self.definition: dict[str, Any] = {
            "extractor": settings.extractor,
            "weights": _checksum(network),
            "input_size": size,
            "precision": settings.precision,
        } | ({"model": dino.model} if dino else {})
        self._network = _with_batch_norm_folded(network.eval())
        self.move_to(device)

    def move_to(self, device: torch.device) -> None:
        self.device, size = device, self.definition["input_size"]
        self._network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._batch = max(1, _CPU_BATCH_PIXELS // size**2) if device.type == "cpu" else 128

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        features = []
        with exact_arithmetic(self.device), torch.autocast(self.device.type, torch.bfloat16, self.bfloat16):
            if self._route == "winograd":
                return self._quick(images.cpu())
            for batch in images.split(self._batch):
                colour = batch.to(self.device).expand(-1, 3, -1, -1)
                output = self._network(self._prepare(colour).contiguous(memory_format=torch.channels_last))
                features.append((output[0] if isinstance(output, tuple) else output).float())
        return torch.cat(features).cpu()

    @property
    def _route(self) -> str:
        """Each rounds in its own way, so they share no cached features."""
        usual = self.definition["extractor"] == "resnet18" and not self.bfloat16
        return "winograd" if usual and self.device.type == "cpu" and SUITS_THIS_CPU else self.device.type

    @cached_property
    def _quick(self) -> QuickResNet18:
        return QuickResNet18(self._network, self.definition["input_size"])

    def cached(self, images: Tensor) -> Tensor:
        """The features of real images, kept under a name that their content decides."""
        digest = hashlib.sha256(json.dumps([self.definition, self._route, images.shape]).encode())
        digest.update(images.cpu().contiguous().numpy().data)
        path = cache_path("features", safe_name(self.definition["extractor"]), f"{digest.hexdigest()[:32]}.safetensors")
        return read_or_make(
            path,
            read=lambda file: safetensors.torch.load(file.read())["features"],
            make=lambda: self(images),
            save=lambda file, features: file.write(safetensors.torch.save({"features": features})),
        )


Loaded = tuple[nn.Module, Callable[[Tensor], Tensor], int]


def _standard_inception(settings: FidSettings) -> Loaded:
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3, FeatureExtractorInceptionV3

    try:
        if settings.weights:
            weights = _read_weights(settings.weights)
        else:
            weights = torch.hub.load_state_dict_from_url(URL_INCEPTION_V3, check_hash=True, weights_only=True)
        # Given a path, torch-fidelity would run whatever code the file holds.
        torch.save(weights, checked := io.BytesIO())
        checked.seek(0)
        network = FeatureExtractorInceptionV3("inception", ["2048"], feature_extractor_weights_path=checked)
    except Exception as error:
        raise _no_weights(settings, URL_INCEPTION_V3, error) from None
    return network, nn.Identity(), FeatureExtractorInceptionV3.INPUT_IMAGE_SIZE


def _timm_model(settings: FidSettings) -> Loaded:
    import timm

    name, size = _TIMM.get(settings.extractor, (settings.extractor.removeprefix("timm:"), None))
    if not timm.is_model(name):
        raise unknown("timm model", name, timm.list_models())
    try:
        network = timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=_local(settings))
    except Exception as error:
        raise _no_weights(settings, f"https://huggingface.co/timm/{name}", error) from None
    expects = timm.data.resolve_model_data_config(network)
    size = size or expects["input_size"][-1]
    return network, partial(_normalised, size=size, mean=expects["mean"], spread=expects["std"]), size


def _dinov2(dino: Dinov2, settings: FidSettings) -> Loaded:
    try:
        network = dino.from_transformers(settings.weights) if dino.is_repository else dino.from_timm(_local(settings))
    except UserError:
        raise
    except Exception as error:
        raise _no_weights(settings, dino.address, error) from None
    return network, dino.prepare, dino.size


def _local(settings: FidSettings) -> dict[str, Any] | None:
    """What makes timm take its weights from the user's file."""
    return {"state_dict": _read_weights(settings.weights)} if settings.weights else None


def _normalised(images: Tensor, size: int, mean: tuple[float, ...], spread: tuple[float, ...]) -> Tensor:
    images = images / 255
    images = (images - images.new_tensor(mean)[:, None, None]) / images.new_tensor(spread)[:, None, None]
    return F.interpolate(images.contiguous(memory_format=torch.channels_last), (size, size), mode="bilinear")


def _read_weights(file: str) -> dict[str, Tensor]:
    path = Path(file).expanduser()
    return (
        safetensors.torch.load_file(path)
        if path.suffix == ".safetensors"
        else torch.load(path, "cpu", weights_only=True)
    )


def _no_weights(settings: FidSettings, address: str, error: Exception) -> UserError:
    reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
    return UserError(
        f"cannot load the weights of the FID extractor {settings.extractor} from {settings.weights or address} "
        f"({reason}). Give a copy with --set fid.weights=FILE, choose another extractor with --fid, "
        "or run with --fid none and measure later with 'clgen-bench score'"
    )


def _checksum(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for _, tensor in sorted(network.state_dict().items()):
        if tensor.is_floating_point():
            digest.update(tensor.float().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def _with_batch_norm_folded(network: nn.Module) -> nn.Module:
    """Fold each batch norm into the convolution that feeds it, in the blocks where we know that one does."""
    pairs = {
        "BasicConv2d": [("conv", "bn")],
        "ResNet": [("conv1", "bn1")],
        "BasicBlock": [("conv1", "bn1"), ("conv2", "bn2")],
    }
    known = ("torch_fidelity.feature_extractor_inceptionv3", "timm.models.resnet")
    for block in list(network.modules()):
        for conv_name, norm_name in pairs.get(type(block).__name__, []) if type(block).__module__ in known else []:
            conv, norm = getattr(block, conv_name), getattr(block, norm_name)
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(block, conv_name, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(block, norm_name, nn.Identity())
    return network
