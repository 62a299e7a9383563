"""The names of backbones and generators. A user's is its class and its code's digest, and never a path."""

from clgen_bench.config.registry import Registry
from clgen_bench.config.settings import Settings, shared_value
from clgen_bench.errors import UserError, unknown

PAPER = "paper"
TIMM = "timm:"
NETWORKS = {
    "backbone": Registry(
        "backbone",
        "clgen_bench.backbones",
        {
            PAPER: "clgen_bench.nets.classifiers:Trunk",
            "resnet18": "clgen_bench.nets.resnets:ResNet18",
            "resnet18-slim": "clgen_bench.nets.resnets:SlimResNet18",
        },
    ),
    "generator": Registry(
        "generator",
        "clgen_bench.generators",
        {PAPER: "clgen_bench.nets.generators:Generator", "resnet": "clgen_bench.nets.resnets:ResNetGenerator"},
    ),
}

_given: dict[tuple[str, str], type] = {}


def register(kind: str, name: str, cls: type) -> None:
    _given[kind, name] = cls


def class_of(kind: str, name: str) -> type:
    """It loads no file, since the name may come from a stranger's run folder."""
    if (kind, name) in _given:
        return _given[kind, name]
    if name not in (installed := NETWORKS[kind].installed()):
        raise unknown(kind, name, installed)
    return NETWORKS[kind].find(name).cls


def require_consistent(settings: Settings) -> None:
    for key in ("pretrained", "backbone_size"):
        if shared_value(settings, key) and not settings.backbone.startswith(TIMM):
            raise UserError(f"{key} is for a timm backbone, such as timm:resnet18, and not for {settings.backbone}")
    if shared_value(settings, "freeze") and settings.backbone == PAPER:
        raise UserError("freeze needs another backbone than paper, such as timm:resnet18 with pretrained=true")
