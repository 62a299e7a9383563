"""Figures with a panel for each row of a table, by class. Each shows one class order."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from PIL import Image
from rich.cells import cell_len, set_cell_size

from clgen_bench.reports.canvas import Canvas, Picture, text_inches
from clgen_bench.reports.comparison import Entry
from clgen_bench.reports.run import Run
from clgen_bench.reports.style import COLUMN, PAGE, Styles
from clgen_bench.reports.view import View

_MOST_NAMES = 12
_MOST_SHEET_ROWS = 10
_NAME_LENGTH = 16
_SMALL = 6


class Panel(NamedTuple):
    entry: Entry
    runs: list[Run]
    """All in one order."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.runs[0].order

    @property
    def title(self) -> str:
        order = self.runs[0].config["order"]
        title = f"{self.entry.title}, {f'order {order}' if order else 'own order'}"
        return textwrap.fill(title, 36 * len(title) // cell_len(title))  # a CJK character is as wide as two

    def by_class_and_experience(self, metric: str, variant: str) -> np.ndarray:
        """The mean over the runs; NaN before a class arrives."""
        values = np.full((len(self.runs), len(self.classes), len(self.runs[0].record["experiences"])), np.nan)
        index = {name: label for label, name in enumerate(self.classes)}
        for run, table in zip(self.runs, values, strict=True):
            for row in run.rows[metric]:
                if row.variant == variant and row.class_name:
                    table[index[row.class_name], row.experience - 1] = row.value
        return values.mean(0)


def class_figures(view: View, styles: Styles) -> Iterator[Picture]:
    comparison = view.comparison
    popularity = Counter(run.order for run in sorted(comparison.runs, key=lambda run: run.config["order"] or 10**6))
    ranks = {order: rank for rank, (order, _) in enumerate(popularity.most_common())}

    def panel(entry: Entry, runs: list[Run]) -> Panel:
        order = min((run.order for run in runs), key=lambda order: ranks.get(order, len(ranks)))
        return Panel(entry, sorted((run for run in runs if run.order == order), key=lambda run: run.config["seed"]))

    panels = [panel(entry, entry.runs) for entry in view.drawn]
    if classifying := [each for each in panels if each.runs[0].rows["confusion"]]:
        yield _confusion(classifying)
    for variant in dict.fromkeys(variant for entry in view.drawn for variant in entry.with_fid):
        measured = [panel(entry, entry.with_fid[variant]) for entry in view.drawn if variant in entry.with_fid]
        yield _fid_by_age(measured, variant, f"FID[{comparison.fid_name(variant)}]")
        if unconditional := [each for each in measured if each.runs[0].record["strategy"]["draws"] == "unconditional"]:
            yield _shares(unconditional, variant, styles)
    if sheets := [(each, sheet) for each in panels if (sheet := _contact_sheet(each.runs[0])) is not None]:
        yield _samples(sheets)


def _short(names: Sequence[str]) -> list[str]:
    return [name if cell_len(name) <= _NAME_LENGTH else set_cell_size(name, _NAME_LENGTH - 1) + "…" for name in names]


def _spread(count: int, most: int = _MOST_NAMES) -> range:
    """Evenly spaced places, as many as stay legible."""
    return range(0, count, math.ceil(count / most))


def _name_classes(axes: Axes, which: str, names: Sequence[str], cell: int = 1) -> None:
    labels = np.array(_spread(len(names)))
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_ticks((labels + 0.5) * cell - 0.5, _short([names[label] for label in labels]))
    axis.set_tick_params(labelsize=_SMALL, length=0, pad=2, labelrotation=90 if which == "x" else 0)


def _canvas(panels: Sequence[Panel], aspect: float, names_on: str, colour_bar: bool = False) -> Canvas:
    columns = min(len(panels), 3)
    width = COLUMN if columns == 1 else PAGE
    names = text_inches(_short([name for panel in panels for name in panel.classes]), _SMALL) + 0.08
    left, bottom = (names if axis in names_on else 0.45 for axis in "yx")
    top = 0.1 + 0.12 * max(panel.title.count("\n") + 1 for panel in panels)
    height = (width / columns - left - 0.15) * aspect
    canvas = Canvas(width, len(panels), columns, height, (left, bottom, 0.15, top), foot=0.45 * colour_bar)
    for axes, panel in zip(canvas.axes, panels, strict=True):
        axes.set_title(panel.title, y=1, pad=3)
    return canvas


def _colour_bar(canvas: Canvas, image: AxesImage, label: str) -> None:
    height = canvas.figure.get_figheight()
    axes = canvas.figure.add_axes((0.25, 0.35 / height, 0.5, 0.07 / height))
    canvas.figure.colorbar(image, axes, orientation="horizontal", label=label)


def _confusion(panels: list[Panel]) -> Picture:
    canvas = _canvas(panels, 1, "xy", colour_bar=True)
    for axes, panel in zip(canvas.axes, panels, strict=True):
        index = {name: label for label, name in enumerate(panel.classes)}
        counts = np.zeros((len(index), len(index)))
        for run in panel.runs:
            last = len(run.record["experiences"])
            for row in run.rows["confusion"]:
                if row.experience == last:
                    counts[index[row.class_name or ""], index[row.variant or ""]] += row.value
        image = axes.imshow(
            100 * counts / counts.sum(1, keepdims=True), "Blues", vmin=0, vmax=100, interpolation="none"
        )
        axes.set_frame_on(False)  # among many classes, it would cover the first
        _name_classes(axes, "x", panel.classes)
        _name_classes(axes, "y", panel.classes)
    _colour_bar(canvas, image, "% of the row's class predicted as the column's")
    return canvas.picture("confusion", "The confusion matrix after the last experience.")


def _fid_by_age(panels: list[Panel], variant: str, name: str) -> Picture:
    tables = [panel.by_class_and_experience("fid", variant) for panel in panels]
    scale = {"vmin": min(map(np.nanmin, tables)), "vmax": max(map(np.nanmax, tables))}
    canvas = _canvas(panels, 0.8, "y", colour_bar=True)
    for axes, panel, table in zip(canvas.axes, panels, tables, strict=True):
        by_age = np.array([np.roll(fids, -np.isnan(fids).sum()) for fids in table])
        image = axes.imshow(by_age, colormaps["cividis"], aspect="auto", interpolation="none", **scale)
        _name_classes(axes, "y", panel.classes)
        axes.set(xlabel="experiences since it arrived", xticks=_spread(table.shape[1], 6))
    _colour_bar(canvas, image, name)
    return canvas.picture(f"fid-by-class-{variant}", f"{name} of each class as it ages; lower is better.")


def _shares(panels: list[Panel], variant: str, styles: Styles) -> Picture:
    canvas = _canvas(panels, 0.5, "x")
    for axes, panel in zip(canvas.axes, panels, strict=True):
        drawn = panel.by_class_and_experience("samples", variant)[:, -1]
        axes.bar(range(len(drawn)), 100 * drawn / drawn.sum(), color=styles[panel.entry]["color"])
        axes.axhline(100 / len(drawn), color="black", linewidth=0.6, linestyle=":")
        axes.set_ylabel("share of samples (%)")
        _name_classes(axes, "x", panel.classes)
    caption = "How an unconditional generator's final samples divide among the classes; dotted: evenly."
    return canvas.picture(f"shares-{variant}", caption)


def _sheet_experiences(run: Run) -> list[int]:
    """Counted from 1, and ending with the last."""
    count = len(run.record["experiences"])
    return [count - back for back in reversed(_spread(count, _MOST_SHEET_ROWS))]


def _contact_sheet(run: Run) -> np.ndarray | None:
    """A row for each experience, with the first image of each class, as many as stay legible."""
    _, height, width = run.record["image_shape"]
    experiences, classes = _sheet_experiences(run), _spread(len(run.order))
    sheet = np.full((len(experiences), height, len(classes), width, 3), 255, np.uint8)
    try:
        for row, experience in zip(sheet, experiences, strict=True):
            with Image.open(run.folder.grid_file(experience), formats=["PNG"]) as grid:
                firsts = np.asarray(grid.convert("RGB"))[:, :width].reshape(-1, height, width, 3)[:: classes.step]
            row[:, : len(firsts)] = firsts.transpose(1, 0, 2, 3)
    except (OSError, ValueError):
        return None
    return sheet.reshape(len(experiences) * height, -1, 3)


def _samples(sheets: list[tuple[Panel, np.ndarray]]) -> Picture:
    height, width, _ = sheets[0][1].shape
    canvas = _canvas([panel for panel, _ in sheets], height / width, "x")
    for axes, (panel, sheet) in zip(canvas.axes, sheets, strict=True):
        experiences = _sheet_experiences(panel.runs[0])
        size = len(sheet) // len(experiences)
        axes.imshow(sheet, interpolation="none")
        axes.set_yticks((np.arange(len(experiences)) + 0.5) * size, list(map(str, experiences)))
        axes.set(ylabel="experience", xticks=[], frame_on=False)
        if panel.runs[0].record["strategy"]["draws"] == "conditional":
            names = [panel.classes[label] for label in _spread(len(panel.classes))]
            _name_classes(axes, "x", names, sheet.shape[1] // len(names))
    return canvas.picture("samples", "Images after each experience; each column has one fixed noise vector.")
