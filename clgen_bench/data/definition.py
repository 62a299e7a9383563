"""A benchmark's definition: its dataset, class orders, experiences and profiles."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt, PrivateAttr, field_validator

from clgen_bench.config.parsing import Model, merge, read_yaml, validate
from clgen_bench.config.profiles import PROFILES, nearest_size
from clgen_bench.config.protocol import ClassOrder, Protocol
from clgen_bench.data import arrays
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.fitting import Fit, Size, as_size
from clgen_bench.data.pixels import Background
from clgen_bench.data.source import Source, Text
from clgen_bench.errors import UserError, unknown


class Definition(Model):
    name: Annotated[Text, Field(min_length=1)]
    dataset: Source
    image_size: int | Size
    """One number for a square, or the height and the width."""
    fit: Fit | None = None
    """How an image of other proportions is fitted. By default it is cropped, unless that drops over half."""
    classes_per_experience: PositiveInt | list[PositiveInt]
    orders: list[ClassOrder] = []
    mirror: bool = False
    """Whether an image keeps its class when left and right are swapped, as a dog does and a digit does not."""
    profiles: dict[str, dict[str, Any]] = {}

    _file: Path | None = PrivateAttr(None)
    _built_in: bool = PrivateAttr(False)
    _loaded: dict[Path | None, Dataset] = PrivateAttr(default_factory=dict)

    @field_validator("image_size", mode="before")
    @classmethod
    def _one_or_two(cls, size: Any) -> Any:
        """96x64 is not taken, since people mean the width first as often as the height."""
        if (isinstance(size, str) and set(size) & set("xX,")) or (isinstance(size, list | tuple) and len(size) != 2):
            raise ValueError("give one number, or [HEIGHT, WIDTH]")
        return size

    @field_validator("image_size")
    @classmethod
    def _in_range(cls, size: int | Size) -> int | Size:
        height, width = as_size(size)
        return height if height == width else size

    @field_validator("profiles")
    @classmethod
    def _selectable(cls, profiles: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """Any new name makes a profile, so these would be ignored where they were meant to change another."""
        for name in profiles:
            meant = name.partition("/")[0].strip()
            meant = meant.lower() if any(meant.lower() in built_in for built_in in PROFILES.values()) else meant
            if name != meant:
                raise ValueError(f"{name!r} would be a new profile, and leave {meant!r} as it is; write {meant!r}")
        return profiles

    @classmethod
    def read(cls, path: Path, built_in: bool = False) -> Definition:
        definition = validate(cls, {"name": path.stem} | read_yaml(path), str(path))
        definition._file, definition._built_in = path.resolve(), built_in
        return definition

    @property
    def user_file(self) -> Path | None:
        return None if self._built_in else self._file

    def profile(self, name: str) -> dict[str, Any]:
        """The image size's profile under the benchmark's own. A profile of a new name starts from `fast`."""
        defaults = PROFILES[nearest_size(self.image_size)]
        if name not in defaults and name not in self.profiles:
            raise unknown("profile", name, defaults | self.profiles)
        return merge(defaults.get(name, defaults["fast"]), self.profiles.get(name, {}))

    @property
    def order_numbers(self) -> range:
        return range(1, max(1, len(self.orders)) + 1)

    def check_order(self, number: int) -> None:
        if number not in self.order_numbers:
            nearest = min(max(number, 1), self.order_numbers[-1])
            choices = ", ".join(map(str, self.order_numbers))
            raise UserError(f"unknown order {number} of {self.name}; did you mean {nearest}? Choices: {choices}")

    def usual_step(self, classes: int) -> int | list[int]:
        return self.classes_per_experience

    def experiences(self, classes: Sequence[str], number: int, protocol: Protocol | None = None) -> list[list[str]]:
        """The class names of each experience in order `number`. The protocol may bring its own order and sizes."""
        self.check_order(number)
        own, step = (protocol.class_order, protocol.classes_per_experience) if protocol else (None, None)
        entries = own or (self.orders[number - 1] if self.orders else classes)
        order = [_class_name(entry, classes, surely_index=self._built_in and not own) for entry in entries]
        if repeated := [name for name, count in Counter(order).items() if count > 1]:
            raise UserError(f"class {repeated[0]!r} is in the order twice; list each class once")
        step = step or self.usual_step(len(order))
        sizes = [step] * (len(order) // step) if isinstance(step, int) else step
        if sum(sizes) != len(order):
            raise UserError(
                f"{len(order)} classes do not divide into experiences of {step}; change the order, "
                f"or give classes_per_experience a list that sums to {len(order)}"
            )
        return [order[sum(sizes[:index]) :][:size] for index, size in enumerate(sizes)]

    def load(self, data_dir: Path | None = None) -> Dataset:
        if self.dataset.kind == "arrays":
            if None not in self._loaded:
                raise UserError("a dataset of kind arrays is made in Python, by clgen_bench.define_benchmark")
            return self._loaded[None]
        if data_dir not in self._loaded:
            data = self._read(data_dir, stored_order=False)
            data.require_unseen_test_images(self.name)
            self._loaded[data_dir] = data
        return self._loaded[data_dir]

    def load_matching(self, checksum: str, data_dir: Path | None) -> Dataset | None:
        """The data as a stored run had it. Those of format 1 had CIFAR in the order of its archive."""
        data = self.load(data_dir)
        if data.checksum != checksum and self.dataset.kind in ("cifar10", "cifar100"):
            data = self._read(data_dir, stored_order=True)
        return data if data.checksum == checksum else None

    def _read(self, data_dir: Path | None, stored_order: bool) -> Dataset:
        base = self._file.parent if self._file else Path()
        return self.dataset.read(base, data_dir, as_size(self.image_size), self.fit, stored_order)


def _class_name(entry: str | int, classes: Sequence[str], surely_index: bool) -> str:
    if isinstance(entry, str):
        name = unicodedata.normalize("NFC", entry)
        if name not in classes:
            raise unknown("class", name, classes)
        return name
    by_index = classes[entry] if 0 <= entry < len(classes) else None
    by_name = next((name for name in classes if name.removeprefix("-").isdecimal() and int(name) == entry), None)
    if by_name not in (None, by_index) and not surely_index:
        raise UserError(f'{entry} in the order could be an index or the class {by_name!r}; quote names: "{by_name}"')
    if by_index is None:
        raise UserError(f"unknown class index {entry} in the order; indices run from 0 to {len(classes) - 1}")
    return by_index


def define_benchmark(
    name: str,
    train: Any,
    test: Any = None,
    *,
    image_size: int | Size,
    classes_per_experience: int | Sequence[int],
    orders: Sequence[Sequence[str | int]] = (),
    fit: Fit | None = None,
    mirror: bool = False,
    pixel_range: tuple[float, float] | None = None,
    background: Background | None = None,
) -> Definition:
    """A benchmark over data in memory: torch datasets of (image, label), or (images, labels) pairs of arrays."""
    fields = {"name": name, "image_size": image_size, "fit": fit, "classes_per_experience": classes_per_experience}
    source = {"kind": "arrays", "pixel_range": pixel_range, "background": background}
    definition = validate(Definition, fields | {"dataset": source, "orders": orders, "mirror": mirror})
    size = as_size(definition.image_size)
    pairs = [arrays.as_pair(data, size) for data in (train, test) if data is not None]
    definition._loaded[None] = arrays.from_pairs(pairs, size, definition.dataset.stated(definition.fit), name)
    definition._loaded[None].require_unseen_test_images(name)
    return definition
