"""The features that a frozen network has computed. They are kept outside it, since they are no part of any state."""

import hashlib
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

_MOST_BYTES = 2**29
_BATCH = {"cpu": 16, "cuda": 128}

_Known = dict[bytes, Tensor]


class _Cache(NamedTuple):
    digests: dict[tuple[int, int, int], bytes]
    """Of each weight, by its number, address and version."""
    weights: list[Tensor]
    """Held so that no other values can take those addresses."""
    known: _Known


_caches: WeakKeyDictionary[nn.Module, _Cache] = WeakKeyDictionary()


def cached_features(network: nn.Module, images: Tensor) -> Tensor:
    """`network(images)` in float32. An image is known by its pixels."""
    images = images.float().contiguous()
    keys = [hashlib.sha256(pixels.data).digest() for pixels in images.cpu().numpy()]
    known = {} if is_in_torch_dispatch_mode() else _known_to(network)  # a count of FLOPs must not depend on the cache
    if rows := {key: row for row, key in enumerate(keys) if key not in known}:
        known.update(zip(rows, map(torch.clone, _computed(network, images[list(rows.values())])), strict=True))
    features = torch.stack([known[key] for key in keys])
    while len(known) * features[0].nbytes > _MOST_BYTES:
        known.popitem()  # the newest: images come round in a cycle, so dropping the oldest would never hit
    return features


def _known_to(network: nn.Module) -> _Known:
    """Weights often move without changing, as when their average is swapped in. So their values decide."""
    weights = [*network.parameters(), *network.buffers()]
    places = {(number, weight.data_ptr(), weight._version): weight for number, weight in enumerate(weights)}
    last = _caches.get(network, _Cache({}, [], {}))
    digests = {place: last.digests.get(place) or _digest(weight) for place, weight in places.items()}
    known = last.known if list(digests.values()) == list(last.digests.values()) else {}
    _caches[network] = _Cache(digests, [weight.detach() for weight in weights], known)
    return known


def _digest(weight: Tensor) -> bytes:
    return hashlib.sha256(weight.detach().cpu().double().numpy().tobytes()).digest()


def _computed(network: nn.Module, images: Tensor) -> Tensor:
    """Rounding depends on a batch's size. With one size for all, a resumed run gets the features that it had."""
    size = _BATCH.get(images.device.type, _BATCH["cpu"])
    batches = F.pad(images, (0, 0) * 3 + (0, -len(images) % size)).split(size)
    with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
        features = [network(batch.contiguous(memory_format=torch.channels_last)) for batch in batches]
    return torch.cat(features)[: len(images)].float()
