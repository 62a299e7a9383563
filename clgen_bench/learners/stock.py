"""Builds a plain Avalanche strategy on our network and budget. Its constructor's arguments are its settings."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, get_type_hints

import torch
from avalanche.models import MlpVAE, SCRModel, VAE_loss
from avalanche.training import supervised
from avalanche.training.plugins import EvaluationPlugin, GenerativeReplayPlugin
from pydantic import Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from torch import Tensor, nn
from torchvision.transforms import Normalize

from clgen_bench.checkpoints.graph import Observer
from clgen_bench.checkpoints.randomness import derive_seed, seed_all
from clgen_bench.config.settings import Settings
from clgen_bench.data.images import ImageShape
from clgen_bench.errors import StrategyError
from clgen_bench.learners import augmentation
from clgen_bench.learners.adapter import AvalancheLearner
from clgen_bench.learners.catalogue import REFUSED, STOCK
from clgen_bench.learners.contract import Drawing
from clgen_bench.learners.evaluator import Evaluator
from clgen_bench.learners.inference import CHUNK, drawing_kind
from clgen_bench.learners.pace import Pace
from clgen_bench.nets.chosen import make_trunk
from clgen_bench.nets.fixed import Features, FixedClassifier
from clgen_bench.nets.layers import Linear

_SUPPLIED = {
    *("model", "optimizer", "criterion", "train_mb_size", "train_epochs", "eval_mb_size", "device", "plugins"),
    *("evaluator", "eval_every", "peval_mode", "feature_extractor", "classifier", "buffer_transform", "slda_model"),
    *("input_size", "num_classes", "output_layer_name", "generator_strategy"),
}
_UNTYPED = Annotated[int | float | bool | str | list[float] | None, Field(union_mode="left_to_right")]
_PROJECTION = 128
"""The size of SCR's contrastive embedding, as in its paper."""


def settings_type(cls: type) -> type[Settings]:
    """The shared settings, and each argument of the constructor that can be typed on a command line."""
    for base in cls.__mro__:
        if base.__module__.startswith("avalanche.") and base.__name__ in REFUSED:
            raise StrategyError(f"Avalanche's {base.__name__} cannot run here: {REFUSED[base.__name__]}")
    fields: dict[str, Any] = {}
    for name, (parameter, hint) in _parameters(cls).items():
        default = parameter.default
        if name in Settings.model_fields and default is not parameter.empty:
            raise StrategyError(f"{cls.__name__}'s argument {name} has the name of a shared setting; give it another")
        if name in _SUPPLIED or name in Settings.model_fields:
            continue
        if default is parameter.empty or isinstance(default, int | float | str | list | tuple | None):
            default = ... if default is parameter.empty else default
            count: dict[str, Any] = {"ge": 0} if hint is int and isinstance(default, int) and default >= 0 else {}
            fields[name] = (
                _annotation(hint, default),
                Field(default, **count, description=f"An argument of {cls.__name__}."),
            )
    return create_model("Settings", __base__=Settings, **fields)


def _parameters(cls: type) -> dict[str, tuple[inspect.Parameter, Any]]:
    """With their type hints. Through `**kwargs`, those of its base classes too."""
    found: dict[str, tuple[inspect.Parameter, Any]] = {}
    for base in cls.__mro__[:-1]:
        function, hints = inspect.unwrap(base.__init__), {}  # type: ignore[misc]
        with suppress(NameError):  # a hint that was imported only for type checkers
            hints = get_type_hints(function)
        _, *parameters = inspect.signature(function).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        if base.__module__.startswith("avalanche.") and base.__name__ in STOCK:
            ours = STOCK[base.__name__].defaults
            named = [each.replace(default=ours.get(each.name, each.default)) for each in named]
        found = {each.name: (each, hints.get(each.name)) for each in named} | found
        if not any(each.kind is each.VAR_KEYWORD for each in parameters) or base.__module__.startswith("avalanche."):
            break
    return found


def _annotation(hint: Any, default: Any) -> Any:
    if hint not in (None, Any):
        with suppress(PydanticUserError, ValidationError):  # a wrong hint does not admit its own default
            adapter = TypeAdapter(hint)
            if default is not ...:
                adapter.validate_python(default)
            return hint
    return type(default) if isinstance(default, bool | float | str) else _UNTYPED


def draws(cls: type) -> Drawing:
    return drawing_kind(cls) or ("unconditional" if issubclass(cls, supervised.GenerativeReplay) else None)


def build(
    cls: type,
    shape: ImageShape,
    classes: int,
    settings: Settings,
    seed: int,
    device: torch.device,
    plugins: Sequence[Any] = (),
    evaluator: EvaluationPlugin | None = None,
) -> AvalancheLearner:
    seed_all(derive_seed(seed, "build"))
    streaming = issubclass(cls, supervised.StreamingLDA)
    features = Features(make_trunk(shape, settings))
    model: Any = FixedClassifier(features, classes)
    if issubclass(cls, supervised.SCR):
        model = SCRModel(features, Linear(model.classifier.in_features, _PROJECTION))
    pace = Pace(settings.model_copy(update=augmentation.NONE) if streaming else settings, one_pass=streaming)
    offered: dict[str, Any] = _common(settings, device) | {
        "model": model.to(device),
        "optimizer": torch.optim.Adam(model.parameters(), settings.lr, settings.betas, fused=True),
        "criterion": nn.CrossEntropyLoss(),
        "plugins": [pace, *([_InvertsOnlyToPredict()] if streaming else []), *plugins],
        "evaluator": evaluator or Evaluator(collect_all=False),
        **{"feature_extractor": features, "classifier": getattr(model, "classifier", None), "buffer_transform": None},
        **{"slda_model": features, "input_size": int(features.trunk.features), "num_classes": classes},
    }
    source = None
    if issubclass(cls, supervised.GenerativeReplay):
        offered["generator_strategy"] = _vae_training(shape, settings, device)
        source = None if drawing_kind(cls) else _VAESource(offered["generator_strategy"].model)
    wanted, values = _parameters(cls), dict(settings) | offered
    if missing := {"plugins", "evaluator", "train_mb_size"} - wanted.keys():
        raise StrategyError(f"{cls.__name__}.__init__ must take {min(missing)}, or pass **kwargs on to its base class")
    strategy = cls(**{name: values[name] for name in wanted if name in values})
    if pace not in strategy.plugins or offered["evaluator"] not in strategy.plugins:
        raise StrategyError(f"{cls.__name__}.__init__ must pass the plugins and the evaluator on to its base class")
    return AvalancheLearner(strategy, seed, source, pace)


def _common(settings: Settings, device: torch.device) -> dict[str, Any]:
    return {"train_mb_size": settings.batch_size, "train_epochs": 1, "eval_mb_size": CHUNK, "device": device}


def _vae_training(shape: ImageShape, settings: Settings, device: torch.device) -> Any:
    """Avalanche's default generator, but for our images' size and range, the budget's steps, and no printing."""
    vae = MlpVAE(tuple(shape), nhid=2, device=device).to(device)
    vae.decoder.invTrans = Normalize(0.5, 0.5)
    replay = {name: value for name, value in settings if name in inspect.signature(GenerativeReplayPlugin).parameters}
    plain = Settings(iterations=settings.iterations)
    return supervised.VAETraining(
        model=vae,
        optimizer=torch.optim.Adam(vae.parameters(), lr=0.01, weight_decay=1e-4, fused=True),
        criterion=VAE_loss,
        plugins=[Pace(plain), GenerativeReplayPlugin(**replay)],
        evaluator=Evaluator(collect_all=False),
        **_common(settings, device),
    )


class _VAESource:
    def __init__(self, vae: MlpVAE) -> None:
        self.vae = vae

    def draw_any(self, count: int) -> Tensor:
        return self.vae.generate(count)


class _InvertsOnlyToPredict(Observer):
    """StreamingLDA inverts its covariance in every step, for a loss that it does not use."""

    def before_forward(self, strategy: Any, **kwargs: Any) -> None:
        strategy.prev_num_updates = strategy.num_updates
