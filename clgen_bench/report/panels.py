"""Figures with a panel for each row of a table, by class. Each shows one class order."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from PIL import Image

from clgen_bench.report.canvas import Canvas, Picture, text_inches
from clgen_bench.report.comparison import Comparison
from clgen_bench.report.curves import Styles
from clgen_bench.report.run import Run
from clgen_bench.report.style import COLUMN, PAGE

_MOST_NAMES = 12
_NAME_LENGTH = 16
_SMALL = 6


class Panel(NamedTuple):
    label: str
    runs: list[Run]
    """All in one order."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.runs[0].order

    @property
    def title(self) -> str:
        order = self.runs[0].config["order"]
        return textwrap.fill(f"{self.label}, {f'order {order}' if order else 'own order'}", 36)

    def by_class_and_experience(self, metric: str, variant: str) -> np.ndarray:
        """The mean over the runs; NaN before a class arrives."""
        values = np.full((len(self.runs), len(self.classes), len(self.runs[0].record["experiences"])), np.nan)
        index = {name: label for label, name in enumerate(self.classes)}
        for run, table in zip(self.runs, values, strict=True):
            for row in run.rows[metric]:
                if row.variant == variant and row.class_name:
                    table[index[row.class_name], row.experience - 1] = row.value
        return values.mean(0)


def class_figures(comparison: Comparison, styles: Styles) -> Iterator[Picture]:
    popularity = Counter(run.order for run in sorted(comparison.runs, key=lambda run: run.config["order"] or 10**6))
    ranks = {order: rank for rank, (order, _) in enumerate(popularity.most_common())}

    def panel(label: str, runs: list[Run]) -> Panel:
        order = min((run.order for run in runs), key=lambda order: ranks.get(order, len(ranks)))
        return Panel(label, sorted((run for run in runs if run.order == order), key=lambda run: run.config["seed"]))

    panels = [panel(entry.label, entry.runs) for entry in comparison.entries]
    if classifying := [each for each in panels if each.runs[0].rows["confusion"]]:
        yield _confusion(classifying)
    for variant in comparison.fid_definitions:
        measured = [
            panel(each.label, each.with_fid[variant]) for each in comparison.entries if variant in each.with_fid
        ]
        yield _fid_by_age(measured, variant, f"FID[{comparison.fid_name(variant)}]")
        if unconditional := [each for each in measured if each.runs[0].record["strategy"]["draws"] == "unconditional"]:
            yield _shares(unconditional, variant, styles)
    if sheets := [(each, sheet) for each in panels if (sheet := _contact_sheet(each.runs[0])) is not None]:
        yield _samples(sheets)


def _short(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= _NAME_LENGTH else name[: _NAME_LENGTH - 1] + "…" for name in names]


def _name_classes(axes: Axes, which: str, names: Sequence[str], cell: int = 1) -> None:
    labels = np.arange(len(names))[:: -(-len(names) // _MOST_NAMES)]
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_ticks((labels + 0.5) * cell - 0.5, _short([names[label] for label in labels]))
    axis.set_tick_params(labelsize=_SMALL, length=0, pad=2, labelrotation=90 if which == "x" else 0)


def _canvas(panels: Sequence[Panel], aspect: float, names_on: str, colour_bar: bool = False) -> Canvas:
    columns = min(len(panels), 3)
    width = COLUMN if columns == 1 else PAGE
    names = text_inches(_short([name for panel in panels for name in panel.classes]), _SMALL) + 0.08
    left, bottom = (names if axis in names_on else 0.4 for axis in "yx")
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
        axes.set(xlabel="experiences since it arrived", xticks=range(0, table.shape[1], -(-table.shape[1] // 10)))
    _colour_bar(canvas, image, name)
    return canvas.picture(f"fid-by-class-{variant}", f"{name} of each class as it ages; lower is better.")


def _shares(panels: list[Panel], variant: str, styles: Styles) -> Picture:
    canvas = _canvas(panels, 0.5, "x")
    for axes, panel in zip(canvas.axes, panels, strict=True):
        drawn = panel.by_class_and_experience("samples", variant)[:, -1]
        axes.bar(range(len(drawn)), 100 * drawn / drawn.sum(), color=styles[panel.label]["color"])
        axes.axhline(100 / len(drawn), color="black", linewidth=0.6, linestyle=":")
        axes.set_ylabel("share of samples (%)")
        _name_classes(axes, "x", panel.classes)
    caption = "How an unconditional generator's final samples divide among the classes; dotted: evenly."
    return canvas.picture(f"shares-{variant}", caption)


def _contact_sheet(run: Run) -> np.ndarray | None:
    """A row for each experience, with the first image of each class. None if the run has no grids."""
    size, experiences = run.record["image_shape"][1], len(run.record["experiences"])
    sheet = np.full((experiences, size, len(run.order), size, 3), 255, np.uint8)
    try:
        for index in range(experiences):
            with Image.open(run.folder.grid_file(index + 1), formats=["PNG"]) as grid:
                firsts = np.asarray(grid.convert("RGB"))[:, :size].reshape(-1, size, size, 3)
            sheet[index, :, : len(firsts)] = firsts.transpose(1, 0, 2, 3)
    except (OSError, ValueError):
        return None
    return sheet.reshape(experiences * size, -1, 3)


def _samples(sheets: list[tuple[Panel, np.ndarray]]) -> Picture:
    height, width, _ = sheets[0][1].shape
    canvas = _canvas([panel for panel, _ in sheets], height / width, "x")
    for axes, (panel, sheet) in zip(canvas.axes, sheets, strict=True):
        size = sheet.shape[1] // len(panel.classes)
        rows = np.arange(len(sheet) // size)[:: -(-len(sheet) // size // 5)]
        axes.imshow(sheet, interpolation="none")
        axes.set(ylabel="experience", yticks=(rows + 0.5) * size, yticklabels=rows + 1, xticks=[], frame_on=False)
        if panel.runs[0].record["strategy"]["draws"] == "conditional":
            _name_classes(axes, "x", panel.classes, size)
    return canvas.picture("samples", "Images after each experience; each column has one fixed noise vector.")
