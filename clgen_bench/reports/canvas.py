"""Figures laid out by hand in inches: automatic layout would take most of a report's time."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from rich.cells import cell_len

_LEGEND_ROW = 0.145
_LEGEND_HANDLE = 0.45


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes
    wide: bool


def text_inches(texts: list[str], size: float = 7) -> float:
    font = FontProperties(size=size)
    longest = sorted(texts, key=cell_len)[-3:]
    return max(text_to_path.get_text_width_height_descent(text, font, False)[0] for text in longest) / 72


def _span(labels: list[float], columns: int) -> float:
    """The width of a legend, whose labels Matplotlib divides among its columns in this way."""
    return sum(max(column) for column in np.array_split(labels, columns))


class Canvas:
    """Equal panels in rows, each with its margins (left, bottom, right, top), and a legend below them."""

    def __init__(
        self,
        width: float,
        panels: int,
        columns: int,
        panel_height: float,
        margins: tuple[float, float, float, float],
        legend: Mapping[str, dict[str, Any]] | None = None,
        foot: float = 0.0,
    ) -> None:
        left, bottom, right, top = margins
        legend = legend or {}
        labels = [text_inches([label]) + _LEGEND_HANDLE for label in legend]
        width = max([width, *labels])
        legend_columns = max((count for count in range(1, len(labels) + 1) if _span(labels, count) <= width), default=1)
        foot += math.ceil(len(legend) / legend_columns) * _LEGEND_ROW + 0.05
        cell_width, cell_height = width / columns, bottom + panel_height + top
        height = math.ceil(panels / columns) * cell_height + foot
        self.figure = Figure(figsize=(width, height))
        self.axes: list[Axes] = []
        for index in range(panels):
            row, column = divmod(index, columns)
            x, y = column * cell_width + left, height - (row + 1) * cell_height + bottom
            box = (x / width, y / height, (cell_width - left - right) / width, panel_height / height)
            self.axes.append(self.figure.add_axes(box))
        if legend:
            handles = [Line2D([], [], **style) for style in legend.values()]
            self.figure.legend(
                handles, list(legend), loc="lower center", ncols=legend_columns, borderpad=0, columnspacing=1
            )

    def picture(self, name: str, caption: str) -> Picture:
        self.figure.savefig(png := io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})
        self.figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        return Picture(name, caption, png.getvalue(), pdf.getvalue(), wide=self.figure.get_figwidth() > 5)
