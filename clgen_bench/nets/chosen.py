"""The networks that the settings `backbone` and `generator` choose, each behind the face of the paper's."""

import copy
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from clgen_bench.config.networks import PAPER, TIMM, class_of, require_consistent
from clgen_bench.config.settings import Settings, shared_value
from clgen_bench.data.images import ImageShape
from clgen_bench.errors import UserError
from clgen_bench.nets.classifiers import Discriminator, RealFakeHead, Trunk
from clgen_bench.nets.feature_cache import cached_features
from clgen_bench.nets.generators import Generator, NoiseToImages
from clgen_bench.nets.layers import SmoothUpConv, UpConv
from clgen_bench.nets.timm_models import TimmModel


def make_trunk(shape: ImageShape, settings: Settings) -> "Trunk | Backbone":
    require_consistent(settings)
    if settings.backbone == PAPER:
        return Trunk(shape, settings.width, shared_value(settings, "feature_gain"))
    return Backbone(shape, settings)


def make_generator(shape: ImageShape, settings: Settings, conditional: bool) -> NoiseToImages:
    if settings.generator == PAPER:
        return Generator(shape, settings.width, conditional, shared_value(settings, "smooth_generator"))
    return ChosenGenerator(settings.generator, shape, settings.width, conditional)


def unused_settings(settings: Settings, modules: Sequence[nn.Module], classifier: nn.Module) -> list[str]:
    """Those that the paper's networks lack because they were not built by the two functions above."""
    unused, gain = [], shared_value(settings, "feature_gain")
    gains = {each.gain for each in classifier.modules() if isinstance(each, Trunk)}
    if settings.backbone == PAPER and gain != 1 and gains and gain not in gains:
        unused.append(f"feature_gain={gain:g}")
    layers = {type(layer) for each in modules if isinstance(each, Generator) for layer in each.modules()}
    chequered = UpConv in layers and SmoothUpConv not in layers
    if settings.generator == PAPER and shared_value(settings, "smooth_generator") and chequered:
        unused.append("smooth_generator=true")
    return unused


class Backbone(nn.Module):
    """Images -> `features` values each."""

    def __init__(self, shape: ImageShape, settings: Settings) -> None:
        super().__init__()
        self.name, self.shape, self.width = settings.backbone, shape, settings.width
        self.pretrained, self.size, self.frozen = settings.pretrained, settings.backbone_size, settings.freeze
        self.augmented = bool(settings.shift or settings.crop or settings.flip or settings.noise)
        self.network = self._built()
        self.brings_weights = self.pretrained or _brings_weights(self.network, self._built)
        self.features = self._measured_features()
        if self.frozen:
            self.requires_grad_(False)
        self.train()

    def _built(self) -> nn.Module:
        if self.name.startswith(TIMM):
            return TimmModel(self.name.removeprefix(TIMM), self.shape, self.pretrained, self.size)
        return _instance("backbone", self.name, shape=self.shape, width=self.width)

    def _measured_features(self) -> int:
        try:
            with torch.no_grad():
                features = self.network.eval()(torch.zeros(2, *self.shape).to(memory_format=torch.channels_last))
        except (RuntimeError, AssertionError) as error:
            if not self.name.startswith(TIMM):
                raise
            reason = str(error).partition("\n")[0]
            raise UserError(f"{self.name} cannot take images of this size ({reason}); set backbone_size") from None
        if not isinstance(features, Tensor) or features.dim() != 2 or len(features) != 2:
            raise UserError(f"the backbone {self.name} must give (2, features) for 2 images, not {_shape_of(features)}")
        return features.shape[1]

    def forward(self, images: Tensor) -> Tensor:
        seen_once = images.requires_grad or (self.augmented and torch.is_grad_enabled())
        if self.frozen and len(images) and not seen_once:
            return cached_features(self.network, images)
        return self.network(images).float()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def start_again(self) -> None:
        """Not layer by layer: some weights have no rule of their own, and pretrained ones start as they came."""
        self.network.load_state_dict(self._built().state_dict())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A teacher shares a frozen backbone, and with it the cached features and the saved copy."""
        if self.frozen:
            return self
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(vars(self), memo))
        return twin


class DoubleCritic(nn.Module):
    """Two real/fake logits for each image: one from a backbone's features, and one from the paper's discriminator.

    A backbone alone cannot guide a generator. Batch norm hides from it any error of brightness or contrast that all
    the fakes share, pooling hides where things are, and a frozen one cannot learn what it misses.
    """

    def __init__(self, features: int, shape: ImageShape, width: int) -> None:
        super().__init__()
        self.head, self.discriminator = RealFakeHead(features), Discriminator(shape, width)

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        return torch.stack([self.head(features), self.discriminator(images)], 1)


class ChosenGenerator(NoiseToImages):
    def __init__(self, name: str, shape: ImageShape, width: int, conditional: bool) -> None:
        super().__init__()
        build = partial(_instance, "generator", name, shape=shape, width=width, conditional=conditional)
        self.name, self.shape, self.network = name, shape, build()
        self.brings_weights = _brings_weights(self.network, build)
        if not isinstance(noise_size := getattr(self.network, "noise_size", None), int):
            raise UserError(f"the generator {name} must have noise_size, the number of noise values for an image")
        self.noise_size = noise_size

    def forward(self, noise: Tensor, labels: Tensor | None = None) -> Tensor:
        images = self.network(noise, labels)
        if _shape_of(images) != (wanted := (len(noise), *self.shape)):
            raise UserError(f"the generator {self.name} must give images of shape {wanted}, not {_shape_of(images)}")
        return images.float()


def _instance(kind: str, name: str, **arguments: Any) -> nn.Module:
    cls = class_of(kind, name)
    if not issubclass(cls, nn.Module):
        raise UserError(f"the {kind} {name} must be a subclass of torch.nn.Module")
    try:
        inspect.signature(cls).bind(*arguments.values())
    except TypeError:
        raise UserError(f"the {kind} {name} must take the arguments ({', '.join(arguments)})") from None
    return cls(*arguments.values())


def _brings_weights(network: nn.Module, build: Callable[[], nn.Module]) -> bool:
    """Whether most of its weights come out the same under other random numbers, as pretrained ones do."""
    with torch.random.fork_rng(devices=[]):
        pairs = zip(network.parameters(), build().parameters(), strict=True)
    same = [(one.numel(), torch.equal(one, other)) for one, other in pairs if not is_lazy(one) and one.dim() > 1]
    return 2 * sum(size for size, equal in same if equal) > sum(size for size, _ in same)


def _shape_of(value: object) -> tuple[int, ...] | str:
    return tuple(value.shape) if isinstance(value, Tensor) else f"a {type(value).__name__}"
